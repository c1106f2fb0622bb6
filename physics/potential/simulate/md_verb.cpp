#include "physics/potential/verbs.hpp"

#include <algorithm>
#include <iomanip>
#include <limits>
#include <random>

#include "core/base/clock.hpp"
#include "core/base/messages.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "physics/potential/md/observer.hpp"
#include "physics/potential/md/run_in.hpp"
#include "physics/potential/md/structure.hpp"
#include "physics/potential/measure/device_probe.hpp"
#include "physics/potential/measure/measurements.hpp"

namespace millrace::potential {
namespace detail::md {
namespace {

using internal::wall_seconds;

/// Times a job's steps, without the first few.
struct Pace {
  std::int64_t first_step = 0, last_step = 0;
  double first_wall = 0, last_wall = 0;

  [[nodiscard]] double steps_per_second() const {
    if (last_step <= first_step) return std::numeric_limits<double>::quiet_NaN();
    return static_cast<double>(last_step - first_step) / (last_wall - first_wall);
  }
};

/// Joins the dynamics and their observer to the driver.
class Simulation : public IterativeModule {
 public:
  static constexpr auto file_keys = output_keys;
  static void describe(Schema& schema) { Settings::describe(schema); }

  static void resolve(Config& config, const Communicator& comm) {
    // A checkpoint that lacks these keys is of a run in which the pressures chose the barostat and the cell moved all.
    if (config.inherits()) {
      config.set_default("fixed.follow_cell", true);
    } else {
      config.set_default("barostat.kind", std::string("auto"));
    }
    const Settings settings(config);
    if (config.inherits()) return;
    set_defaults_from_structure(config, settings, comm);
    if (!settings.start.fresh_seed || config.given("seed")) return;
    const std::int64_t seed =
        comm.all_reduce(std::int64_t{comm.rank() == 0 ? std::random_device()() : 0}, ReduceOp::max);
    config.set_default("seed", seed);
    if (comm.rank() == 0) notice(concat("the random numbers are new; seed=", seed, " repeats them"));
  }

  static bool hashes_default(std::string_view key) {
    return key != "copy_velocities" && key != "fixed.follow_cell" && key != "keep_velocities" && key != "fresh_seed";
  }

  static std::string restart_obstacle(const Config::Change& change) {
    const std::string new_run = ", so write output.structure and start a new run from that";
    if (change.key.starts_with("analysis.rdf_")) return "its radial distribution has the old bins" + new_run;
    if (change.key == "replicate" || change.key == "frame") return "it holds the atoms and the cell" + new_run;
    return {};
  }

  Simulation(const Context& context, State& state)
      : context_(context),
        settings_(context.config),
        system_(read_system(context_, settings_, particles_)),
        measurements_(context_, settings_, system_, state),
        saved_(context_, settings_, system_, measurements_.files(), state),
        dynamics_(context_, settings_, system_, measurements_.needs()),
        probe_(make_probe(context_, system_, dynamics_)),
        observer_(context_, settings_, system_, dynamics_, *probe_, saved_) {
    check_cell(context.config, settings_, system_);
    reject_idle_keys(context.config, settings_, system_.facts.has_velocities && !context.config.inherits());
  }

  void initialize(Stream& /*stream*/) override {
    plan_files(false);
    if (const auto failure = dynamics_.start(std::move(particles_))) context_.config.reject("structure", *failure);
    record_.initial_total_energy = dynamics_.thermo().total_energy();
    begin_job();
  }

  void resume(Stream& /*stream*/) override {
    saved_.load(particles_);
    const Place place = record_.place();
    if (place.stage < 0 || place.stage >= std::ssize(course_.stages())) {
      throw InputError("the checkpoint is in a stage that this run lacks");
    }
    require_same_past(place);
    plan_files(true);
    dynamics_.parked_velocities().assign(saved_.parked_velocities.begin(), saved_.parked_velocities.end());
    if (const auto failure = dynamics_.resume(std::move(particles_), place, record_.memory, saved_.reservoirs)) {
      throw InputError(*failure);
    }
    if (last_step() >= place.step || context_.start->restarts_automatically)
      begin_job();  // Otherwise the driver refuses.
  }

