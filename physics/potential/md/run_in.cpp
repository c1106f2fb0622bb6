#include "physics/potential/md/run_in.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/base/messages.hpp"
#include "core/base/words.hpp"
#include "core/config/toml.hpp"
#include "core/error.hpp"
#include "physics/potential/md/stage.hpp"

namespace millrace::potential::detail::md {
namespace {

using internal::cite;
using internal::toml_string;

/// Keys and their values in TOML.
using Keys = std::vector<std::pair<std::string, std::string>>;

template <class Values>
std::string list_of(const Values& values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}

/// What a statement `ensemble` says, with times in steps.
class Ensemble {
 public:
  explicit Ensemble(const Statement& statement) : statement_(statement), name_(statement.word(0)) {
    static const std::map<std::string, std::string> thermostats{
        {"nvt_ber", "berendsen"},  {"nvt_nhc", "nose_hoover"}, {"nvt_bdp", "rescaling"}, {"nvt_lan", "langevin"},
        {"nvt_bao", "langevin"},   {"npt_ber", "berendsen"},   {"npt_scr", "rescaling"}, {"heat_nhc", "nose_hoover"},
        {"heat_bdp", "rescaling"}, {"heat_lan", "langevin"}};
    if (name_ == "nve") {
      require_values(0, "no values");
    } else if (name_ == "nvt_mttk" || name_ == "npt_mttk" || name_ == "nph_mttk") {
      read_mttk();
    } else if (thermostats.contains(name_)) {
      thermostat_ = thermostats.at(name_);
      name_.starts_with("heat") ? read_heat() : read_standard();
    } else {
      statement.refuse(fmt::format("the ensemble {} is not supported", cite(statement.value(0))));
    }
  }

  [[nodiscard]] std::size_t line() const { return statement_.line; }

  [[nodiscard]] Keys keys(double dt) const {
    const bool heats = !thermostat_.empty(), strains = !components_.empty();
    const char* const plain = heats ? (strains ? "npt" : "nvt") : (strains ? "nph" : "nve");
    Keys keys{{"ensemble", name_.starts_with("heat") ? "heat" : plain}};
    keys.insert(keys.end(), further_.begin(), further_.end());
    if (heats) {
      keys.insert(keys.end(), {{"temperature", list_of(temperatures_)},
                               {"thermostat.kind", thermostat_},
                               {"thermostat.tau", fmt::format("{}", thermostat_steps_ * dt)}});
    }
    if (!strains) return keys;
    keys.insert(keys.end(), {{"pressure", list_of(pressures_)},
                             {"barostat.method", barostat_},
                             {"barostat.kind", kind_},
                             {"barostat.tau", fmt::format("{}", barostat_steps_ * dt)}});
    if (kind_ != "isotropic") keys.emplace_back("barostat.components", list_of(components_));
    return keys;
  }

 private:
  /// Those after the name.
  void require_values(std::size_t count, std::string_view which) const {
    if (statement_.values.size() != 1 + count) statement_.refuse(fmt::format("{} takes {}", name_, which));
  }

  [[nodiscard]] double coupling(std::size_t index) const {
    return statement_.number(index, "a coupling time, which counts steps,", 1, 1e300);
  }

  void read_heat() {
    require_values(5, "a temperature, its coupling, a difference, and the groups of source and sink");
    temperatures_ = {statement_.number(1)};
    thermostat_steps_ = coupling(2);
    further_ = {{"heat.difference", fmt::format("{}", statement_.number(3))},
                {"heat.source", fmt::format("{}", statement_.whole(4, "a group", 0, 1e9))},
                {"heat.sink", fmt::format("{}", statement_.whole(5, "a group", 0, 1e9))}};
  }

