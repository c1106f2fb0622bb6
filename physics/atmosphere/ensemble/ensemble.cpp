#include "physics/atmosphere/ensemble/ensemble.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/messages.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "physics/atmosphere/input/file_fields.hpp"
#include "physics/atmosphere/settings/step_and_mesh.hpp"
#include "physics/atmosphere/start/initial_state.hpp"

namespace millrace::atmosphere::detail {
namespace {

Sphere make_sphere(const Context& context) {
  const Settings settings = read_settings(context.config);
  const MeshShape mesh = read_mesh(context.config);
  return {GaussianGrid(settings.truncation, settings.longitudes),
          ProcessMesh(context.comm, {mesh.horizontal, mesh.vertical})};
}

/// Adds the noise of a start from rest to the temperature or depth.
InitialSpectra perturbed(InitialSpectra start, const Sphere& sphere, Settings settings, double amplitude) {
  if (amplitude == 0) return start;
  settings.initial.noise = amplitude;
  const Spectrum noise = rest_with_noise(sphere, settings).scalar;
  for (std::size_t i = 0; i < noise.size(); ++i) start.scalar[i] += noise[i];
  return start;
}

}  // namespace

template <class Real>
Ensemble<Real>::Ensemble(const Context& context, State& state, const ForcingKinds<Real>& forcings)
    : stream_(context.stream), start_(context.start), sphere_(make_sphere(context)) {
  const std::vector<MemberPlan> plans = plan_members(context.config);
  const auto alike = [](const GridVariable<Real>& one, const GridVariable<Real>& other) {
    return one.name == other.name && one.layered == other.layered;
  };
  for (const MemberPlan& plan : plans) {
    members_.emplace_back(plan, sphere_, forcings, plans.size() == 1 ? &stream_ : nullptr, start_);
    if (std::ranges::equal(members_.back().fields.variables(), members_.front().fields.variables(), alike)) continue;
    throw InputError(concat("the forcings of member ", plan.number,
                            " declare other fields than those of member 0; all members must have the same"));
  }

  state.add_dimension({"sigma", members_.front().run.settings().layers()});
  state.add_dimension({"lat", sphere_.grid().latitudes()});
  state.add_dimension({"lon", sphere_.grid().longitudes()});
  state.add_dimension({"harmonic", sphere_.global_harmonics()});
  state.add_dimension({"real_imaginary", 2});

  for (const Member<Real>& member : members_) {
    CheckpointFields checkpoint(state, sphere_, member_prefix(member.plan.number));
    member.run.declare(checkpoint);
    member.pace.declare(checkpoint);
    if (member.climate) member.climate->declare(checkpoint);
  }
}

template <class Real>
Ensemble<Real>::~Ensemble() {
  try {
    for (Member<Real>& member : members_) member.stream.fence();
  } catch (const std::exception&) {  // The stream has failed, which is being reported already.
  }
}

template <class Real>
void Ensemble<Real>::initialize(Stream& stream) {
  const Region region("millrace::atmosphere::initial_state");
  const Communicator& comm = sphere_.layout().mesh.comm();
  std::vector<double> ground;
  if (const Settings& shared = members_.front().run.settings(); !shared.orography.file.empty())
    ground = read_orography(shared.orography, sphere_.grid(), shared.planet.gravity, comm);
  InitialSpectra start;
  for (Member<Real>& member : members_) {
    const Settings& settings = member.run.settings();
    const bool first = &member == &members_.front();
    const StartFile file(member.plan.config, member.plan.number, first, comm);
    // Only a start from rest depends on the seed.
    if (first || settings.initial.state == InitialState::rest || file.pairs_members())
      start = initial_state(member.stream, sphere_, settings, file, ground);
    member.run.initialize(perturbed(start, sphere_, settings, member.plan.perturbation), file);
  }
  check(stream, {0, 0, members_.front().run.settings().dt});
}

template <class Real>
void Ensemble<Real>::resume(Stream& /*stream*/) {
  fork();
  for (Member<Real>& member : members_) {
    member.run.resume(start_->clock);
    const double before = member.pace.resume(member.stream), now = start_->clock.dt / member.pace.parts();
    if (before > 0 && now > 1.001 * before && sphere_.layout().mesh.comm().rank() == 0) {
      notice(concat("the run's last steps took ", before, " s, and time.dt=", now,
                    " will not be divided in strong winds; give a shorter one if it blows up"));
    }
    if (member.climate) member.climate->resume(start_->clock);
  }
  join();
}

template <class Real>
void Ensemble<Real>::step(Stream& stream, const Clock& clock) {
  // A blow-up is reported against the last sound state, which a restart does not have yet.
  if (!members_.front().watch.has_judged()) check(stream, clock);
  if (!stepping_) fork();
  stepping_ = true;
  for (Member<Real>& member : members_) choose_parts(member, clock);
  const Clock after{clock.step + 1, clock.time + clock.dt, clock.dt};
  bool divided = false;
  for (Member<Real>& member : members_) {
    const int parts = member.pace.parts();
    for (int part = 0; part < parts; ++part) {
      member.run.step(clock, part, parts);
      if (member.climate) member.climate->add_part(after, 1.0 / parts);
    }
    member.fields.invalidate();
    divided = divided || parts > 1;
  }
  if (divided) ++divided_steps_;
  for (Member<Real>& member : members_) {
    if (member.climate) member.climate->sample_if_due(after);
  }
  join();
}

/// The members' intervals are the same or 1.
template <class Real>
std::int64_t Ensemble<Real>::steps_between_checks() const {
  std::int64_t steps = members_.front().watch.steps_between_checks();
  for (const Member<Real>& member : members_) steps = std::min(steps, member.watch.steps_between_checks());
  return steps;
}

/// Only the regular checks count, since those before records and checkpoints must not change the results. Each member
/// goes by its own wind, so that it is the same when run alone.
template <class Real>
void Ensemble<Real>::choose_parts(Member<Real>& member, const Clock& clock) {
  const bool looks = clock.step % member.watch.steps_between_checks() == 0 || member.run.has_been_changed();
  const double wind = member.watch.top_speed();
  if (member.pace.begin_step(looks ? std::optional(wind) : std::nullopt) && sphere_.layout().mesh.comm().rank() == 0) {
    notice(concat(members_.size() > 1 ? concat("member ", member.plan.number, ": ") : "", "at step ", clock.step,
                  " (day ", clock.time / seconds_per_day, ") the wind has reached ", std::lround(wind),
                  " m/s; while it may come near the limit of stability, each step of ", clock.dt, " s is shortened to ",
                  member.pace.parts(), " of ", member.run.settings().dt, " s"));
  }
}

template <class Real>
void Ensemble<Real>::prepare_checkpoint(Stream& stream) {
  for (Member<Real>& member : members_) member.pace.store(stream);
}

template <class Real>
void Ensemble<Real>::check(Stream& /*stream*/, const Clock& clock) {
  stepping_ = false;
  for (Member<Real>& member : members_) member.diagnostics.start_extremes(member.run.state());
  double top_speed = -1;
  for (std::size_t index = 0; index < members_.size(); ++index) {
    Member<Real>& member = members_[index];
    const Extremes extremes = member.diagnostics.extremes();
    try {
      member.watch.judge(extremes, clock);
      member.run.check(clock);
    } catch (const RunError& error) {
      if (members_.size() == 1) throw;
      throw RunError(concat("member ", member.plan.number, ": ", error.what()));
    }
    if (extremes.top_speed > top_speed) windiest_ = index;
    top_speed = std::max(top_speed, extremes.top_speed);
  }
}

template <class Real>
void Ensemble<Real>::finish(Stream& /*stream*/, bool /*stopped*/, Summary& summary) {
  summary.set("divided_steps", divided_steps_);
  const auto members = static_cast<double>(members_.size());
  if (members > 1) summary.set("ensemble_years_per_day", members * summary.real("simulated_years_per_day"));
}

template <class Real>
void Ensemble<Real>::fork() {
  stepping_ = false;
  if (members_.size() == 1) return;
  stream_.record(forked_);
  for (Member<Real>& member : members_) member.stream.wait(forked_);
}

template <class Real>
void Ensemble<Real>::join() {
  if (members_.size() == 1) return;
  for (Member<Real>& member : members_) {
    member.stream.record(member.enqueued);
    stream_.wait(member.enqueued);
  }
}

template class Ensemble<float>;
template class Ensemble<double>;

}  // namespace millrace::atmosphere::detail