  void step(Stream& /*stream*/, const Clock& clock) override {
    if (dynamics_.at_end_of_stage()) next_stage();
    if (failure_) return;
    if (clock.step == pace_.first_step) pace_.first_wall = wall_seconds();
    dynamics_.owe_step();
    const bool due = observer_.is_due(), measures = measurements_.is_due(dynamics_.place());
    const bool waits = due || measures || dynamics_.at_end_of_stage() || clock.step < pace_.first_step;
    if (waits || dynamics_.steps_owed() >= steps_at_once()) catch_up();
    if (failure_) return;
    if (measures) measurements_.sample();
    if (due) observer_.observe();
    if (dynamics_.place().step % steps_between_statuses == 0) note_status();
  }

  [[nodiscard]] std::int64_t last_step() const override { return course_.end_of_run(dynamics_.place()); }

  void settle(Stream& /*stream*/) override {
    if (!failure_) catch_up();
  }

  void check(Stream& /*stream*/, const Clock& /*clock*/) override {
    if (failure_) throw RunError(*failure_ + observer_.abandon());
  }

  [[nodiscard]] std::int64_t steps_between_checks() const override { return failure_ ? 1 : 1000; }
  [[nodiscard]] std::string status() const override { return status_; }

  [[nodiscard]] bool checkpoint_due() const override {
    return settings_.output.checkpoints.due(dynamics_.place().step, dynamics_.place().timeline);
  }

  void prepare_checkpoint(Stream& /*stream*/) override {
    record_.set_place(dynamics_.place());
    const Control control = dynamics_.control();
    record_.memory = control.memory;
    saved_.reservoirs = control.reservoirs;
    if (!saved_.parked_velocities.empty())
      std::ranges::copy(dynamics_.parked_velocities(), saved_.parked_velocities.begin());
    measurements_.save();
    observer_.save();
    saved_.save(dynamics_.field().domain().gather());
  }

  void finish(Stream& /*stream*/, bool stopped, Summary& summary) override {
    if (!stopped) end_stage();
    measurements_.finish(summary);
    const Thermo thermo = dynamics_.thermo();
    const double rate = static_cast<double>(system_.facts.atoms) * pace_.steps_per_second();
    summary.set("atoms", system_.facts.atoms);
    summary.set("atom_steps_per_second", rate);
    summary.set("simulated_femtoseconds", thermo.time);
    summary.set("neighbor_rebuilds", dynamics_.rebuilds());
    summary.set("initial_total_energy", record_.initial_total_energy);
    summary.set("final_total_energy", thermo.total_energy());
    summary.set("final_potential_energy", thermo.potential_energy);
    summary.set("final_temperature", thermo.temperature);
    if (system_.has_volume()) {
      summary.set("final_pressure", thermo.pressure());
      summary.set("final_volume", thermo.cell.volume());
    }
    if (std::ranges::any_of(course_.stages(), [](const Stage& stage) { return stage.method.minimizes; })) {
      summary.set("converged", !stopped && record_.unconverged_stages == 0);
    }
    if (is_root()) {
      std::string text = concat("Last state: ", describe_state(thermo), "\n");
      if (rate > 0) text += concat("Speed: ", std::setprecision(3), rate, " atom-steps per second\n");
      print_result(text);
    }
    observer_.finish(!stopped, summary);
    if (!stopped) require_minimum();
  }

 private:
  static constexpr std::int64_t steps_between_statuses = 100, warm_up_steps = 5;

  [[nodiscard]] bool is_root() const { return context_.comm.rank() == 0; }

  /// Few enough for a signal to be seen soon. Elsewhere the host takes part in each step anyway.
  [[nodiscard]] std::int64_t steps_at_once() {
    if (!dynamics_.field().runs_ahead() || dynamics_.stage().method.minimizes) return 1;
    return std::clamp<std::int64_t>(10'000'000 / system_.facts.atoms, 1, steps_between_statuses);
  }