  void read_standard() {
    const std::size_t values = statement_.values.size();
    if (name_.starts_with("nvt")) require_values(3, "two temperatures and their coupling");
    if (name_.starts_with("npt") && values != 7 && values != 11 && values != 17) {
      statement_.refuse(fmt::format(
          "{} takes two temperatures and their coupling, 1, 3 or 6 pressures, as many moduli, and their coupling",
          name_));
    }
    temperatures_ = {statement_.number(1), statement_.number(2)};
    thermostat_steps_ = coupling(3);
    barostat_ = thermostat_;
    if (thermostat_ == "berendsen" && thermostat_steps_ >= 1e5) thermostat_.clear();  // GPUMD's way to switch it off.
    if (values == 4) return;

    constexpr double rigid = 2000;  // GPa; a higher modulus holds its component still.
    const std::size_t count = (values - 5) / 2;
    std::vector<double> moduli;
    for (std::size_t k = 0; k < count; ++k) {
      pressures_.push_back(statement_.number(4 + k));
      moduli.push_back(statement_.number(4 + count + k, "a modulus", 1e-300, 1e300));
      if (moduli[k] <= rigid) components_.push_back(toml_string(voigt_names.at(k)));
    }
    kind_ = count == 1 ? "isotropic" : (count == 3 ? "axes" : "full");
    barostat_steps_ = coupling(values - 1);
    if (!components_.empty()) further_ = {{"barostat.moduli", list_of(moduli)}};
  }

  void read_mttk() {
    constexpr std::array<std::string_view, 6> directions{"x", "y", "z", "yz", "xz", "xy"};
    std::vector<double> first(6), last(6);
    std::array<bool, 6> chosen{};
    std::size_t count = 0;
    for (std::size_t i = 1; i < statement_.values.size();) {
      const std::string word = statement_.word(i++);
      if (word == "tperiod" || word == "pperiod") {
        (word == "tperiod" ? thermostat_steps_ : barostat_steps_) = coupling(i++);
        continue;
      }
      const std::size_t one = std::ranges::find(directions, word) - directions.begin();
      if (one == 6 && word != "temp" && word != "iso" && word != "aniso" && word != "tri") {
        statement_.refuse(fmt::format("the option {} of {} is not supported", cite(word), name_));
      }
      const std::vector<double> ends{statement_.number(i), statement_.number(i + 1)};
      i += 2;
      if (word == "temp") {
        temperatures_ = ends;
        continue;
      }
      if (count == 1 || (count > 0 && word == "iso")) statement_.refuse("iso goes with no other direction");
      for (std::size_t k = 0; k < 6; ++k) {
        chosen.at(k) = chosen.at(k) || k == one || word == "tri" || (one == 6 && k < 3);
        if (k != one && (one < 6 || k >= 3)) continue;
        first[k] = ends[0];
        last[k] = ends[1];
      }
      count = word == "iso" ? 1 : (chosen[3] || chosen[4] || chosen[5] ? 6 : 3);
    }
    if (name_ != "nph_mttk" && temperatures_.empty()) statement_.refuse(name_ + " needs temp and two temperatures");
    if ((name_ == "nvt_mttk") != (count == 0)) {
      statement_.refuse(name_ + (count == 0 ? " needs a direction and two pressures" : " takes no pressure"));
    }
    if (name_ != "nph_mttk") thermostat_ = "nose_hoover";
    if (name_ == "nph_mttk" && !temperatures_.empty()) further_.emplace_back("temperature", list_of(temperatures_));
    barostat_ = "mttk";
    kind_ = count == 1 ? "isotropic" : (count == 3 ? "axes" : "full");
    first.resize(count);
    last.resize(count);
    pressures_ = first;
    if (last != first) further_.emplace_back("final_pressure", list_of(last));
    for (std::size_t k = 0; k < count; ++k) {
      if (chosen.at(k)) components_.push_back(toml_string(voigt_names.at(k)));
    }
  }

  Statement statement_;
  std::string name_, thermostat_, barostat_, kind_;
  std::vector<double> temperatures_, pressures_;
  std::vector<std::string> components_;
  double thermostat_steps_ = 100, barostat_steps_ = 1000;
  Keys further_;
};

class Translator {
 public:
  explicit Translator(const std::filesystem::path& file) : file_(file) {}

