#include "physics/potential/md/stage.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/words.hpp"
#include "core/error.hpp"

namespace millrace::potential::detail::md {
namespace {

constexpr std::int64_t default_minimization_steps = 10000;
constexpr std::size_t most_stages = 1000;

struct MethodKeys {
  std::string ensemble = "nve", thermostat = "rescaling", barostat, barostat_method, cell = "fixed";
  std::vector<double> temperatures = {300}, pressures = {0}, final_pressures, moduli;
  std::vector<std::string> components;
  std::optional<std::int64_t> source, sink;
  std::optional<double> difference, initial_temperature;
  double dt = 1, thermostat_tau = 100, barostat_tau = 1000, bulk_modulus = 100;
  double force_tolerance = 1e-3, pressure_tolerance = 1e-3;
  Length length;

  /// At the top level these keys have defaults. In a stage, where `prefix` is not empty, they fall back on that level.
  void describe(Schema& s, const std::string& prefix = "") {
    const bool top = prefix.empty();
    const auto noted = [&](Key key) {
      return top ? key : key.without_default().default_note("the key outside the stages");
    };
    const auto without_default = [&](Key key, const char* note) {
      return noted(key.without_default().default_note(note));
    };
    noted(s.bind(prefix + "ensemble", ensemble, {"nve", "nvt", "npt", "nph", "heat", "static", "minimize", "minimise"},
                 "what is held constant; a source and a sink of heat; atoms that stay; or energy minimisation"));
    noted(s.bind(prefix + "temperature", temperatures,
                 "of the thermostat, or [first, last] for a ramp; also of the velocities that are drawn"))
        .unit("K")
        .range(0, 1e7);
    noted(s.bind(prefix + "pressure", pressures,
                 "of a barostat and of a minimised cell; or [xx, yy, zz], or [xx, yy, zz, yz, xz, xy]"))
        .unit("GPa")
        .range(-1e5, 1e5);
    without_default(s.bind(prefix + "final_pressure", final_pressures, "the end of a barostat's ramp"), "no ramp")
        .unit("GPa")
        .range(-1e5, 1e5);
    if (!top) {
      s.bind(prefix + "initial_temperature", initial_temperature, "draw new velocities as the stage begins")
          .unit("K")
          .range(0, 1e7);
    }
    noted(s.bind_duration(prefix + "time.dt", dt, top ? "time step; the default is 0.5 with hydrogen" : "time step"))
        .unit("fs")
        .range(1e-6, 1000);
    length = {};
    s.bind(prefix + "time.steps", length.steps, top ? "length of the whole run in steps" : "length of the stage")
        .range(0, internal::max_steps)
        .operational();
    s.bind_duration(prefix + "time.duration", length.duration, top ? "length of the whole run" : "length of the stage")
        .unit("fs")
        .at_least(0)
        .operational();
    s.alternatives(prefix + "time.duration", prefix + "time.steps");
    noted(s.bind(prefix + "thermostat.kind", thermostat, {"rescaling", "langevin", "nose_hoover", "berendsen"},
                 "stochastic velocity rescaling, Langevin dynamics, a Nosé-Hoover chain, or Berendsen's scaling"));
    noted(s.bind_duration(prefix + "thermostat.tau", thermostat_tau, "the thermostat's relaxation time"))
        .unit("fs")
        .positive();
    noted(s.bind(prefix + "heat.source", source, "the group of method 0 that is heated")).range(0, 1e9);
    noted(s.bind(prefix + "heat.sink", sink, "the group that is cooled")).range(0, 1e9);
    noted(s.bind(prefix + "heat.difference", difference, "by which each of the two differs from temperature"))
        .unit("K");
    without_default(s.bind(prefix + "barostat.method", barostat_method, {"rescaling", "berendsen", "mttk"},
                           "stochastic cell rescaling, Berendsen's scaling, or a piston with inertia"),
                    "rescaling, or mttk in nph");
    without_default(s.bind(prefix + "barostat.kind", barostat, {"auto", "isotropic", "axes", "full"},
                           "one factor for the cell, one per axis, or shears too; auto frees a solid of stress and "
                           "keeps a liquid's shape"),
                    "auto");
    without_default(s.bind(prefix + "barostat.components", components, "which of xx, yy, zz, yz, xz and xy give way"),
                    "all");
    without_default(s.bind(prefix + "barostat.moduli", moduli, "in place of bulk_modulus, one for each pressure"),
                    "none")
        .unit("GPa")
        .positive();
    noted(s.bind_duration(prefix + "barostat.tau", barostat_tau, "the barostat's relaxation time"))
        .unit("fs")
        .positive();
    noted(s.bind(prefix + "barostat.bulk_modulus", bulk_modulus, "an estimate; it only scales the relaxation time"))
        .unit("GPa")
        .positive();
    noted(s.bind(prefix + "minimize.cell", cell, {"fixed", "isotropic", "axes", "full"},
                 "how a minimisation may strain the cell"));
    noted(s.bind(prefix + "minimize.force_tolerance", force_tolerance, "largest force at which a minimisation ends"))
        .unit("eV/Å")
        .at_least(0);
    noted(s.bind(prefix + "minimize.pressure_tolerance", pressure_tolerance, "likewise for the pressure's error"))
        .unit("GPa")
        .at_least(0);
    for (const Keyword& keyword : all_keywords()) {
      std::string text;
      std::vector<std::string> texts;
      const std::string key = prefix + keyword.name;
      noted(may_repeat(keyword.name) ? s.bind(key, texts, keyword.doc)
                                     : s.bind(key, text, keyword.doc).without_default());
    }
  }

