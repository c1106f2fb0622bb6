#include "physics/potential/md/structure.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <limits>

#include "core/base/messages.hpp"
#include "core/error.hpp"
#include "physics/potential/structures/unit_survey.hpp"

namespace millrace::potential::detail::md {
namespace {

/// fs. Bonds to hydrogen vibrate in 9 fs.
constexpr double step_for_hydrogen = 0.5;

bool has_hydrogen(const Communicator& comm, const Kinematics& motion) {
  const bool here = std::ranges::any_of(motion.masses, [](double mass) { return mass < 2.5; });
  return comm.all_reduce(here ? 1 : 0, ReduceOp::max) != 0;
}

bool uses_default_step(const Config& config, const Course& course) {
  return !config.given("time.dt") && std::ranges::any_of(course.stages(), [&](const Stage& stage) {
    return stage.method.passes_time() && (stage.name.empty() || !config.has(stage.own_key("time.dt")));
  });
}

bool is_of_md(const FrameText& text) {
  const std::string_view comment = std::string_view(text.lines).substr(0, text.lines.find('\n'));
  return comment.find(" step=") != std::string_view::npos && comment.find(" Time=") != std::string_view::npos;
}

bool is_trajectory(const std::filesystem::path& file, int parts) {
  XyzReader reader(file);
  const std::optional<FrameText> first = reader.next(parts);
  return first && is_of_md(*first) && reader.next(parts);
}

/// What precedes the text of a part. One of frame 0 ends the dealing.
struct PartHeader {
  std::int64_t atoms = 0, number = 0, line = 0, first_atom = 0;
  std::size_t bytes = 0;
};

void send_part(const Communicator& comm, int rank, const FrameText& text) {
  const PartHeader header{text.atoms, text.number, text.line, text.first_atom, text.lines.size()};
  Requests requests;
  comm.send(std::as_bytes(std::span(&header, 1)), rank, 0, requests);
  if (header.bytes > 0) comm.send(std::as_bytes(std::span(text.lines)), rank, 0, requests);
  requests.wait("a rank to take its part of the structure");
}

FrameText receive_part(const Communicator& comm) {
  constexpr std::string_view what = "rank 0 to read the structure";
  PartHeader header;
  Requests requests;
  comm.receive(std::as_writable_bytes(std::span(&header, 1)), 0, 0, requests);
  requests.wait(what);
  FrameText text{std::string(header.bytes, ' '), header.atoms, header.number, header.line, header.first_atom};
  if (header.bytes > 0) comm.receive(std::as_writable_bytes(std::span(text.lines)), 0, 0, requests);
  requests.wait(what);
  return text;
}

/// On rank 0. The file may be a pipe, so all frames that may turn out to be the chosen one are dealt out.
FrameText deal_frames(const Config& config, const StartKeys& start, const Communicator& comm, bool tells) {
  const std::int64_t wanted = start.frame.value_or(1);
  const auto hand = [&](int rank, const FrameText& text) {
    if (wanted < 0 || text.number == wanted) send_part(comm, rank, text);
  };
  XyzReader reader(start.structure);
  std::deque<FrameText> latest;
  std::int64_t frames = 0;
  while (std::optional<FrameText> text = reader.next(comm.size(), hand)) {
    frames = text->number;
    if (frames == wanted) {
      if (tells && !start.frame && reader.next(comm.size())) {
        if (is_of_md(*text) && !config.inherits()) config.reject("structure", "choose its frame; frame=-1 is the last");
        notice("the structure file has several frames; this is the first, and frame=-1 the last");
      }
      return std::move(*text);
    }
    if (wanted > 0) continue;
    latest.push_back(std::move(*text));
    if (std::ssize(latest) + wanted > 0) latest.pop_front();
  }
  if (wanted > 0 || frames + wanted < 0) config.reject("frame", fmt::format("the file has {} frames", frames));
  return std::move(latest.front());
}

/// Collective. A rank without a part gets the comment alone.
FrameText chosen_part(const Config& config, const StartKeys& start, const Communicator& comm, bool tells) {
  FrameText chosen;
  std::deque<FrameText> latest;
  while (comm.rank() != 0) {
    FrameText text = receive_part(comm);
    if (text.number == 0) break;
    std::erase_if(latest, [&](const FrameText& old) { return old.number <= text.number + start.frame.value_or(0); });
    latest.push_back(std::move(text));
  }
  comm.on_root([&] {
    std::exception_ptr failure;
    try {
      chosen = deal_frames(config, start, comm, tells);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    for (int rank = 1; rank < comm.size(); ++rank) send_part(comm, rank, {});
    if (failure) std::rethrow_exception(failure);
  });
  FrameText comment{chosen.lines.substr(0, chosen.lines.find('\n')), 0, chosen.number, chosen.line};
  comm.broadcast(comment.lines);
  comment.number = comm.all_reduce(comment.number, ReduceOp::max);
  if (comm.rank() == 0) return chosen;
  const auto own = std::ranges::find(latest, comment.number, &FrameText::number);
  return own != latest.end() ? std::move(*own) : comment;
}

Frame parse_part(const Config& config, const StartKeys& start, const Communicator& comm, bool tells,
                 Kinematics& motion) {
  const FrameText text = chosen_part(config, start, comm, tells);
  Frame frame;
  comm.fail_together(
      [&] { frame = parse_moving_frame(text, start.structure.string(), tells && !config.inherits(), motion); },
      "the other ranks to read the structure");
  return frame;
}

/// Collective. Of all ranks' values, none of them negative, the one that so many others precede.
double ranked_value(const Communicator& comm, const std::vector<double>& values, std::int64_t before) {
  // Such doubles are in the order of their bits.
  std::uint64_t low = 0, high = std::bit_cast<std::uint64_t>(std::numeric_limits<double>::infinity());
  while (low < high) {
    const std::uint64_t middle = low + (high - low) / 2;
    const std::int64_t count =
        std::ranges::count_if(values, [&](double x) { return x <= std::bit_cast<double>(middle); });
    if (comm.all_reduce(count, ReduceOp::sum) > before) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return std::bit_cast<double>(low);
}

/// Collective. On rank 0, the atoms nearest to the first, as a molecule.
Frame lump_of(const Communicator& comm, const Frame& part) {
  Vector3 centre{};
  if (comm.rank() == 0) std::copy_n(part.positions.begin(), 3, centre.begin());
  comm.broadcast(std::as_writable_bytes(std::span(centre)));
  std::vector<double> squares(part.elements.size());
  for (std::size_t i = 0; i < part.positions.size(); ++i)
    squares[i / 3] += std::pow(part.positions[i] - centre[i % 3], 2);
  const double limit = ranked_value(comm, squares, fewest_atoms_in_part - 1);
  std::vector<int> elements;
  std::vector<double> positions;
  for (std::size_t atom = 0; atom < squares.size(); ++atom) {
    if (squares[atom] > limit) continue;
    elements.push_back(part.elements[atom]);
    positions.insert(positions.end(), &part.positions[3 * atom], &part.positions[3 * atom] + 3);
  }
  Frame lump;
  lump.cell.vectors = part.cell.vectors;
  lump.file = part.file;
  lump.number = part.number;
  lump.line = part.line;
  for (const auto& some : comm.gather(elements)) lump.elements.insert(lump.elements.end(), some.begin(), some.end());
  for (const auto& some : comm.gather(positions)) lump.positions.insert(lump.positions.end(), some.begin(), some.end());
  return lump;
}

/// Of the atoms that are free to move, relative to a common velocity: m v² in eV.
struct Agitation {
  std::vector<double> of_atom;  ///< Of this rank's part.
  Vector3 along{};
  std::int64_t atoms = 0;
};

Vector3 mean_velocity(const Communicator& comm, const Kinematics& motion) {
  std::array<double, 4> sums{};
  for (std::size_t i = 0; i < motion.velocities.size(); ++i)
    sums.at(i % 3) += motion.masses[i / 3] * motion.velocities[i];
  for (const double mass : motion.masses) sums[3] += mass;
  comm.all_reduce(std::span(sums), ReduceOp::sum);
  return {sums[0] / sums[3], sums[1] / sums[3], sums[2] / sums[3]};
}

Agitation agitation_of(const Communicator& comm, const Kinematics& motion, const Vector3& common) {
  Agitation agitation;
  for (std::size_t atom = 0; atom < motion.masses.size(); ++atom) {
    double sum = 0;
    bool is_free = false;
    for (std::size_t k = 0; k < 3; ++k) {
      if (!motion.fixed.empty() && motion.fixed[3 * atom + k] != 0) continue;
      is_free = true;
      const double speed = motion.velocities[3 * atom + k] - common[k];
      sum += kinetic_unit * motion.masses[atom] * speed * speed;
      agitation.along[k] += kinetic_unit * motion.masses[atom] * speed * speed;
    }
    if (is_free) agitation.of_atom.push_back(sum);
  }
  comm.all_reduce(std::span(agitation.along), ReduceOp::sum);
  agitation.atoms = comm.all_reduce(std::ssize(agitation.of_atom), ReduceOp::sum);
  return agitation;
}

/// That of the median atom, which a projectile or a knocked-on atom leaves cold.
double temperature_of(const Communicator& comm, const Agitation& agitation) {
  constexpr double median_of_maxwell = 2.366;  // Of m v² / kT.
  if (agitation.atoms == 0) return 0;
  return ranked_value(comm, agitation.of_atom, (agitation.atoms - 1) / 2) / (median_of_maxwell * boltzmann);
}

void require_velocity_unit(const Communicator& comm, const Structure& structure, const Stage& first) {
  const Kinematics& motion = structure.motion;
  const double at_rest = temperature_of(comm, agitation_of(comm, motion, {}));
  const double temperature =
      std::min(at_rest, temperature_of(comm, agitation_of(comm, motion, mean_velocity(comm, motion))));
  // A few atoms may well be a collision.
  const double limit = std::max(structure.parts.total() < 4 ? 1e7 : 15'000, 4 * first.method.first_temperature);
  if (temperature <= limit) return;
  const char* const unit = temperature < 5e5    ? "ASE's unit (divide by 10.18, or give momenta)"
                           : temperature < 3e7  ? "nm/ps (divide by 100)"
                           : temperature < 3e10 ? "Å/ps (divide by 1000)"
                                                : "m/s (divide by 100000)";
  structure.frame.refuse(
      fmt::format("the velocities are those of about {:.2g} K; they must be in Å/fs, and are probably in {}{}",
                  temperature, unit, unit_check_advice));
}

/// New velocities for the copies would turn an impact into heat.
void require_thermal_motion(const Config& config, const Communicator& comm, const Agitation& agitation) {
  const double all = agitation.along[0] + agitation.along[1] + agitation.along[2];
  const auto atoms = static_cast<double>(agitation.atoms);
  const double most =
      comm.all_reduce(agitation.of_atom.empty() ? 0 : std::ranges::max(agitation.of_atom), ReduceOp::max);
  if (atoms < 4 || all < boltzmann * atoms) return;
  // Chance gives one axis or one atom such a share in fewer than one in a thousand cases.
  const bool directed = std::ranges::max(agitation.along) > std::min(0.99, 0.4 + 1.3 / std::sqrt(atoms)) * all;
  if (!directed && most < (0.1 + 5 / atoms) * all) return;
  config.reject("replicate",
                "the structure's velocities are not thermal, so the copies cannot get new ones like them; set "
                "copy_velocities=true to repeat them, or initial_temperature to replace them");
}

}  // namespace

void set_defaults_from_structure(Config& config, const Settings& settings, const Communicator& comm) {
  const StartKeys& start = settings.start;
  const auto root_finds = [&](const auto& question) {
    bool answer = false;
    comm.on_root([&] { answer = question(); }, "rank 0 to look at the structure");
    return comm.all_reduce(answer ? 1 : 0, ReduceOp::max) == 1;
  };
  std::error_code absent;  // A pipe can be read only once.
  if (!root_finds([&] { return std::filesystem::is_regular_file(start.structure, absent); })) return;
  if (!start.frame && root_finds([&] { return is_trajectory(start.structure, comm.size()); })) {
    config.set_default("frame", std::int64_t{-1});
  }
  if (!uses_default_step(config, settings.course)) return;
  Kinematics motion;
  parse_part(config, start, comm, false, motion);
  if (has_hydrogen(comm, motion)) config.set_default("time.dt", step_for_hydrogen);
}

Structure read_structure(const Config& config, const Settings& settings, const Communicator& comm) {
  const StartKeys& start = settings.start;
  const Stage& first = settings.course.stages().front();
  Kinematics read;
  read.wants_velocities =
      !start.initial_temperature && (!first.method.minimizes || first.length.steps == 0 || start.keep_velocities);
  read.wants_only_vel = start.keep_velocities;
  Frame frame = parse_part(config, start, comm, true, read);
  const Partition parts = Partition::from_sizes(comm.all_gather(std::int64_t{frame.atoms()}));
  Structure structure{std::move(frame), std::move(read), parts};
  const Kinematics& motion = structure.motion;
  structure.has_velocities = comm.all_reduce(motion.velocities.empty() ? 0 : 1, ReduceOp::max) != 0;
  if (parts.size(0) < parts.total()) structure.lump = lump_of(comm, structure.frame);
  if (config.inherits()) return structure;
  comm.on_root([&] {
    if (!config.boolean("check_units")) return;
    UnitSurvey survey;
    survey.add(structure.sample());
    survey.conclude(structure.frame.file);
  });
  if (has_hydrogen(comm, motion) && uses_default_step(config, settings.course) &&
      config.duration("time.dt") > step_for_hydrogen) {
    config.reject("time.dt", "hydrogen needs a shorter step than the default; set it, such as to 0.5");
  }
  const bool replicates = start.replicate != std::vector<std::int64_t>{1, 1, 1};
  if (!structure.has_velocities || !replicates) {
    config.reject_if_changed("copy_velocities", "no velocities of the structure are replicated");
  }
  if (!structure.has_velocities) return structure;
  if (config.boolean("check_units")) require_velocity_unit(comm, structure, first);
  if (replicates && !start.copy_velocities) {
    require_thermal_motion(config, comm, agitation_of(comm, motion, mean_velocity(comm, motion)));
  }
  return structure;
}

}  // namespace millrace::potential::detail::md
