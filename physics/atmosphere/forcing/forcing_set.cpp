#include "physics/atmosphere/forcing/forcing_set.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/exec/region.hpp"
#include "core/text.hpp"
#include "physics/atmosphere/forcing/held_suarez.hpp"
#include "physics/atmosphere/input/file_fields.hpp"

namespace millrace::atmosphere::detail {

template <class Real>
struct SurfaceStage {
  ExplicitStage<Real> stage;
  const Real* base;
  Real* rates;
  Real* memory;
  Real* target;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    target[i] = stage.advance(base[i], rates[i], memory[i]);
    rates[i] = 0;
  }
};

namespace {

GridValues initial_values(const ForcingDeclarations::Surface& field, const HostSpectra& spectra) {
  if (!field.initial) return read_map(field.file, field.variable, spectra.sphere());
  GridValues values;
  spectra.sphere().layout().mesh.comm().fail_together([&] {
    values = spectra.tabulate(1, [&](const GridPoint& at, std::size_t /*index*/) {
      return field.initial(std::atan2(at.sin_latitude, at.cos_latitude), at.longitude);
    });
    if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
      throw InputError(concat("the initial values of the surface field ", field.info.name, " are not all finite"));
    }
  });
  return values;
}

template <class Real>
GridVariable<Real> copy_of(Stream& stream, const VariableInfo& info, bool layered, const DeviceView<Real***>& fields,
                           int first, int count, const std::function<void()>& prepare) {
  const std::size_t points = fields.extent(1) * fields.extent(2);
  GridVariable<Real> variable{info.name, info.units, info.long_name, info.standard_name, layered};
  variable.fill = [&stream, fields, first, count, points, prepare](Real* target) {
    if (prepare) prepare();
    stream.copy_bytes(target, fields.data() + first * points, count * points * sizeof(Real));
  };
  return variable;
}

}  // namespace

template <class Real>
ForcingSet<Real>::ForcingSet(Stream& stream, const Sphere& sphere, const Settings& settings, const Config& config,
                             ForcingDeclarations& declared, const ForcingKinds<Real>& kinds, ExplicitTerms<Real>& terms)
    : stream_(stream), layers_(settings.layers()), leapfrog_(settings.leapfrog), declared_(declared) {
  ForcingSetup setup(stream, config, settings, declared_);
  if (settings.has_drag()) add_held_suarez(setup, settings, terms);
  for (const auto make : kinds.tendencies) terms.add(make(setup));
  if (declared_.surface.empty() && declared_.diagnostics.empty()) return;

  const auto fields = static_cast<int>(declared_.surface.size());
  const auto rows = static_cast<int>(sphere.rows().size());
  const int longitudes = sphere.longitude_count();
  surface_ = TimeLevels<Real>("millrace::atmosphere::surface_fields", leapfrog_, fields, rows, longitudes);
  rates_ = zeros<Real***>("millrace::atmosphere::surface_rates", fields, rows, longitudes);
  diagnostics_ =
      zeros<Real***>("millrace::atmosphere::forcing_diagnostics", declared_.diagnostic_layers, rows, longitudes);
}

template <class Real>
std::vector<std::string> ForcingSet<Real>::surface_names() const {
  std::vector<std::string> names;
  names.reserve(declared_.surface.size());
  for (const ForcingDeclarations::Surface& field : declared_.surface) names.push_back(field.info.name);
  return names;
}

template <class Real>
void ForcingSet<Real>::initialize(const HostSpectra& spectra, const Settings& settings, const StartFile& file,
                                  const std::vector<std::string>& fresh) {
  GridValues values;
  for (const ForcingDeclarations::Surface& field : declared_.surface) {
    std::optional<GridValues> inherited;
    if (std::ranges::count(fresh, field.info.name) == 0)
      inherited = file.surface_field(spectra.sphere(), settings, field.info.name);
    const GridValues one = inherited ? *inherited : initial_values(field, spectra);
    values.insert(values.end(), one.begin(), one.end());
  }
  upload(stream_, surface_.now.data(), values);
}

template <class Real>
void ForcingSet<Real>::take_stage(const ExplicitStage<Real>& stage) {
  if (declared_.surface.empty()) return;
  const char* label = "millrace::atmosphere::surface_stage";
  const auto count = static_cast<std::int64_t>(rates_.size());
  const double operations = stage.memory == Memory::none || stage.memory == Memory::start ? 2 : 4;
  const Region region(label, stream_, Work::flops<Real>(operations * count, 4.0 * count * sizeof(Real)));
  parallel_for(label, stream_, count,
               SurfaceStage<Real>{stage, surface_[stage.base].data(), rates_.data(), surface_.memory.data(),
                                  surface_[stage.target].data()});
}

template <class Real>
void ForcingSet<Real>::declare(CheckpointFields& checkpoint) const {
  for (int i = 0; i < std::ssize(declared_.surface); ++i) {
    const std::string name = "surface_field_" + declared_.surface[i].info.name;
    checkpoint.add_grid(name, Kokkos::subview(surface_.now, i, Kokkos::ALL, Kokkos::ALL));
    if (leapfrog_)
      checkpoint.add_grid("earlier_" + name, Kokkos::subview(surface_.earlier, i, Kokkos::ALL, Kokkos::ALL));
  }
}

template <class Real>
std::vector<GridVariable<Real>> ForcingSet<Real>::variables(const std::function<void()>& diagnose) const {
  std::vector<GridVariable<Real>> all;
  all.reserve(declared_.surface.size() + declared_.diagnostics.size());
  for (int i = 0; i < std::ssize(declared_.surface); ++i) {
    all.push_back(copy_of<Real>(stream_, declared_.surface[i].info, false, surface_.now, i, 1, {}));
  }
  for (const ForcingDeclarations::Shown& shown : declared_.diagnostics) {
    all.push_back(copy_of<Real>(stream_, shown.info, shown.layered, diagnostics_, shown.first,
                                shown.layered ? layers_ : 1, diagnose));
  }
  return all;
}

template class ForcingSet<float>;
template class ForcingSet<double>;

}  // namespace millrace::atmosphere::detail
