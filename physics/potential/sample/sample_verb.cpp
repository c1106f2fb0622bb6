#include "physics/potential/verbs.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/base/messages.hpp"
#include "core/comm/communicator.hpp"
#include "core/config/config.hpp"
#include "core/results/result_file.hpp"
#include "physics/potential/md/method.hpp"
#include "physics/potential/md/noise.hpp"
#include "physics/potential/sample/stillinger_weber.hpp"
#include "physics/potential/structures/elements.hpp"
#include "physics/potential/structures/xyz.hpp"

namespace millrace::potential {
namespace {

using detail::Frame;
using detail::Vector3;

constexpr int silicon = 14;
constexpr double lattice_constant = 5.431;
constexpr std::int64_t most_atoms = 5'000'000;

struct Settings {
  std::filesystem::path output;
  std::int64_t frames = 200;
  int cells = 1;
  double rattle = 0.35, strain = 0.06, temperature = 0;

  void describe(Schema& s) {
    s.bind("output", output, "extended XYZ file to write").result().required();
    s.bind("frames", frames, "number of structures").range(1, most_atoms);
    s.bind("cells", cells, "cubic cells of 8 atoms along each edge").range(1, 50);
    s.bind("rattle", rattle, "largest displacement along each axis").unit("Å").range(0, 0.5);
    s.bind("strain", strain, "largest component of the strain").range(0, 0.15);
    s.bind("temperature", temperature, "highest temperature of the dynamics that follow; 0 for none")
        .unit("K")
        .range(0, 2e4);
  }
};

Frame diamond(int cells) {
  constexpr std::array<Vector3, 4> face_centres{{{0, 0, 0}, {0, 0.5, 0.5}, {0.5, 0, 0.5}, {0.5, 0.5, 0}}};
  Frame frame;
  frame.cell.periodic = {true, true, true};
  for (int axis = 0; axis < 3; ++axis) frame.cell.vectors[axis][axis] = cells * lattice_constant;
  for (int site = 0; site < 8 * cells * cells * cells; ++site) {
    frame.elements.push_back(silicon);
    for (int axis = 0, cell = site / 8; axis < 3; ++axis, cell /= cells) {
      frame.positions.push_back(lattice_constant *
                                (cell % cells + face_centres[site / 2 % 4][axis] + 0.25 * (site % 2)));
    }
  }
  return frame;
}

/// Each frame has amplitudes of its own, so that the set runs from the perfect crystal to the largest distortions.
Frame distorted(Frame frame, const Settings& settings, std::uint64_t seed, std::int64_t number) {
  int draws = 0;
  const auto draw = [&] { return 2 * internal::uniform_at(seed, number, draws++) - 1; };
  const double strain_size = settings.strain * draw();
  const double rattle_size = settings.rattle * draw();
  std::array<Vector3, 3> strain{};
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column <= row; ++column) strain[row][column] = strain[column][row] = strain_size * draw();
  }
  const auto deform = [&](double* point) {
    const Vector3 before{point[0], point[1], point[2]};
    for (int row = 0; row < 3; ++row) {
      for (int column = 0; column < 3; ++column) point[row] += strain[row][column] * before[column];
    }
  };
  for (Vector3& vector : frame.cell.vectors) deform(vector.data());
  for (int atom = 0; atom < frame.atoms(); ++atom) deform(&frame.positions[3 * atom]);
  for (double& coordinate : frame.positions) coordinate += rattle_size * draw();
  return frame;
}

/// Langevin dynamics at a temperature of the frame's own, long enough for the hotter frames to melt.
void heat(Frame& frame, double highest_temperature, std::uint64_t seed, std::int64_t number) {
  namespace md = detail::md;
  constexpr int steps = 400;
  constexpr double dt = 2, keep = 0.98;  // fs; a friction of 1 / (100 fs).
  md::Noise noise(seed, md::NoiseOf::langevin, number);
  const double mass = detail::standard_mass(silicon) * md::kinetic_unit;
  const double kick = std::sqrt((1 - keep * keep) * md::boltzmann * highest_temperature * noise.uniform() / mass);
  std::vector<double> velocities(frame.positions.size());
  for (int step = 0; step < steps; ++step) {
    detail::label_with_stillinger_weber(frame);
    for (std::size_t i = 0; i < velocities.size(); ++i) {
      velocities[i] = keep * velocities[i] + kick * noise.normal() + dt * frame.forces[i] / mass;
      frame.positions[i] += dt * velocities[i];
    }
  }
}

void write_samples(const Config& config, Summary& summary) {
  const auto settings = config.read<Settings>();
  const auto seed = static_cast<std::uint64_t>(config.integer("seed"));
  ResultFile file(config, "output");
  const Frame crystal = diamond(settings.cells);
  const std::int64_t frames = settings.frames, atoms = frames * crystal.atoms();
  if (atoms > most_atoms) config.reject("frames", fmt::format("that is {} atoms; the limit is {}", atoms, most_atoms));
  std::string text;
  for (std::int64_t number = 0; number < frames; ++number) {
    Frame frame = distorted(crystal, settings, seed, number);
    if (settings.temperature > 0) heat(frame, settings.temperature, seed, number);
    detail::label_with_stillinger_weber(frame);
    detail::append_xyz(text, frame);
  }
  file.write(text);
  print_result(fmt::format("{}: {} frames of {} atoms\n", file.path().string(), frames, crystal.atoms()));
  summary.set("frames", frames);
  summary.set("atoms", atoms);
}

}  // namespace

Verb sample_verb() {
  return {.name = "sample",
          .description = "Write rattled and strained silicon, labelled by the Stillinger-Weber potential",
          .describe = [](Schema& schema) { Settings().describe(schema); },
          .execute =
              [](const Context& context, Summary& summary) {
                context.comm.on_root([&] { write_samples(context.config, summary); }, "rank 0 to write the structures");
              }};
}

}  // namespace millrace::potential
