#include "physics/potential/md/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>
#include <string_view>

#include "core/base/words.hpp"
#include "physics/potential/structures/unit_survey.hpp"

namespace millrace::potential::detail::md {
namespace {

/// Other programs choose their reader by the ending, and would misread XYZ or CSV under these.
constexpr std::array<std::string_view, 10> foreign_endings = {".cif", ".dcd",  ".gro", ".lammpstrj", ".nc",
                                                              ".pdb", ".traj", ".trr", ".vasp",      ".xtc"};

/// What a stage does.
struct Activity {
  bool moves, has_temperature, has_thermostat, has_barostat, minimizes, minimizes_cell, has_baths, has_moduli;
};

struct MethodKey {
  const char* name;
  bool Activity::*used_if;
  const char* why;
};

constexpr const char* no_thermostat = "there is no thermostat; set ensemble to nvt or npt";
constexpr const char* no_barostat = "there is no barostat; set ensemble=npt";
constexpr const char* no_baths = "there is no source and sink; set ensemble=heat";
constexpr const char* no_moduli = "there is no barostat that needs a modulus; set ensemble=npt, and not mttk";
constexpr const char* no_minimization = "there is no minimisation; set ensemble=minimize";
constexpr const char* no_committee = "this needs several models, as in model=[a.txt,b.txt]";
constexpr const char* no_time = "no time passes in a minimisation";
constexpr std::array method_keys{
    MethodKey{
        "temperature", &Activity::has_temperature,
        "it has no effect, since there is no thermostat and no velocities are drawn at it; set ensemble to nvt or "
        "npt, or draw the first velocities of nve with initial_temperature"},
    MethodKey{"time.dt", &Activity::moves, no_time},
    MethodKey{"thermostat.kind", &Activity::has_thermostat, no_thermostat},
    MethodKey{"thermostat.tau", &Activity::has_thermostat, no_thermostat},
    MethodKey{"barostat.kind", &Activity::has_barostat, no_barostat},
    MethodKey{"barostat.tau", &Activity::has_barostat, no_barostat},
    MethodKey{"barostat.method", &Activity::has_barostat, no_barostat},
    MethodKey{"barostat.components", &Activity::has_barostat, no_barostat},
    MethodKey{"final_pressure", &Activity::has_barostat, no_barostat},
    MethodKey{"barostat.bulk_modulus", &Activity::has_moduli, no_moduli},
    MethodKey{"barostat.moduli", &Activity::has_moduli, no_moduli},
    MethodKey{"heat.source", &Activity::has_baths, no_baths},
    MethodKey{"heat.sink", &Activity::has_baths, no_baths},
    MethodKey{"heat.difference", &Activity::has_baths, no_baths},
    MethodKey{"minimize.cell", &Activity::minimizes, no_minimization},
    MethodKey{"minimize.force_tolerance", &Activity::minimizes, no_minimization},
    MethodKey{"minimize.pressure_tolerance", &Activity::minimizes_cell,
              "no minimisation changes the cell; see minimize.cell"}};

std::vector<Activity> activities_of(const Settings& settings, bool has_velocities) {
  std::vector<Activity> activities;
  bool at_start = true;
  for (const Stage& stage : settings.course.stages()) {
    const Method& method = stage.method;
    const bool thermostat = method.thermostat != Thermostat::none, strains = method.straining != Straining::fixed;
    const bool moves = method.passes_time(), barostat = strains && moves;
    has_velocities = has_velocities || stage.initial_temperature;
    const bool draws = moves && !has_velocities && !(at_start && settings.start.initial_temperature);
    activities.push_back({moves, thermostat || draws || (barostat && method.barostat != Barostat::berendsen),
                          thermostat, barostat, method.minimizes, method.minimizes && strains, method.has_baths,
                          barostat && method.barostat != Barostat::mttk});
    has_velocities = moves || (has_velocities && (!method.minimizes || settings.start.keep_velocities));
    at_start = at_start && !moves;
  }
  return activities;
}

/// Whether the stage has its own value for a key, and if so under which name.
std::optional<std::string> overriding_key(const Config& config, const Stage& stage, const std::string& key) {
  if (config.has(stage.own_key(key.c_str()))) return stage.own_key(key.c_str());
  if (key == "barostat.bulk_modulus") return overriding_key(config, stage, "barostat.moduli");
  return std::nullopt;
}

/// Whether the stage would heed the key outside the stages, if it had no value of its own.
bool heeds(std::span<const Stage> stages, std::size_t index, const Activity& activity, const std::string& key) {
  const Stage& stage = stages[index];
  if (const auto* found = std::ranges::find(method_keys, key, &MethodKey::name); found != method_keys.end())
    return activity.*found->used_if;
  if (key == "pressure") return activity.has_barostat || activity.minimizes_cell;
  if (key == "initial_temperature") {
    const auto settles_velocities = [](const Stage& earlier) {
      return earlier.is_empty() ? earlier.initial_temperature.has_value() : earlier.method.passes_time();
    };
    return !activity.minimizes && std::ranges::none_of(stages.first(index), settles_velocities);
  }
  return key == "ensemble" || stage.statement(key) != nullptr;
}

/// A case may have a default that none of its stages needs. A key on the command line is meant to change the case.
void reject_overridden_keys(const Config& config, std::span<const Stage> stages, std::span<const Activity> activities) {
  if (stages.front().name.empty()) return;
  Config command_line = config;
  command_line.read_case("", {});
  command_line.inherit("", {});
  for (const auto& [key, value, is_given] : command_line.settings()) {
    const bool is_length = key == "time.steps" || key == "time.duration";  // Those cap the whole run.
    if (!is_given || is_length || config.schema().find(stages.front().own_key(key.c_str())) == nullptr) continue;
    bool is_used = false;
    std::string winner;
    for (std::size_t i = 0; i < stages.size(); ++i) {
      const std::optional<std::string> own = overriding_key(config, stages[i], key);
      is_used = is_used || (!own && heeds(stages, i, activities[i], key));
      if (own && winner.empty() && !command_line.given(*own)) winner = *own;
    }
    if (is_used || winner.empty()) continue;
    const std::string why = fmt::format(
        "it has no effect, since each stage that could use it has its own; set a stage's key, such as {}", winner);
    config.inherits() ? config.reject_if_changed(key, why) : config.reject(key, why);
  }
}

void reject_idle_outputs(const Config& config, const Settings& settings) {
  const auto reject = [&](std::initializer_list<const char*> keys, const char* why) {
    for (const char* key : keys) config.reject_if_changed(key, why);
  };
  const OutputKeys& output = settings.output;
  if (!settings.has_committee()) reject({"committee."}, no_committee);
  if (settings.start.dftd3.empty()) reject({"dftd3_tables"}, "there is no dftd3");
  if (!settings.uses("compute_phonon")) reject({"kpoints"}, "there is no compute_phonon");
  if (!output.wants(rdf_file)) reject({"analysis.rdf_radius", "analysis.rdf_bins"}, "there is no output.rdf");
  if (!output.wants(rdf_file) && !output.wants(msd_file)) reject({"analysis."}, "there is no output.rdf or output.msd");
  if (!output.wants(trajectory_file)) {
    reject({"output.velocities", "output.forces", "output.unwrapped"}, "there is no output.trajectory");
  }
}

}  // namespace

void StartKeys::describe(Schema& s) {
  s.bind("model", models, "NEP file; of several, the first drives the run and all form a committee").required();
  s.bind("structure", structure, "extended XYZ file, with masses and velocities if it has them").required();
  s.bind("frame", frame, "which frame of the structure file: from 1, or from the end if negative")
      .default_note("the first, or the last of a trajectory of md");
  s.bind("replicate", replicate, "copies along the three cell vectors").range(1, 1e6);
  s.bind("copy_velocities", copy_velocities,
         "repeat the structure's velocities in each copy, which then all move alike");
  s.bind("fixed.follow_cell", fixed_follow_cell, "let a changing cell take the fixed atoms along");
  describe_unit_check(s);
  s.bind("initial_temperature", initial_temperature, "draw the first velocities at this temperature")
      .unit("K")
      .range(0, 1e7)
      .default_note("the structure's velocities, or else temperature");
  s.bind("keep_velocities", keep_velocities,
         "as in GPUMD, the velocities outlast a minimisation, and the column vel alone wins over those that a stage "
         "would draw");
  s.bind("fresh_seed", fresh_seed, "unless seed is given, choose one at random, so that like runs are independent");
  s.bind("dftd3", dftd3, "FUNCTIONAL CUTOFF BOND_CUTOFF: adds D3 dispersion, with those cutoffs in Å")
      .without_default();
  s.bind("dftd3_tables", dftd3_tables, "D3's reference values").default_note("those that ./bootstrap has made");
  s.bind("kpoints", kpoints, "the path of compute_phonon, as GPUMD's kpoints.in");
}

void LimitKeys::describe(Schema& s) {
  s.bind("neighbors.skin", skin, "margin of the neighbour lists; it affects only speed and round-off")
      .unit("Å")
      .range(0.05, 10);
  s.bind("limits.closest", closest, "atoms nearer than this have collapsed")
      .unit("Å")
      .range(0, 10)
      .default_note("0.5, or 0.1 for a model with ZBL")
      .operational();
  s.bind("limits.longest_move", longest_move, "an atom that moves further in one step has flown off")
      .unit("Å")
      .at_least(0.1)
      .operational();
}

void OutputKeys::describe(Schema& s) {
  const auto file = [&](OutputFile which, const char* doc) {
    s.bind(output_keys.at(which), files.at(which), doc).result().operational();
  };
  const auto steps = [&](const char* key, internal::Cadence& cadence, const char* doc, const char* note) {
    s.bind(key, cadence.every_steps, doc).without_default().positive().default_note(note).operational();
  };
  const auto time = [&](const char* key, internal::Cadence& cadence, const char* doc) {
    s.bind_duration(key, cadence.every, doc).without_default().unit("fs").positive().operational();
  };
  file(trajectory_file, "extended XYZ, or H5MD if the name ends in .h5md or .h5");
  file(thermo_file, "CSV table of temperature, energies, pressure and cell");
  file(rdf_file, "CSV table of the radial distribution");
  file(msd_file, "CSV table of the mean squared displacement");
  file(uncertain_file, "extended XYZ of the frames on which the models disagree");
  file(structure_file, "extended XYZ of the last state with every digit, from which a new run can start");
  file(results_file, "what the stages have measured, with errors; the files of dumps and computes go beside it");
  file(heat_file, "CSV table of the heat current, with the rows of output.thermo");
  steps("output.every_steps", frames, "steps between frames, and between rows of output.thermo",
        "frames at the start and after each stage; also a row every 100 steps");
  time("output.every", frames, "simulated time between them");
  s.alternatives("output.every", "output.every_steps");
  steps("output.thermo_every_steps", rows, "steps between rows of output.thermo", "as the frames");
  s.bind("output.velocities", style.velocities, "put velocities in the trajectory").operational();
  s.bind("output.forces", style.forces, "put forces in the trajectory").operational();
  s.bind("output.unwrapped", style.unwrapped, "follow atoms across periodic boundaries in the trajectory")
      .operational();
  s.bind("output.precision", precision, {"single", "double"}, "precision of the trajectory")
      .without_default()
      .default_note("that of the run")
      .operational();

  s.bind_duration("analysis.start", analysis_start, "time from which output.rdf and output.msd are sampled")
      .unit("fs")
      .at_least(0)
      .default_note("the start of the last stage");
  steps("analysis.every_steps", analysis, "steps between those samples", "as the rows of output.thermo");
  s.bind("analysis.rdf_radius", rdf_radius, "largest distance in output.rdf").unit("Å").range(0.1, 50);
  s.bind("analysis.rdf_bins", rdf_bins, "rows of output.rdf").range(1, 10000);
  s.bind("committee.every_steps", committee.every_steps, "steps between comparisons of several models")
      .positive()
      .operational();
  s.bind("committee.threshold", spread_threshold, "force spread above which a frame goes to output.uncertain")
      .unit("eV/Å")
      .at_least(0)
      .operational();
  time("checkpoint.every", checkpoints, "simulated time between checkpoints");
}

void Settings::describe(Schema& schema) {
  StartKeys().describe(schema);
  describe_stage_keys(schema);
  LimitKeys().describe(schema);
  OutputKeys().describe(schema);
}

Settings::Settings(const Config& config)
    : start(config.read<StartKeys>()),
      course(config),
      limits(config.read<LimitKeys>()),
      output(config.read<OutputKeys>()),
      double_precision(config.text("precision") == "double") {
  if (start.replicate.size() != 3) config.reject("replicate", "give three numbers, such as [4,4,4]");
  if (start.frame == 0) config.reject("frame", "frames count from 1");
  if (output.wants(uncertain_file) && !has_committee()) config.reject("output.uncertain", no_committee);
  const auto strains = [](const Stage& stage) { return stage.method.straining != Straining::fixed; };
  if (config.reals("pressure") != std::vector{0.0} && std::ranges::none_of(course.stages(), strains)) {
    config.reject("pressure", cell_is_fixed);
  }
  const auto shears = [](const Stage& stage) {
    return stage.method.passes_time() && stage.method.straining == Straining::full;
  };
  if (output.wants(msd_file) && std::ranges::any_of(course.stages(), shears)) {
    config.reject("output.msd", "it cannot follow a cell that shears; use compute_msd");
  }
  for (const char* key : output_keys) {
    if (!config.has(key)) continue;
    const std::string ending = internal::lower_case(config.path(key).extension().string());
    if (ending == ".gz" || ending == ".xz" || ending == ".bz2" || ending == ".zst") {
      config.reject(key, "output is not compressed; choose another ending");
    }
    if (std::ranges::find(foreign_endings, ending) != foreign_endings.end()) {
      config.reject(key, "that format is not written; frames are .xyz, a trajectory also .h5md, and tables .csv");
    }
  }
}

bool Settings::uses(std::string_view keyword) const {
  return std::ranges::any_of(course.stages(), [&](const Stage& stage) { return stage.statement(keyword) != nullptr; });
}

void reject_idle_keys(const Config& config, const Settings& settings, bool has_velocities) {
  const std::vector<Stage>& stages = settings.course.stages();
  const std::vector<Activity> activities = activities_of(settings, has_velocities);
  const auto any = [&](bool Activity::*does) { return std::ranges::any_of(activities, does); };
  std::map<std::string, std::string> values;
  for (const Config::Setting& setting : config.settings()) values[setting.key] = setting.value;
  const auto is_automatic = [&](const std::string& key) {
    return key == "barostat.kind" && config.has(key) && config.text(key) == "auto";
  };
  for (const MethodKey& key : method_keys) {
    if (!any(key.used_if) && !is_automatic(key.name)) config.reject_if_changed(key.name, key.why);
    for (std::size_t i = 0; i < stages.size(); ++i) {
      if (stages[i].name.empty() || activities[i].*key.used_if) continue;
      // A stage's default is the key outside the stages.
      const std::string own = stages[i].own_key(key.name);
      if (values[own] != values[key.name]) config.reject_if_changed(own, key.why);
    }
  }
  if (!any(&Activity::moves)) {
    for (const char* key :
         {"initial_temperature", "limits.longest_move", "output.every", "checkpoint.every", "analysis.start"}) {
      config.reject_if_changed(key, no_time);
    }
  }
  if (!any(&Activity::has_barostat) && !any(&Activity::minimizes_cell) && !settings.uses("deform") &&
      !settings.uses("change_box"))
    config.reject_if_changed("fixed.", "the cell is fixed");
  reject_overridden_keys(config, stages, activities);
  reject_idle_outputs(config, settings);
}

}  // namespace millrace::potential::detail::md