  void take(const Statement& statement) {
    const std::string& keyword = statement.keyword;
    const auto is_among = [&](const auto& keywords) {
      return std::ranges::find(keywords, keyword, &Keyword::name) != keywords.end();
    };
    if (keyword == "potential" || keyword == "replicate" || keyword == "dftd3") return take_system(statement);
    if (keyword == "velocity") return take_velocity(statement);
    if (keyword == "time_step") return take_time_step(statement);
    if (keyword == "ensemble") return static_cast<void>(ensemble_.emplace(statement));
    if (keyword == "run") return take_run(statement);
    if (keyword == "minimize") return take_minimization(statement);
    if (is_among(static_keywords)) return take_static(statement);
    if (is_among(measuring_keywords) || is_among(acting_keywords)) return postpone(statement);

    for (const char* other : {"compute_hnemdec", "compute_hnema", "compute_adf", "compute_ic", "compute_es"}) {
      if (keyword == other)
        statement.refuse(fmt::format("the keyword {} is not supported", cite(keyword)));  // No slip.
    }
    std::vector<std::string> known{"potential", "replicate", "dftd3", "velocity",
                                   "time_step", "ensemble",  "run",   "minimize"};
    for (const Keyword& one : all_keywords()) known.emplace_back(one.name);
    statement.refuse(
        fmt::format("the keyword {} is not supported{}", cite(keyword), internal::suggestion(keyword, known)));
  }

  std::string finish() {
    const auto refuse = [&](const char* why) { throw InputError(fmt::format("{}: {}", file_.string(), why)); };
    if (models_.empty()) refuse("the keyword potential is missing");
    if (stages_.empty()) refuse("there is nothing to do: no run, minimize or static calculation");
    for (const auto& [keyword, statements] : pending_) {
      if (keyword == "fix" && stage_.starts_with("stages.minimize")) continue;
      notice(fmt::format("{}:{}: {} has no effect, as no run follows", file_.string(), statements[0].line, keyword));
    }
    emit("",
         {{"model", list_of(models_)},
          {"structure", "model.xyz"},
          {"output.results", "results.out"},
          {"keep_velocities", "true"},
          {"fresh_seed", "true"}},
         model_line_);
    return toml_;
  }

 private:
  void emit(const std::string& table, const Keys& keys, std::size_t line) {
    for (const auto& [key, value] : keys) {
      toml_ += fmt::format("{}{} = {}{}{}\n", table, key, value, internal::original_line_mark, line);
    }
  }

  /// For the keys outside the stages. Returns false if that one has been set before.
  bool emit_once(const std::string& key, const std::string& value, std::size_t line) {
    if (std::ranges::count(emitted_, key) > 0) return false;
    emit("", {{emitted_.emplace_back(key), value}}, line);
    return true;
  }

  void take_system(const Statement& statement) {
    const std::string& keyword = statement.keyword;
    if (keyword != "dftd3" && (!stages_.empty() || pending_.contains("change_box"))) {
      statement.refuse(keyword + " must come before all that moves the atoms");
    }
    if (keyword == "potential") {
      statement.require_count(1, 2);  // Early releases took a grouping method, which meant nothing to NEP.
      if (statement.values.size() == 2 && statement.values[1] != "0")
        statement.refuse("only one NEP file is supported");
      if (models_.empty()) model_line_ = statement.line;
      return models_.push_back(toml_string(statement.value(0)));
    }
    statement.require_count(3, 3);
    std::vector<std::int64_t> copies;
    for (int k = 0; k < 3 && keyword == "replicate"; ++k) copies.push_back(statement.whole(k, "a count", 1, 1e6));
    if (!emit_once(keyword, copies.empty() ? toml_string(statement.text()) : list_of(copies), statement.line)) {
      statement.refuse(keyword + " may stand only once");
    }
  }

  void take_velocity(const Statement& statement) {
    if (statement.values.size() != 1 && (statement.values.size() != 3 || statement.word(1) != "seed")) {
      statement.refuse("velocity takes a temperature, and then perhaps seed and a number");
    }
    velocity_ = {statement.number(0), statement.line};
    if (statement.values.size() == 1) return;
    emit_once("seed", std::to_string(statement.whole(2, "the seed", -1e15, 1e15)), statement.line);
  }

  void take_time_step(const Statement& statement) {
    if (statement.values.size() == 2) statement.refuse("time_step with a longest move is not supported");
    statement.require_count(1, 1);
    dt_ = {statement.number(0, "the time step", 0, 1000), statement.line};
  }