  /// For a word of barostat.kind or minimize.cell. Without one, the number of pressures decides.
  [[nodiscard]] Straining straining(const std::string& word) const {
    if (word == "fixed") return Straining::fixed;
    if (word == "full") return Straining::full;
    const auto is_shear = [](const std::string& name) { return name.front() != name.back(); };
    if (word == "auto" || word.empty()) {
      if (pressures.size() == 6 || std::ranges::any_of(components, is_shear)) return Straining::full;
      if (!components.empty()) return Straining::axes;
    }
    if (word == "auto") {
      const auto is_even = [](const auto& p) { return std::ranges::adjacent_find(p, std::not_equal_to{}) == p.end(); };
      return is_even(pressures) && is_even(final_pressures) ? Straining::adaptive : Straining::axes;
    }
    return word == "axes" || (word.empty() && pressures.size() == 3) ? Straining::axes : Straining::isotropic;
  }
};

/// Those of a table, laid over those of the top level.
struct KeysOfTable : MethodKeys {
  void describe(Schema& s) {
    MethodKeys::describe(s);
    MethodKeys::describe(s, "stages.NAME.");
  }
};

/// The key that a stage has its value from.
std::string source_key(const Config& config, const Stage& stage, const char* key) {
  return config.has(stage.own_key(key)) ? stage.own_key(key) : key;
}

/// From one value for the three axes, three, or six. The shears that are not given get `shear`.
void fill_tensor(const std::vector<double>& values, double shear, double* tensor) {
  for (std::size_t k = 0; k < 6; ++k) {
    tensor[voigt_places.at(k)] = (k < 3 || values.size() == 6 ? values[k % values.size()] : shear) / gigapascals;
  }
}

void set_minimization(const Config& config, const MethodKeys& keys, Stage& stage) {
  Method& method = stage.method;
  stage.ensemble = "minimize";
  stage.cell_key = source_key(config, stage, "minimize.cell");
  method.minimizes = true;
  method.straining = keys.straining(keys.cell);
  method.force_tolerance = keys.force_tolerance;
  method.pressure_tolerance = keys.pressure_tolerance / gigapascals;
  if (keys.length.duration) {
    config.reject(stage.own_key("time.duration"), "no time passes in a minimisation; limit it with time.steps");
  }
  if (!keys.length.steps) stage.length.steps = default_minimization_steps;
}

void set_barostat(const Config& config, const MethodKeys& keys, Stage& stage) {
  const auto reject = [&](const char* key, const char* why) { config.reject(source_key(config, stage, key), why); };
  Method& method = stage.method;
  stage.cell_key = source_key(config, stage, "ensemble");
  if (keys.barostat_method == "berendsen") method.barostat = Barostat::berendsen;
  if (keys.barostat_method == "mttk" || (keys.barostat_method.empty() && stage.ensemble == "nph")) {
    method.barostat = Barostat::mttk;
  }
  method.straining = keys.straining(keys.barostat);
  if (method.barostat == Barostat::mttk && method.straining == Straining::adaptive)
    method.straining = Straining::isotropic;
  method.barostat_tau = keys.barostat_tau;
  if (method.barostat_tau < 10 * method.dt) reject("barostat.tau", "it must be at least 10 time steps");

  const std::vector<double> moduli = keys.moduli.empty() ? std::vector{keys.bulk_modulus} : keys.moduli;
  if (moduli.size() != 1 && moduli.size() != 3 && moduli.size() != 6)
    reject("barostat.moduli", "give 1, 3 or 6 moduli");
  fill_tensor(moduli, moduli.front(), method.moduli);
  if (!keys.final_pressures.empty()) {
    if (keys.final_pressures.size() != keys.pressures.size()) reject("final_pressure", "give as many as of pressure");
    fill_tensor(keys.final_pressures, 0, method.pressure_rise);
    for (int k = 0; k < 6; ++k) method.pressure_rise[k] -= method.pressure[k];
  }
  if (!keys.components.empty()) std::ranges::fill(method.strained, false);
  for (const std::string& name : keys.components) {
    const std::size_t k = std::ranges::find(voigt_names, internal::lower_case(name)) - voigt_names.begin();
    if (k == 6) reject("barostat.components", "they are xx, yy, zz, yz, xz and xy");
    if (k >= 3 && method.straining != Straining::full) reject("barostat.components", "shears need barostat.kind=full");
    method.strained[voigt_places.at(k)] = true;
  }
}

void set_baths(const Config& config, const MethodKeys& keys, Stage& stage) {
  const auto reject = [&](const char* key, const char* why) { config.reject(source_key(config, stage, key), why); };
  if (!keys.source || !keys.sink || !keys.difference) {
    config.reject(source_key(config, stage, "ensemble"), "it needs heat.source, heat.sink and heat.difference");
  }
  Method& method = stage.method;
  if (method.first_temperature != method.last_temperature) reject("temperature", "a source and a sink have no ramp");
  if (*keys.source == *keys.sink) reject("heat.sink", "that is the source too");
  if (std::abs(*keys.difference) >= method.first_temperature) reject("heat.difference", "it must be below temperature");
  method.has_baths = true;
  method.bath_difference = *keys.difference;
  stage.statements.push_back(statement_of(config, source_key(config, stage, "ensemble"), "heat",
                                          fmt::format("{} {}", *keys.source, *keys.sink)));
}

void set_dynamics(const Config& config, const MethodKeys& keys, Stage& stage) {
  Method& method = stage.method;
  method.dt = keys.dt;
  for (const std::string& duration : {stage.own_key("time.duration"), std::string("time.duration")}) {
    if (config.has(duration) && config.duration(duration) / method.dt > internal::max_steps) {
      config.reject(duration, "that is more than 1e12 steps");
    }
  }
  if (stage.ensemble == "nve") {
    if (method.first_temperature != method.last_temperature && config.has(stage.own_key("temperature"))) {
      config.reject(stage.own_key("temperature"), "a ramp needs a thermostat; set ensemble to nvt or npt");
    }
    return;
  }
  if (stage.ensemble != "nph") {
    constexpr std::array kinds{"none", "rescaling", "langevin", "berendsen", "nose_hoover"};
    method.thermostat = static_cast<Thermostat>(std::ranges::find(kinds, keys.thermostat) - kinds.begin());
    method.thermostat_tau = keys.thermostat_tau;
  }
  if (stage.ensemble == "heat") set_baths(config, keys, stage);
  if (stage.ensemble == "npt" || stage.ensemble == "nph") set_barostat(config, keys, stage);

  const bool has_chain = method.thermostat == Thermostat::nose_hoover;
  if (has_chain && std::ranges::min(keys.temperatures) <= 0) {
    config.reject(source_key(config, stage, "temperature"), "a chain's mass needs more than 0 K");
  }
  if ((has_chain || method.thermostat == Thermostat::berendsen) && method.thermostat_tau < method.dt) {
    config.reject(source_key(config, stage, "thermostat.tau"), "it must be at least one time step");
  }
}

void set_deformation(const Statement& deform, Method& method) {
  const std::size_t count = deform.values.size();
  if (count != 4 && count != 6) deform.refuse("deform takes one rate or three, and three switches");
  if (!deform.flag(count - 3) && !deform.flag(count - 2) && !deform.flag(count - 1))
    deform.refuse("no axis is switched on; make one of the last three values 1");
  for (std::size_t k = 0; k < 3; ++k) {
    const double rate = deform.number(count == 4 ? 0 : k, "a rate in Å a step", -1, 1);
    if (!deform.flag(count - 3 + k)) continue;
    method.lengthening[k] = rate;
    method.strained[k] = false;
  }
}

std::array<double, 6> box_change_of(const Statement& change) {
  const std::size_t count = change.values.size();
  if (count != 1 && count != 3 && count != 6) change.refuse("change_box takes 1, 3 or 6 values");
  std::array<double, 6> values{};
  for (std::size_t k = 0; k < std::max<std::size_t>(count, 3); ++k) {
    values.at(k) = k < 3 ? change.number(k % count) : change.number(k, "a shear", -0.45, 0.45);
  }
  return values;
}

bool suits(const Stage& stage, std::string_view keyword) {
  if (keyword == "fix" || keyword == "change_box") return true;
  const bool is_static = std::ranges::find(static_keywords, keyword, &Keyword::name) != static_keywords.end();
  return is_static ? stage.ensemble == "static" : !stage.method.minimizes;
}

[[noreturn]] void reject_unsuited(const Config& config, const std::string& key, std::string_view keyword) {
  config.reject(key, suits({}, keyword) ? "a minimisation does not take this" : "this needs ensemble=static");
}

void set_statements(const Config& config, Stage& stage) {
  for (const Keyword& keyword : all_keywords()) {
    const std::string key = source_key(config, stage, keyword.name);
    if (!config.has(key)) continue;
    if (!suits(stage, keyword.name)) {
      if (key == stage.own_key(keyword.name)) reject_unsuited(config, key, keyword.name);
      continue;
    }
    for (const std::string& text : may_repeat(keyword.name) ? config.texts(key) : std::vector{config.text(key)}) {
      if (!text.empty() || !config.has(keyword.name))
        stage.statements.push_back(statement_of(config, key, keyword.name, text));
    }
  }
  for (const Statement& statement : stage.statements) {
    if (statement.keyword == "change_box") stage.box_changes.push_back(box_change_of(statement));
    if (statement.keyword == "deform") set_deformation(statement, stage.method);
    if (statement.keyword == "fix") statement.require_count(1, 2);
    if (statement.keyword != "move") continue;
    statement.require_count(4, 5);
    for (int k = 0; k < 3; ++k) {
      stage.method.towing[k] = statement.number(statement.values.size() - 3 + k, "a velocity in Å/fs", -10, 10);
    }
  }
}

Stage read_stage(const Config& config, const std::string& name) {
  const MethodKeys keys = name.empty() ? config.read<MethodKeys>() : config.read<KeysOfTable>(name);
  Stage stage{.name = name, .ensemble = keys.ensemble, .length = name.empty() ? Length{} : keys.length};
  const auto reject = [&](const char* key, const char* why) { config.reject(source_key(config, stage, key), why); };
  const std::size_t pressures = keys.pressures.size();
  if (keys.temperatures.size() > 2) reject("temperature", "give one temperature, or two for a ramp");
  if (pressures != 1 && pressures != 3 && pressures != 6) {
    reject("pressure", "give one pressure, or three for the axes x, y and z, or six with the shears");
  }
  stage.initial_temperature = keys.initial_temperature;

  Method& method = stage.method;
  method.seed = static_cast<std::uint64_t>(config.integer("seed"));
  method.first_temperature = keys.temperatures.front();
  method.last_temperature = keys.temperatures.back();
  fill_tensor(keys.pressures, 0, method.pressure);
  if (stage.ensemble.starts_with("minimi")) {
    set_minimization(config, keys, stage);
  } else if (stage.ensemble == "static") {
    if (keys.length.duration) reject("time.duration", "no time passes in a static stage; count its time.steps");
    if (!keys.length.steps) stage.length.steps = 1;
  } else {
    set_dynamics(config, keys, stage);
  }
  set_statements(config, stage);
  const bool has_own_pressure = !name.empty() && config.has(stage.own_key("pressure"));
  if (method.straining == Straining::fixed && has_own_pressure && keys.pressures != std::vector{0.0}) {
    reject("pressure", cell_is_fixed);
  }
  if (method.straining == Straining::isotropic && pressures > 1)
    reject("pressure", "an isotropic cell takes one pressure");
  if (method.straining == Straining::axes && pressures == 6)
    reject("pressure", "a cell that cannot shear takes up to three");
  return stage;
}

}  // namespace

const Statement* Stage::statement(std::string_view keyword) const {
  const auto found = std::ranges::find(statements, keyword, &Statement::keyword);
  return found == statements.end() ? nullptr : &*found;
}

Statement statement_of(const Config& config, const std::string& key, std::string keyword, std::string_view text) {
  return {std::move(keyword), words_of(text), [&config, key](std::string_view why) { config.reject(key, why); }};
}

void describe_stage_keys(Schema& schema) { KeysOfTable().describe(schema); }

Course::Course(const Config& config) : whole_(config.read<MethodKeys>().length) {
  std::vector<std::string> names = config.tables("stages");
  if (names.size() > most_stages) throw InputError(fmt::format("a run may have up to {} stages", most_stages));
  if (names.empty()) names.emplace_back();
  for (const std::string& name : names) {
    const Stage& stage = stages_.emplace_back(read_stage(config, name));
    if (stage.length.is_set() || (name == names.back() && whole_.is_set())) continue;
    if (name.empty()) throw InputError("the run has no length: set time.steps or time.duration");
    throw InputError(
        fmt::format("the stage {0} has no length: set stages.{0}.time.steps or stages.{0}.time.duration", name));
  }
  for (const Keyword& keyword : all_keywords()) {
    const auto takes = [&](const Stage& stage) { return suits(stage, keyword.name); };
    if (config.has(keyword.name) && std::ranges::none_of(stages_, takes))
      reject_unsuited(config, keyword.name, keyword.name);
  }
}

}  // namespace millrace::potential::detail::md
