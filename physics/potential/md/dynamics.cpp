#include "physics/potential/md/dynamics.hpp"

#include <algorithm>
#include <iomanip>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "physics/potential/md/step_plan.hpp"
#include "physics/potential/structures/elements.hpp"

namespace millrace::potential::detail::md {
namespace {

Memory stretch_only(const Memory& memory) {
  Memory kept;
  std::ranges::copy(memory.stretch, std::begin(kept.stretch));
  return kept;
}

/// Returns false if the cell would be turned inside out.
bool change_box(HostParticles& particles, const std::array<double, 6>& change, Memory& memory) {
  std::array<Vector3, 3> matrix{{{0, change[5], change[4]}, {change[5], 0, change[3]}, {change[4], change[3], 0}}};
  for (int k = 0; k < 3; ++k) {
    matrix[k][k] = 1 + change[k] / std::abs(particles.cell.vectors[k][k]);
    memory.stretch[k] *= matrix[k][k];
    if (!(matrix[k][k] > 0)) return false;
  }
  deform(particles, matrix);
  return true;
}

}  // namespace

void Dynamics::take_place(const Place& place) {
  place_ = place;
  roles_ = system_.roles_in(stage());
  method_ = system_.method_of(stage(), roles_);
  method_.first_step = place_.stage_first_step;
  method_.last_step = course_.end_of_ramp(place_);
}

ForceSettings Dynamics::force_settings() const {
  const LimitKeys& limits = settings_.limits;
  const bool has_zbl = system_.models.front().zbl.form != Zbl::Form::none;
  ForceSettings chosen{settings_.double_precision, limits.skin, limits.closest.value_or(has_zbl ? 0.1 : 0.5)};
  if (method_.passes_time()) chosen.fastest_allowed = limits.longest_move / method_.dt;
  const ForceNeeds& needs = needs_.at(place_.stage);
  chosen.per_atom = needs.per_atom || (settings_.output.wants(heat_file) && !method_.minimizes);
  chosen.averages = needs.averages;
  chosen.drive = needs.drive;
  chosen.dispersion = system_.dispersion ? &*system_.dispersion : nullptr;
  return chosen;
}

bool Dynamics::has_motion_before(std::int64_t stage) const {
  bool moving = system_.facts.has_velocities;
  for (const Stage& earlier : std::span(course_.stages()).first(stage)) {
    moving = moving || earlier.initial_temperature || (earlier.method.passes_time() && !earlier.is_empty());
    if (earlier.method.minimizes && !earlier.is_empty() && !settings_.start.keep_velocities) moving = false;
  }
  return moving;
}

void Dynamics::set_velocities(HostParticles& particles, std::optional<double> told, bool has_motion) {
  const Communicator& comm = context_.comm;
  const FixedAtoms fixed = roles_.fixed();
  const auto draw = [&](double temperature) {
    draw_velocities(comm, particles, temperature, method_, place_.step, fixed);
  };
  if (!told && place_.time() == 0 && !method_.minimizes) told = settings_.start.initial_temperature;
  if (!has_motion) particles.velocities.assign(particles.positions.size(), 0);
  if (told || (!has_motion && method_.passes_time())) draw(told.value_or(method_.first_temperature));
  stop_fixed_atoms(particles, fixed);
  if (method_.minimizes) parked_ = std::exchange(particles.velocities, {});
  if (!method_.passes_time()) return;

  bool had_langevin = false;
  for (const Stage& earlier : std::span(course_.stages()).first(place_.stage)) {
    if (earlier.method.passes_time() && !earlier.is_empty())
      had_langevin = earlier.method.thermostat == Thermostat::langevin;
  }
  const bool scales = method_.thermostat != Thermostat::none && method_.thermostat != Thermostat::langevin;
  if (scales || (had_langevin && method_.thermostat == Thermostat::none)) stop_drift(comm, particles, fixed);
  // Scaling atoms at rest would blow up the round-off of their forces.
  const bool at_rest = std::ranges::all_of(particles.velocities, [](double v) { return std::abs(v) < 1e-12; });
  if (scales && comm.all_reduce(at_rest ? 1 : 0, ReduceOp::min) != 0) {
    draw(std::max(method_.first_temperature, std::min(method_.last_temperature, 1.0)));
  }
}

Dynamics::Failure Dynamics::load(const HostParticles& particles, const Memory& memory, const Reservoirs& reservoirs) {
  earlier_rebuilds_ = rebuilds();
  integrator_.reset();
  field_.reset();  // First, so that there is never more than one in memory.
  field_ = std::make_unique<ForceField>(context_.stream, context_.comm, system_.models, system_.elements, particles,
                                        force_settings());
  integrator_ = std::make_unique<Integrator>(context_.stream, context_.comm, *field_, roles_);
  if (const std::optional<Fault> fault = field().evaluate()) return describe(*fault, place_.step);
  integrator_->start(method_, place_.step, memory, reservoirs);
  return std::nullopt;
}

Dynamics::Failure Dynamics::enter(HostParticles particles, std::int64_t first, Memory memory) {
  std::optional<double> told;
  for (const Stage& passed : std::span(course_.stages()).subspan(first, place_.stage + 1 - first)) {
    if (passed.initial_temperature) told = passed.initial_temperature;
    for (const std::array<double, 6>& change : passed.box_changes) {
      if (!change_box(particles, change, memory)) return describe_step(place_.step) + "change_box leaves no cell";
    }
  }
  if (settings_.start.keep_velocities && system_.facts.has_velocities) told.reset();
  set_velocities(particles, told, has_motion_before(first));
  return load(particles, memory, {});
}

Dynamics::Failure Dynamics::start(HostParticles particles) {
  take_place(course_.start());
  return enter(std::move(particles), 0, {});
}

Dynamics::Failure Dynamics::resume(HostParticles particles, const Place& place, const Memory& memory,
                                   const Reservoirs& reservoirs) {
  Place now = place;
  now.timeline = place.timeline.with_dt_from(place.step, course_.stage_at(place).method.dt);
  take_place(now);
  // With another ensemble than the checkpoint's, FIRE's velocities are no thermal motion, nor the other way round.
  const bool switches = method_.passes_time() != (place.timeline.dt > 0);
  if (switches) set_velocities(particles, {}, !method_.passes_time());
  stop_fixed_atoms(particles, roles_.fixed());
  // The cell's words may be those of another barostat.
  const bool anew = switches || (context_.start->changes_settings && !method_.minimizes);
  Failure failure = load(particles, anew ? stretch_only(memory) : memory, reservoirs);
  place_.converged = !failure && has_converged();
  return failure;
}

Dynamics::Failure Dynamics::enter_next_stage() {
  const std::int64_t first = place_.stage + 1;
  HostParticles particles = field().domain().gather();
  if (method_.minimizes) particles.velocities = std::exchange(parked_, {});
  const Memory kept = stretch_only(control().memory);
  take_place(course_.next_stage(place_));
  return enter(std::move(particles), first, kept);
}

Evaluation Dynamics::evaluate_aside(HostParticles particles, bool relaxed) const {
  constexpr int most_steps = 1000;
  ForceSettings chosen = force_settings();
  chosen.double_precision = true;
  chosen.drive = {};
  particles.velocities.clear();
  particles.reference_positions.clear();
  ForceField field(context_.stream, context_.comm, system_.models, system_.elements, particles, chosen);
  if (const std::optional<Fault> fault = field.evaluate()) throw RunError(describe(*fault, place_.step));
  Integrator integrator(context_.stream, context_.comm, field, roles_);
  integrator.start({.minimizes = true, .force_tolerance = 1e-5, .atoms = method_.atoms}, 0, {});
  Totals totals = integrator.totals();
  for (int step = 0; relaxed && totals.motion[Totals::unrelaxed] > 0 && step < most_steps; ++step) {
    const Advance advance = field.advance(1);
    if (advance.fault) throw RunError(describe(*advance.fault, place_.step));
    if (!advance.obstacle.empty()) throw RunError(describe_step(place_.step) + advance.obstacle);
    totals = integrator.totals();
  }
  return {totals.energy, std::to_array(totals.virial), field.domain().gather(field.forces().force, 3),
          totals.motion[Totals::unrelaxed] == 0};
}

void Dynamics::owe_step() {
  ++place_.step;
  ++steps_owed_;
}

Dynamics::Failure Dynamics::catch_up() {
  if (steps_owed_ == 0) return std::nullopt;
  const std::int64_t steps = std::exchange(steps_owed_, 0);
  const Advance advance = field().advance(steps);
  const std::int64_t next_step = place_.step - steps + advance.steps + 1;
  if (advance.fault) return describe(*advance.fault, next_step);
  if (!advance.obstacle.empty()) return describe_step(next_step) + advance.obstacle;
  place_.converged = has_converged();
  return std::nullopt;
}

bool Dynamics::has_converged() {
  if (!stage().method.minimizes || place_.step == place_.stage_first_step) return false;
  const Totals totals = integrator_->totals();
  std::array<double, 6> excess{};
  excess_pressure(method_, totals, field().domain().cell().volume(), excess.data());
  const auto is_small = [&](double pressure) { return std::abs(pressure) <= stage().method.pressure_tolerance; };
  const bool converged = totals.motion[Totals::unrelaxed] == 0 && std::ranges::all_of(excess, is_small);
  return context_.comm.all_reduce(converged ? 1 : 0, ReduceOp::min) == 1;
}

std::int64_t Dynamics::rebuilds() const { return earlier_rebuilds_ + (field_ ? field_->domain().rebuilds() : 0); }

Thermo Dynamics::thermo() {
  const Totals totals = integrator_->totals();
  Thermo thermo{.step = place_.step,
                .stage = place_.stage,
                .time = place_.time(),
                .potential_energy = totals.energy,
                .cell = field().domain().cell()};
  std::ranges::copy(totals.virial, thermo.virial.begin());
  if (stage().method.minimizes) return thermo;
  std::ranges::copy(totals.motion, thermo.motion.begin());
  thermo.kinetic_energy = (totals.motion[0] + totals.motion[1] + totals.motion[2]) / 2;
  thermo.temperature = 2 * thermo.kinetic_energy / (boltzmann * method_.freedoms);
  return thermo;
}

std::string Dynamics::describe_step(std::int64_t step) const {
  return concat("at step ", step, " (", place_.timeline.time_at(step), " fs",
                stage().name.empty() ? "" : ", stage " + stage().name, ") ");
}

std::string Dynamics::describe(const Fault& fault, std::int64_t step) const {
  const auto atom = [&](std::int64_t id) { return concat(id + 1, " (", element_symbol(system_.element_of(id)), ")"); };
  const auto angstroms = [](double length) { return concat(std::setprecision(3), length, " Å"); };
  std::string text = describe_step(step);
  const char* advice = "; try a shorter time.dt, a minimisation first, or a model with ZBL or more training data";
  if (step == 0) advice = "";
  if (fault.kind == Fault::Kind::collapse) {
    return concat(text, "atoms ", atom(fault.atom), " and ", atom(fault.neighbor), " have collapsed to a distance of ",
                  angstroms(fault.distance), ", below limits.closest = ", angstroms(force_settings().closest_allowed),
                  advice);
  }
  text += concat("atom ", atom(fault.atom));
  if (fault.kind == Fault::Kind::runaway) {
    text += concat(" flies off: it moves ", angstroms(fault.speed * stage().method.dt),
                   " in one step, more than limits.longest_move");
  } else if (fault.kind == Fault::Kind::too_far) {
    text += concat(" has flown beyond the largest coordinate, ", angstroms(internal::Domain::farthest));
    if (stage().method.straining != Straining::fixed) advice = "; the cell grows without bound at this pressure";
  } else {
    text += " has a position, velocity or force that is not finite";
  }
  if (fault.neighbor >= 0) {
    text += concat(". The nearest atom is ", atom(fault.neighbor), ", at a distance of ", angstroms(fault.distance));
  }
  return text + advice;
}

}  // namespace millrace::potential::detail::md
