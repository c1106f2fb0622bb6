// dT/dt = kappa (d2T/dx2 + d2T/dy2) on a periodic square: central differences and forward Euler steps.

#include <cmath>
#include <numbers>

#include "core/comm/halo_exchange.hpp"
#include "core/comm/partition.hpp"
#include "core/config/config.hpp"
#include "core/driver/run.hpp"
#include "core/error.hpp"
#include "core/exec/graph.hpp"
#include "core/exec/memory.hpp"
#include "core/exec/parallel.hpp"
#include "core/state/state.hpp"
#include "core/text.hpp"

namespace millrace::heat {

struct Cells {
  int y, x, rows, columns;
};

template <class Real>
void diffuse(Stream& stream, DeviceView<Real**> next, DeviceView<Real**> t, Real rate_y, Real rate_x, Cells cells) {
  const auto update = KOKKOS_LAMBDA(int row, int column) {
    const int y = cells.y + row, x = cells.x + column;
    next(y, x) = t(y, x) + rate_y * (t(y - 1, x) + t(y + 1, x) - 2 * t(y, x)) +
                 rate_x * (t(y, x - 1) + t(y, x + 1) - 2 * t(y, x));
  };
  parallel_for("millrace::heat::diffuse", stream, cells.rows, cells.columns, update);
}

template <class Real>
int count_beyond(Stream& stream, DeviceView<Real**> t, Real bound) {
  const auto add = KOKKOS_LAMBDA(int y, int& sum) {
    for (int x = 0; x < t.extent_int(1); ++x) sum += t(y, x) <= bound && t(y, x) >= -bound ? 0 : 1;
  };
  int count = 0;
  const Kokkos::RangePolicy<Exec> rows(stream.exec(), 0, t.extent(0));
  Kokkos::parallel_reduce("millrace::heat::check", rows, add, count);
  return count;
}

/// One direction of the grid, with this rank's share of it.
struct Direction {
  Direction(const std::string& name, const Config& config, const Communicator& ranks, State& state) {
    const std::int64_t size = config.integer("grid.n" + name);
    spacing = config.real("length") / size;
    phase_step = 2 * std::numbers::pi * config.integer("initial.waves_" + name) / size;
    std::vector<double> positions(size);
    for (std::int64_t i = 0; i < size; ++i) positions[i] = i * spacing;
    state.add_dimension({name, size, positions, {{"units", "m"}, {"axis", name == "y" ? "Y" : "X"}}});
    const Partition shares = Partition::even(size, ranks.size());
    own = Axis::block(name, shares.begin(ranks.rank()), shares.size(ranks.rank()));
  }
  double wave(std::int64_t cell) const { return std::cos(phase_step * (own.begin + cell - 1)); }

  double spacing, phase_step;
  Axis own;
};

template <class Real>
class Heat : public Module {
 public:
  static void describe(Schema& s) {
    s.real("kappa", 1.0, "thermal diffusivity").unit("m2/s").positive();
    s.real("length", 1.0, "side of the square").unit("m").positive();
    s.integer("grid.nx", 64, "points along x").range(1, 1e6);
    s.integer("grid.ny", 64, "points along y").range(1, 1e6);
    s.real("initial.amplitude", 1.0, "of the initial pattern, a product of two cosines").unit("K").range(0, 1e6);
    s.integer("initial.waves_x", 1, "its periods along x").range(0, 1e6);
    s.integer("initial.waves_y", 1, "its periods along y").range(0, 1e6);
    s.integers("parallel.mesh", std::nullopt, "ranks along [y, x]").range(1, 1e6).default_note("[ranks, 1]").per_job();
  }

  static void resolve(Config& config, const Communicator& comm) {
    config.set_default("time.dt", 0.8 * stable_dt(config));
    config.set_default("time.steps", std::int64_t{100});
    config.set_default("parallel.mesh", std::vector<std::int64_t>{comm.size(), 1});
    const auto mesh = config.integers("parallel.mesh");
    if (mesh.size() != 2 || mesh[0] * mesh[1] != comm.size()) {
      config.reject("parallel.mesh", concat("give two counts whose product is the number of ranks, ", comm.size()));
    }
  }

