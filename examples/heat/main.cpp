// dT/dt = kappa (d2T/dx2 + d2T/dy2) on a periodic square of 1 m: central differences and forward Euler steps.
#include "core/simulation.hpp"

using namespace millrace;

/// Declares one direction of the grid, and returns this rank's share of it.
Axis share_of(const std::string& name, const Config& config, const Communicator& ranks, State& state) {
  std::vector<double> positions(config.integer("grid.n" + name));
  for (std::size_t i = 0; i < positions.size(); ++i) positions[i] = double(i) / positions.size();
  state.add_dimension({name, std::ssize(positions), positions, {{"units", "m"}, {"axis", name == "y" ? "Y" : "X"}}});
  const Partition shares = Partition::even(std::ssize(positions), ranks.size());
  return Axis::block(name, shares.begin(ranks.rank()), shares.size(ranks.rank()));
}

template <class Real>
class Heat : public Module {
 public:
  static void describe(Schema& s) {
    s.real("kappa", 1.0, "thermal diffusivity").unit("m2/s").positive();
    for (const std::string axis : {"x", "y"}) {
      s.integer("grid.n" + axis, 64, "points along " + axis).range(1, 1e6);
      s.integer("initial.waves_" + axis, 1, "periods of the initial cosine, of 1 K, along " + axis).range(0, 1e6);
    }
    s.integers("parallel.mesh", std::nullopt, "ranks along [y, x]").range(1, 1e6).default_note("[ranks, 1]").per_job();
  }

  static void resolve(Config& config, const Communicator& comm) {
    const double inverse_spacing = std::hypot(config.integer("grid.nx"), config.integer("grid.ny"));
    config.set_default("time.dt", 0.4 / (config.real("kappa") * inverse_spacing * inverse_spacing));  // stable to 0.5
    config.set_default("time.steps", std::int64_t{100});
    config.set_default("parallel.mesh", std::vector<std::int64_t>{comm.size(), 1});
    if (config.integers("parallel.mesh").size() != 2) config.reject("parallel.mesh", "give two counts");
  }

  static double memory_needed(const Config& config, const Communicator& comm) {
    return 2.0 * sizeof(Real) * config.integer("grid.nx") * config.integer("grid.ny") / comm.size();
  }

  Heat(const Context& context, State& state)
      : config_(context.config),
        mesh_(context.comm, {int(config_.integers("parallel.mesh")[0]), int(config_.integers("parallel.mesh")[1])}),
        y_(share_of("y", config_, mesh_.along(0), state)),
        x_(share_of("x", config_, mesh_.along(1), state)) {
    state.add({.name = "temperature", .units = "K", .axes = {y_, x_}, .output = Output::every_record, .halo = {1, 1}},
              now_);
  }

  void initialize(Stream& stream) override {
    const double ky = 2 * M_PI * config_.integer("initial.waves_y") / config_.integer("grid.ny");
    const double kx = 2 * M_PI * config_.integer("initial.waves_x") / config_.integer("grid.nx");
    const auto t = now_;
    const int y0 = y_.begin, x0 = x_.begin;
    const auto fill = KOKKOS_LAMBDA(int y, int x) { t(y + 1, x + 1) = cos(ky * (y0 + y)) * cos(kx * (x0 + x)); };
    parallel_for("millrace::heat::initialize", stream, y_.count, x_.count, fill);
  }

  void step(Stream& stream, const Clock& clock) override {
    const int ny = y_.count, nx = x_.count;
    graph_.run(stream, [&] {
      halo_.start(stream);
      if (ny > 2 && nx > 2) diffuse(stream, clock.dt, 2, ny - 1, 2, nx - 1);  // runs while the halo travels
      halo_.finish(stream);
      if (ny == 0 || nx == 0) return;
      for (const int y : {1, ny}) diffuse(stream, clock.dt, y, y, 1, nx);
      for (const int x : {1, nx}) diffuse(stream, clock.dt, 1, ny, x, x);
      deep_copy(stream, now_, next_);
    });
  }

  /// Steps rows y0 to y1 and columns x0 to x1, both inclusive.
  void diffuse(Stream& stream, double dt, int y0, int y1, int x0, int x1) const {
    const auto t = now_, next = next_;
    const Real ry = rate_y_ * dt, rx = rate_x_ * dt;
    const auto update = KOKKOS_LAMBDA(int row, int column) {
      const int y = y0 + row, x = x0 + column;
      const Real here = t(y, x);
      next(y, x) = here + ry * (t(y - 1, x) + t(y + 1, x) - 2 * here) + rx * (t(y, x - 1) + t(y, x + 1) - 2 * here);
    };
    const double cells = double(y1 - y0 + 1) * (x1 - x0 + 1);  // each takes 7 flops at least, a read and a write
    const Region region("millrace::heat::diffuse", stream, Work::flops<Real>(7 * cells, 2 * sizeof(Real) * cells));
    parallel_for("millrace::heat::diffuse", stream, y1 - y0 + 1, x1 - x0 + 1, update);
  }

  /// Diffusion makes no new extremes. A NaN fails the comparison too.
  void check(Stream& stream, const Clock& clock) override {
    const Real* t = now_.data();
    const auto add = KOKKOS_LAMBDA(std::int64_t i, std::int64_t & sum) { sum += t[i] * t[i] <= 4 ? 0 : 1; };
    std::int64_t bad = 0;
    const Kokkos::RangePolicy<Exec> cells(stream.exec(), 0, now_.size());
    Kokkos::parallel_reduce("millrace::heat::check", cells, add, bad);
    if (mesh_.comm().all_reduce(bad, ReduceOp::max) == 0) return;
    const double stable_dt = 0.5 / (rate_y_ + rate_x_);
    throw RunError(concat("temperature has blown up by step ", clock.step, "; keep time.dt below ", stable_dt, " s"));
  }

 private:
  const Config& config_;
  const double rate_y_ = config_.real("kappa") * std::pow(config_.integer("grid.ny"), 2);
  const double rate_x_ = config_.real("kappa") * std::pow(config_.integer("grid.nx"), 2);
  ProcessMesh mesh_;
  Axis y_, x_;
  DeviceView<Real**> now_ = zeros<Real**>("millrace::heat::now", y_.count + 2, x_.count + 2);  // with a halo of 1
  DeviceView<Real**> next_ = zeros<Real**>("millrace::heat::next", y_.count + 2, x_.count + 2);
  HaloExchange<Real> halo_{
      mesh_, now_, {{.axis = 0, .mesh_axis = 0, .periodic = true}, {.axis = 1, .mesh_axis = 1, .periodic = true}}};
  Graph graph_;
};

int main(int argc, char** argv) { return run<Heat>(argc, argv, {"millrace-heat", "heat flow on a periodic square"}); }