  /// The checkpoint's own stage may still get another length, and so may those after it.
  void require_same_past(const Place& place) const {
    const std::string why = concat("that stage is over, since the checkpoint is in ", course_.stage_at(place).name,
                                   "; restore its length and append a stage, or start a new run without --restart");
    for (const Stage& stage : std::span(course_.stages()).first(place.stage)) {
      for (const char* key : {"time.steps", "time.duration"})
        context_.config.reject_if_changed(stage.own_key(key), why);
    }
  }

  void plan_files(bool resumed) {
    observer_.plan(measurements_.files(), resumed);
    measurements_.plan(*probe_, observer_.files(), resumed);
  }

  void begin_job() {
    const std::int64_t step = dynamics_.place().step;
    pace_.first_step = step + std::clamp<std::int64_t>((last_step() - step) / 2, 0, warm_up_steps);
    observer_.open();
    measurements_.begin_stage();
    announce_stage();
  }

  void catch_up() {
    if (dynamics_.steps_owed() == 0) return;
    failure_ = dynamics_.catch_up();
    pace_.last_step = dynamics_.place().step;
    observer_.complete_frame();
    pace_.last_wall = wall_seconds();
  }

  void end_stage() {
    observer_.end_stage();
    measurements_.end_stage();
    if (!dynamics_.stage().method.minimizes) return;
    const Place& place = dynamics_.place();
    const std::int64_t steps = place.step - place.stage_first_step;
    if (!place.converged) ++record_.unconverged_stages;
    if (!is_root()) return;
    print_message(place.converged ? concat("The minimisation converged in ", steps, " steps\n")
                                  : concat("warning: the minimisation has not converged in ", steps, " steps\n"));
  }

  /// A run that ends in a minimisation of no given length is asked for the minimum itself.
  void require_minimum() const {
    const Stage& stage = dynamics_.stage();
    if (!stage.method.minimizes || dynamics_.place().converged || course_.whole().is_set()) return;
    if (context_.config.has(stage.own_key("time.steps"))) return;
    throw RunError("the last state is no minimum; allow more time.steps, a larger tolerance or precision=double");
  }

  void next_stage() {
    end_stage();
    failure_ = dynamics_.enter_next_stage();
    if (failure_) return;
    observer_.begin_stage();
    measurements_.begin_stage();
    announce_stage();
  }

  [[nodiscard]] std::string describe_state(Thermo thermo) const {
    std::string text;
    if (dynamics_.stage().ensemble == "static") {  // Its velocities only wait for a later stage.
      thermo.kinetic_energy = 0;
      thermo.motion = {};
    } else {
      text =
          concat(std::setprecision(6), thermo.time / 1000, " ps, ", std::setprecision(4), thermo.temperature, " K, ");
    }
    text += concat(std::setprecision(8), thermo.total_energy() / static_cast<double>(system_.facts.atoms), " eV/atom");
    return system_.has_volume() ? concat(text, ", ", std::setprecision(3), thermo.pressure(), " GPa") : text;
  }

  void announce_stage() {
    const Stage& stage = dynamics_.stage();
    status_ = describe_state(dynamics_.thermo());
    if (!is_root()) return;
    print_message(concat(stage.name.empty() ? "Run" : "Stage " + stage.name, ": ", stage.ensemble, " of ",
                         system_.facts.atoms, " atoms from ", status_, "\n"));
  }

  void note_status() {
    catch_up();
    if (!failure_) status_ = describe_state(dynamics_.thermo());
  }

  Context context_;
  Settings settings_;
  const Course& course_ = settings_.course;
  HostParticles particles_;  // This rank's share, until they go to the device.
  System system_;
  Measurements measurements_;
  SavedState saved_;
  RunRecord& record_ = saved_.record;
  Dynamics dynamics_;
  std::unique_ptr<Probe> probe_;
  Observer observer_;
  Dynamics::Failure failure_;
  Pace pace_;
  std::string status_;
};

/// The precision concerns the force field alone, which has it from the settings.
template <class Real>
using SimulationIn = Simulation;

}  // namespace
}  // namespace detail::md

Verb md_verb() {
  Verb verb = module_verb<detail::md::SimulationIn>(
      "md", "Run molecular dynamics with a NEP model; the case file may be a run.in");
  verb.translate_case = detail::md::md_case_as_toml;
  return verb;
}

}  // namespace millrace::potential