  static double memory_needed(const Config& config, const Communicator& comm) {
    return 2.0 * sizeof(Real) * config.integer("grid.nx") * config.integer("grid.ny") / comm.size();
  }

  Heat(const Context& context, State& state)
      : config_(context.config),
        mesh_(context.comm, {int(config_.integers("parallel.mesh")[0]), int(config_.integers("parallel.mesh")[1])}),
        y_("y", config_, mesh_.along(0), state),
        x_("x", config_, mesh_.along(1), state),
        temperature_(zeros<Real**>("millrace::heat::temperature", y_.own.count + 2, x_.own.count + 2)),
        next_(zeros<Real**>("millrace::heat::next", y_.own.count + 2, x_.own.count + 2)),
        halo_(mesh_, temperature_,
              {{.axis = 0, .mesh_axis = 0, .periodic = true}, {.axis = 1, .mesh_axis = 1, .periodic = true}}),
        kappa_(config_.real("kappa")),
        amplitude_(config_.real("initial.amplitude")) {
    state.add({.name = "temperature",
               .units = "K",
               .long_name = "temperature above the mean",
               .axes = {y_.own, x_.own},
               .output = Output::every_record,
               .halo = {1, 1}},
              temperature_);
  }

  void initialize(Stream& stream) override {
    std::vector<Real> values(temperature_.size());
    const std::size_t columns = temperature_.extent(1);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = amplitude_ * y_.wave(i / columns) * x_.wave(i % columns);
    }
    stream.copy_bytes(temperature_.data(), values.data(), values.size() * sizeof(Real));
    stream.fence();
  }

  void step(Stream& stream, const Clock& clock) override {
    const auto rate = [&](const Direction& d) {
      return static_cast<Real>(kappa_ * clock.dt / (d.spacing * d.spacing));
    };
    const auto update = [&](Cells cells) { diffuse(stream, next_, temperature_, rate(y_), rate(x_), cells); };
    const int ny = y_.own.count, nx = x_.own.count;
    graph_.run(stream, [&] {
      halo_.start(stream);
      if (ny > 2 && nx > 2) update({2, 2, ny - 2, nx - 2});  // needs no halo, so it runs while the halo travels
      halo_.finish(stream);
      if (ny == 0 || nx == 0) return;
      for (const Cells edge : {Cells{1, 1, 1, nx}, {ny, 1, 1, nx}, {1, 1, ny, 1}, {1, nx, ny, 1}}) update(edge);
      millrace::deep_copy(stream, temperature_, next_);
    });
  }

  /// Diffusion makes no new extremes.
  void check(Stream& stream, const Clock& clock) override {
    if (mesh_.comm().all_reduce(count_beyond(stream, temperature_, Real(2 * amplitude_)), ReduceOp::max) == 0) return;
    throw RunError(
        concat("temperature has blown up by step ", clock.step, "; time.dt must be below ", stable_dt(config_), " s"));
  }

 private:
  static double stable_dt(const Config& config) {
    const double inverse_spacing =
        std::hypot(config.integer("grid.nx"), config.integer("grid.ny")) / config.real("length");
    return 0.5 / (config.real("kappa") * inverse_spacing * inverse_spacing);
  }

  const Config& config_;
  ProcessMesh mesh_;
  Direction y_, x_;
  DeviceView<Real**> temperature_, next_;  // (y, x), with a halo of one cell
  HaloExchange<Real> halo_;
  double kappa_, amplitude_;
  Graph graph_;
};

}  // namespace millrace::heat

int main(int argc, char** argv) {
  return millrace::run<millrace::heat::Heat>(argc, argv, {"millrace-heat", "the heat equation on a periodic square"});
}
