#include "physics/atmosphere/model/model_run.hpp"

#include <algorithm>
#include <iterator>

#include "core/error.hpp"
#include "core/results/output_file.hpp"
#include "core/text.hpp"

namespace millrace::atmosphere::detail {
namespace {

/// The names are part of the checkpoint format.
template <class Real>
void declare_state(CheckpointFields& checkpoint, const std::string& prefix, const SpectralFields<Real>& state,
                   const Settings& settings) {
  const StateOrder order(settings.layers());
  const int layers = settings.shallow_water ? 0 : order.layers;
  const auto add = [&](const char* name, int first, int count) {
    checkpoint.add_spectral(prefix + name, state, first, count);
  };
  add("spectral_vorticity", order.vorticity, layers);
  add("spectral_divergence", order.divergence, layers);
  if (settings.shallow_water) return add("spectral_geopotential_departure", order.scalar, 0);
  add("spectral_temperature_departure", order.scalar, layers);
  add("spectral_log_surface_pressure", order.log_pressure, 0);
}

template <class Real>
Settings settings_of(const Config& config, const ForcingKinds<Real>& forcings) {
  Settings settings = read_settings(config);
  settings.users_forcings = !forcings.tendencies.empty();
  if (settings.shallow_water && (settings.users_forcings || !forcings.schemes.empty()))
    config.reject("equations", "this program's forcings need equations=primitive");
  return settings;
}

std::vector<std::string> tracer_names(const Settings& settings, Transport transport) {
  std::vector<std::string> names;
  for (const TracerSettings& tracer : settings.tracers) {
    if (tracer.transport == transport) names.push_back(tracer.name);
  }
  return names;
}

}  // namespace

template <class Real>
ModelRun<Real>::ModelRun(Stream& stream, const Config& config, const Sphere& sphere, const ForcingKinds<Real>& forcings,
                         const internal::JobStart* job)
    : stream_(stream),
      config_(config),
      settings_(settings_of(config, forcings)),
      space_(stream, sphere, settings_, transform_method(config)),
      terms_(stream, space_, settings_),
      dynamics_("millrace::atmosphere::state", settings_.leapfrog, space_.harmonics(), 2, space_.order.padded_count),
      inputs_(stream, sphere, settings_, config, job),
      tracers_(stream, space_, settings_, terms_, inputs_),
      declared_{.open_input = [this](const InputRequest& request) { return inputs_.open(request); }},
      physics_(make_physics(forcings)),
      forcings_(stream, sphere, settings_, config, declared_, forcings, terms_),
      scheme_(std::in_place, stream, space_, settings_),
      tracer_check_(stream, sphere.layout().mesh.comm(), tracers_.spectra().now, settings_.layers(),
                    tracer_names(settings_, Transport::spectral)),
      monotone_check_(stream, sphere.layout().mesh.comm(), tracers_.monotone(),
                      settings_.layers() * std::ssize(sphere.rows()) * sphere.longitude_count(),
                      tracer_names(settings_, Transport::monotone)),
      surface_check_(stream, sphere.layout().mesh.comm(), forcings_.surface().now,
                     std::ssize(sphere.rows()) * sphere.longitude_count(), forcings_.surface_names()),
      time_(zeros<double*>("millrace::atmosphere::time", 1)) {
  tracers_.add_advection();
  if (Fixers<Real>::needed(settings_)) fixers_.emplace(stream, space_, settings_, terms_.context(), tracers_.grid());
  if (settings_.monotone_tracers() > 0)
    transport_.emplace(stream, space_, settings_, terms_.context(), tracers_.monotone());
}

template <class Real>
std::unique_ptr<StepPhysics<Real>> ModelRun<Real>::make_physics(const ForcingKinds<Real>& forcings) {
  if (!StepPhysics<Real>::needed(settings_, forcings)) return nullptr;
  return std::make_unique<StepPhysics<Real>>(stream_, space_, settings_, config_, declared_, forcings, terms_);
}

template <class Real>
double ModelRun<Real>::memory_needed(const Config& config, const internal::SphereSize& size) {
  const Settings settings = read_settings(config);
  const double layers = settings.layers();
  const auto tracers = static_cast<double>(settings.spectral_tracers());
  const int gridded = settings.non_negative_tracers() * settings.layers();
  const auto emitting =
      static_cast<double>(std::ranges::count_if(settings.tracers, &TracerSettings::has_point_sources));
  const double transforms = size.tables() + size.pseudo_spectral(GridInputs::for_tendencies(settings).count,
                                                                 GridTerms(settings).count, transform_method(config));
  const double states = 5 * 2 * size.harmonics() * ((3 + tracers) * layers + 1);  // The last is the driver's copy.
  const double solvers = 4 * (settings.truncation + 2.0) * layers * (layers + 8);
  double extras = (5 * gridded + emitting * layers) * size.grid_points();
  if (tracers > 0) extras += size.pseudo_spectral(settings.layers(), 0, transform_method(config));
  if (Fixers<Real>::needed(settings)) {
    extras += size.pseudo_spectral(GridInputs::for_fixers(settings).count + gridded, 0, transform_method(config));
  }
  const double once_a_step = size.pseudo_spectral(3 * settings.layers() + 4, 0, transform_method(config));
  if (const int monotone = settings.monotone_tracers(); monotone > 0)
    extras += once_a_step + (3 + 4 * monotone) * layers * size.grid_points();
  if (StepPhysics<Real>::needed(settings, {}))
    extras += once_a_step + (3 + (on_gpu ? layer_value_count : 0)) * layers * size.grid_points();
  return sizeof(Real) * (transforms + states + solvers + extras);
}

template <class Real>
void ModelRun<Real>::declare(CheckpointFields& checkpoint) const {
  declare_state(checkpoint, "", dynamics_.now, settings_);
  if (settings_.leapfrog) declare_state(checkpoint, "earlier_", dynamics_.earlier, settings_);
  checkpoint.add_spectral("spectral_surface_geopotential", space_.surface_geopotential, 0, 0);
  tracers_.declare(checkpoint);
  forcings_.declare(checkpoint);
  if (physics_) physics_->declare(checkpoint);
  if (transport_) transport_->declare(checkpoint);
  if (!fixers_) return;
  checkpoint.optional().add_replicated("fixer_targets" + fixers_->kept(), fixers_->targets());
  checkpoint.optional().add_replicated("fixer_additions", fixers_->additions());
}

template <class Real>
std::vector<GridVariable<Real>> ModelRun<Real>::variables() {
  std::vector<GridVariable<Real>> all = tracers_.variables();
  for (auto& variable : forcings_.variables([this] { diagnose(); })) all.push_back(std::move(variable));
  if (physics_) std::ranges::move(physics_->variables(), std::back_inserter(all));
  return all;
}

template <class Real>
std::vector<GlobalNumber> ModelRun<Real>::numbers() const {
  std::vector<GlobalNumber> all;
  if (physics_) all = physics_->numbers();
  if (transport_) std::ranges::move(transport_->numbers(), std::back_inserter(all));
  if (fixers_) std::ranges::move(fixers_->numbers(), std::back_inserter(all));
  return all;
}

template <class Real>
Attributes ModelRun<Real>::attributes() const {
  Attributes attributes{{"forcing", config_.text("forcing.kind")}};
  for (const std::string& key : keys_of_forcing(settings_.forcing.kind)) {
    attributes.push_back({"hs_" + key.substr(key.find('.') + 1), config_.real(key)});
  }
  if (settings_.has_physics()) std::ranges::move(physics_attributes(config_), std::back_inserter(attributes));
  return attributes;
}

template <class Real>
void ModelRun<Real>::initialize(const InitialSpectra& start, const StartFile& file) {
  const std::vector<std::string> surface_fields = forcings_.surface_names();
  if (surface_fields.empty() && config_.has("initial.fresh_fields"))
    config_.reject("initial.fresh_fields", "this program's forcings have no surface fields");
  const auto fresh = internal::chosen_variables(config_, "initial.fresh_fields", surface_fields);

  std::vector<double> packed(state().size());
  pack_spectrum(start.vorticity, space_.harmonics(), space_.order.vorticity, packed);
  pack_spectrum(start.divergence, space_.harmonics(), space_.order.divergence, packed);
  pack_spectrum(start.scalar, space_.harmonics(), space_.order.scalar, packed);
  pack_spectrum(start.log_pressure, space_.harmonics(), space_.order.log_pressure, packed);
  upload(stream_, state().data(), packed);
  std::vector<double> ground(space_.surface_geopotential.size());
  pack_spectrum(start.surface_geopotential, space_.harmonics(), 0, ground);
  upload(stream_, space_.surface_geopotential.data(), ground);

  if (!settings_.tracers.empty() || !surface_fields.empty()) {
    HostSpectra host(stream_, space_.tables.sphere, settings_.planet.radius);
    tracers_.initialize(host, surface_pressure_of(host, start), file);
    forcings_.initialize(host, settings_, file, fresh);
  }
  arrive_at(0);
  adopt_changes();
}

template <class Real>
void ModelRun<Real>::resume(const Clock& clock) {
  arrive_at(clock.time);
  if (fixers_ && !fixers_->has_targets()) adopt_changes();
}

template <class Real>
void ModelRun<Real>::adopt_changes() {
  diagnosed_ = false;
  changed_ = true;
  if (fixers_) fixers_->apply(dynamics_.now, tracers_.spectra().now, Settlement::adopt);
  if (transport_) transport_->adopt(dynamics_.now);
}

template <class Real>
void ModelRun<Real>::arrive_at(double time) {
  host_time_ = time;
  inputs_.advance(time);
  if (physics_) physics_->tell_time(time, forcings_);
}

template <class Real>
void ModelRun<Real>::tell_time(double time) {
  if (!settings_.users_forcings && settings_.tracers.empty()) return;
  parallel_for("millrace::atmosphere::set_time", stream_, 1, SetNumber{time_.data(), time});
}

template <class Real>
void ModelRun<Real>::set_part_length(double seconds, bool already_spaced) {
  if (seconds == settings_.dt) return;
  stream_.fence();
  settings_.dt = seconds;
  starts_afresh_ = !already_spaced;
  graph_.reset();
  scheme_.emplace(stream_, space_, settings_);
  tracers_.follow_step();
  if (transport_) transport_->follow_step();
}

template <class Real>
void ModelRun<Real>::step(const Clock& clock, int part, int parts) {
  diagnosed_ = changed_ = false;
  inputs_.require_until(clock.time + clock.dt);
  if (clock.time != host_time_) arrive_at(clock.time);  // They may differ by round-off, which a restart would not have.
  const double time = clock.time + part * settings_.dt;
  if (part > 0 && physics_) physics_->tell_time(time, forcings_);
  tell_time(time);
  if (!settings_.leapfrog) {
    graph_.run(stream_, [this] { sil3_step(); });
  } else if (std::exchange(starts_afresh_, false) || (clock.step == 0 && part == 0)) {
    for (const TimeLevels<Real>* fields : prognostic_fields()) {
      if (fields->now.size() > 0) deep_copy(stream_, fields->earlier, fields->now);
    }
    sil3_step();
  } else {
    graph_.run(stream_, [this] { leapfrog_step(); });
  }
  if (part + 1 == parts) arrive_at(clock.time + clock.dt);
}

template <class Real>
void ModelRun<Real>::diagnose() {
  if (std::exchange(diagnosed_, true)) return;
  tell_time(host_time_);
  evaluate(Level::now, {.time = time_.data(), .diagnostics = forcings_.diagnostics()});
}

template <class Real>
void ModelRun<Real>::begin_step(Level level, double interval) {
  if (transport_) transport_->begin(dynamics_.now);
  if (!physics_) return;
  Evaluation<Real> sinks;
  if (fixers_) fixers_->ask_for_inputs(sinks);
  if (transport_) transport_->offer(sinks);
  physics_->run(dynamics_[level], tracers_.spectra()[level], interval, sinks, forcings_);
}

template <class Real>
void ModelRun<Real>::end_step() {
  if (transport_) transport_->finish(dynamics_.now);
}

template <class Real>
void ModelRun<Real>::sil3_step() {
  begin_step(Level::now, settings_.dt);
  for (int stage = 0; stage < 3; ++stage) take_stage(scheme_->stages()[stage]);
  if (fixers_) fixers_->apply(dynamics_.now, tracers_.spectra().now, Settlement::single_step);
  end_step();
}

template <class Real>
void ModelRun<Real>::leapfrog_step() {
  begin_step(Level::earlier, 2 * settings_.dt);  // Friction that a leap takes from its middle is unstable.
  take_stage(scheme_->stages()[3]);
  if (fixers_) fixers_->apply(dynamics_.staged, tracers_.spectra().staged, Settlement::leapfrog);
  for (const TimeLevels<Real>* fields : prognostic_fields()) {
    if (fields->now.size() > 0) scheme_->shift_levels(*fields);
  }
  end_step();
}

template <class Real>
void ModelRun<Real>::take_stage(const typename TimeScheme<Real>::Stage& stage) {
  const StageWeights<Real>& weights = stage.weights;
  Evaluation<Real> evaluation{.time = time_.data(),
                              .time_offset = weights.time_offset,
                              .surface_rates = forcings_.surface_rates(),
                              .input_weight = weights.share,
                              .monotone_step = weights.evaluated == Level::now ? static_cast<Real>(settings_.dt) : 0};
  if (fixers_) fixers_->ask_for_inputs(evaluation);
  evaluate(weights.evaluated, evaluation);
  scheme_->solve(stage, terms_.order(), terms_.spectra(), dynamics_);
  tracers_.take_stage(weights, scheme_->filter());
  forcings_.take_stage(weights);
}

template <class Real>
void ModelRun<Real>::evaluate(Level level, Evaluation<Real> evaluation) {
  evaluation.surface = forcings_.surface()[level].data();
  if (transport_) transport_->offer(evaluation);
  tracers_.fill_stack(level);
  terms_.evaluate(dynamics_[level], evaluation);
}

template <class Real>
void ModelRun<Real>::check(const Clock& clock) {
  const std::string* tracer = tracer_check_.first_fault();
  if (tracer == nullptr) tracer = monotone_check_.first_fault();
  const std::string* name = tracer != nullptr ? tracer : surface_check_.first_fault();
  if (name == nullptr) return;
  const std::string fault = (tracer != nullptr ? "the tracer " : "the surface field ") + *name;
  if (clock.step == 0) throw InputError(concat(fault, " does not start finite in this precision"));
  throw RunError(concat("the run blew up by step ", clock.step, " (day ", clock.time / seconds_per_day, "): ", fault,
                        " is no longer finite. Try a shorter time step, or slower sources and sinks"));
}

template class ModelRun<float>;
template class ModelRun<double>;

}  // namespace millrace::atmosphere::detail
