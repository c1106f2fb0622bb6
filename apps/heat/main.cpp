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

/// Indexed (y, x), with a halo of one cell.
template <class Real>
using Plate = DeviceView<Real**>;

struct Cells {
  int y, x, rows, columns;
};

template <class Real>
void diffuse(Stream& stream, Plate<Real> next, Plate<Real> t, Real rate_y, Real rate_x, Cells cells) {
  parallel_for(
      "millrace::heat::diffuse", stream, cells.rows, cells.columns, KOKKOS_LAMBDA(int row, int column) {
        const int y = cells.y + row, x = cells.x + column;
        next(y, x) = t(y, x) + rate_y * (t(y - 1, x) + t(y + 1, x) - 2 * t(y, x)) +
                     rate_x * (t(y, x - 1) + t(y, x + 1) - 2 * t(y, x));
      });
}

template <class Real>
void copy(Stream& stream, Plate<Real> t, Plate<Real> next, int rows, int columns) {
  parallel_for(
      "millrace::heat::copy", stream, rows, columns,
      KOKKOS_LAMBDA(int y, int x) { t(y + 1, x + 1) = next(y + 1, x + 1); });
}

template <class Real>
void set_pattern(Stream& stream, Plate<Real> t, double amplitude, DeviceView<double*> wave_y,
                 DeviceView<double*> wave_x) {
  parallel_for(
      "millrace::heat::set_pattern", stream, wave_y.extent_int(0), wave_x.extent_int(0),
      KOKKOS_LAMBDA(int y, int x) { t(y + 1, x + 1) = static_cast<Real>(amplitude * wave_y(y) * wave_x(x)); });
  stream.fence();
}

template <class Real>
int count_beyond(Stream& stream, Plate<Real> t, Real bound) {
  int count = 0;
  const Kokkos::RangePolicy<Exec> rows(stream.exec(), 1, t.extent_int(0) - 1);
  Kokkos::parallel_reduce(
      "millrace::heat::check", rows,
      KOKKOS_LAMBDA(int y, int& sum) {
        for (int x = 1; x < t.extent_int(1) - 1; ++x) sum += t(y, x) <= bound && t(y, x) >= -bound ? 0 : 1;
      },
      count);
  return count;
}

/// One direction of the grid, and this rank's share of it.
struct Direction {
  Direction(const Config& config, const ProcessMesh& mesh, int axis)
      : name(axis == 0 ? "y" : "x"), size(config.integer("grid.n" + name)), spacing(config.real("length") / size) {
    const Partition shares = Partition::even(size, mesh.extent(axis));
    begin = shares.begin(mesh.coordinate(axis));
    count = static_cast<int>(shares.size(mesh.coordinate(axis)));
  }

  Axis declare(State& state) const {
    std::vector<double> positions(size);
    for (std::int64_t i = 0; i < size; ++i) positions[i] = i * spacing;
    state.add_dimension({name, size, positions, {{"units", "m"}, {"axis", name == "y" ? "Y" : "X"}}});
    return Axis::block(name, begin, count);
  }

  DeviceView<double*> wave(Stream& stream, const Config& config) const {
    const double phase_step = 2 * std::numbers::pi * config.integer("initial.waves_" + name) / size;
    std::vector<double> values(count);
    for (int i = 0; i < count; ++i) values[i] = std::cos(phase_step * (begin + i));
    return to_device(stream, "millrace::heat::wave", values);
  }

  std::string name;
  std::int64_t size, begin = 0;
  double spacing;
  int count = 0;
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
        y_(config_, mesh_, 0),
        x_(config_, mesh_, 1),
        temperature_(zeros<Real**>("millrace::heat::temperature", y_.count + 2, x_.count + 2)),
        next_(zeros<Real**>("millrace::heat::next", y_.count + 2, x_.count + 2)),
        halo_(mesh_, temperature_,
              {{.axis = 0, .mesh_axis = 0, .periodic = true}, {.axis = 1, .mesh_axis = 1, .periodic = true}}),
        kappa_(config_.real("kappa")),
        amplitude_(config_.real("initial.amplitude")) {
    state.add({.name = "temperature",
               .units = "K",
               .long_name = "temperature above the mean",
               .axes = {y_.declare(state), x_.declare(state)},
               .output = Output::every_record,
               .halo = {1, 1}},
              temperature_);
  }

  void initialize(Stream& stream) override {
    set_pattern(stream, temperature_, amplitude_, y_.wave(stream, config_), x_.wave(stream, config_));
  }

  void step(Stream& stream, const Clock& clock) override {
    const auto rate = [&](const Direction& d) {
      return static_cast<Real>(kappa_ * clock.dt / (d.spacing * d.spacing));
    };
    const auto update = [&](Cells cells) { diffuse(stream, next_, temperature_, rate(y_), rate(x_), cells); };
    const int ny = y_.count, nx = x_.count;
    graph_.run(stream, [&] {
      halo_.start(stream);
      if (ny > 2 && nx > 2) update({2, 2, ny - 2, nx - 2});  // needs no halo, so it runs while the halo travels
      halo_.finish(stream);
      if (ny == 0 || nx == 0) return;
      for (const Cells edge : {Cells{1, 1, 1, nx}, {ny, 1, 1, nx}, {1, 1, ny, 1}, {1, nx, ny, 1}}) update(edge);
      copy(stream, temperature_, next_, ny, nx);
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
  Plate<Real> temperature_, next_;
  HaloExchange<Real> halo_;
  double kappa_, amplitude_;
  Graph graph_;
};

}  // namespace millrace::heat

int main(int argc, char** argv) {
  return millrace::run<millrace::heat::Heat>(argc, argv, {"millrace-heat", "the heat equation on a periodic square"});
}