  void postpone(const Statement& statement) {
    std::vector<Statement>& earlier = pending_[statement.keyword];
    if (!earlier.empty() && !may_repeat(statement.keyword)) {
      statement.refuse(fmt::format("this run has {} already, on line {}", statement.keyword, earlier[0].line));
    }
    earlier.push_back(statement);
  }

  void emit_pending(const std::string& keyword) {
    if (!pending_.contains(keyword)) return;
    std::vector<std::string> texts;
    for (const Statement& statement : pending_[keyword]) texts.push_back(toml_string(statement.text()));
    emit(stage_, {{keyword, may_repeat(keyword) ? list_of(texts) : texts[0]}}, pending_[keyword][0].line);
  }

  void begin_stage(const std::string& kind, std::int64_t steps, std::size_t line) {
    if (stages_.empty() && !velocity_) velocity_ = {300, line};
    stage_ = fmt::format("stages.{}{}.", kind, ++stages_[kind]);
    emit(stage_, {{"time.steps", std::to_string(steps)}}, line);
    if (velocity_) emit(stage_, {{"initial_temperature", fmt::format("{}", velocity_->first)}}, velocity_->second);
    velocity_.reset();
    emit_pending("change_box");
    pending_.erase("change_box");
  }

  void take_run(const Statement& statement) {
    statement.require_count(1, 1);
    if (!ensemble_) statement.refuse("run needs an ensemble before it");
    begin_stage("run", statement.whole(0, "the number of steps", 0, internal::max_steps), statement.line);
    if (dt_.first > 0) {
      emit(stage_, {{"time.dt", fmt::format("{}", dt_.first)}}, dt_.second > 0 ? dt_.second : statement.line);
      emit(stage_, ensemble_->keys(dt_.first), ensemble_->line());
    } else {
      emit(stage_, {{"ensemble", "static"}}, dt_.second);
    }
    for (const auto& entry : pending_) emit_pending(entry.first);
    pending_.clear();
  }

  void take_minimization(const Statement& statement) {
    statement.require_count(3, 5);
    if (statement.word(0) != "fire" && statement.word(0) != "sd") statement.refuse("the method must be fire or sd");
    const double tolerance = std::max(statement.number(1), 0.0);
    begin_stage("minimize", statement.whole(2, "the number of steps", 1, internal::max_steps), statement.line);
    Keys keys{{"ensemble", "minimize"}, {"minimize.force_tolerance", fmt::format("{}", tolerance)}};
    if (statement.flag(3)) {
      constexpr double stress_per_force = 10;  // GPa for 1 eV/Å: that force on 16 Å².
      keys.emplace_back("minimize.cell", statement.flag(4) ? "isotropic" : "full");
      keys.emplace_back("minimize.pressure_tolerance", fmt::format("{}", stress_per_force * tolerance));
    }
    emit(stage_, keys, statement.line);
    emit_pending("fix");
  }

  void take_static(const Statement& statement) {
    begin_stage(statement.keyword.substr(statement.keyword.find('_') + 1), 1, statement.line);
    emit(stage_, {{"ensemble", "static"}, {statement.keyword, toml_string(statement.text())}}, statement.line);
    if (statement.keyword == "compute_phonon") emit_once("kpoints", "kpoints.in", statement.line);
  }

  /// A number, and the line that gave it.
  using Given = std::pair<double, std::size_t>;

  const std::filesystem::path& file_;
  std::string toml_, stage_;
  std::vector<std::string> models_, emitted_;
  std::size_t model_line_ = 0;
  std::map<std::string, int> stages_;
  std::map<std::string, std::vector<Statement>> pending_;
  std::optional<Ensemble> ensemble_;
  std::optional<Given> velocity_;
  Given dt_{1, 0};
};

}  // namespace

std::string md_case_as_toml(const std::string& contents, const std::filesystem::path& file) {
  if (!is_deck(contents, file, "potential")) return contents;
  Translator translator(file);
  for (const Statement& statement : statements_of(contents, file)) translator.take(statement);
  return translator.finish();
}

}  // namespace millrace::potential::detail::md
