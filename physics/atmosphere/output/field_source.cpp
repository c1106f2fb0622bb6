#include "physics/atmosphere/output/field_source.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/error.hpp"
#include "core/text.hpp"
#include "physics/atmosphere/output/output_keys.hpp"

namespace millrace::atmosphere::detail {

template <class Real>
FieldSource<Real>::FieldSource(Stream& stream, ModelRun<Real>& run, Diagnostics<Real>& diagnostics)
    : stream_(stream),
      run_(run),
      diagnostics_(diagnostics),
      points_(std::ssize(run.space().tables.sphere.rows()) * run.space().tables.sphere.longitude_count()) {
  add_dynamics();
  for (GridVariable<Real>& variable : run.variables()) {
    if (is_reserved_name(variable.name) ||
        std::ranges::count(variables_, variable.name, &GridVariable<Real>::name) != 0) {
      throw InputError(concat("a tracer or a forcing's field is named \"", variable.name,
                              "\", which output files have already; give it another name"));
    }
    variable.layered = variable.layered && !run.settings().shallow_water;
    add(std::move(variable), Origin::offered);
  }
}

template <class Real>
void FieldSource<Real>::add(GridVariable<Real> variable, Origin origin, int first) {
  variables_.push_back(std::move(variable));
  places_.push_back({origin, first});
}

template <class Real>
void FieldSource<Real>::add_dynamics() {
  const GridInputs& order = diagnostics_.order();
  const bool layered = !run_.settings().shallow_water;
  add({"u", "m s-1", "eastward wind", "eastward_wind", layered}, Origin::basic, order.u);
  add({"v", "m s-1", "northward wind", "northward_wind", layered}, Origin::basic, order.v);
  if (layered) {
    add({"temperature", "K", "temperature", "air_temperature"}, Origin::basic, order.scalar);
    add({"surface_pressure", "Pa", "surface pressure", "surface_air_pressure", false}, Origin::basic,
        order.log_pressure);
  } else {
    add({"depth", "m", "depth of the fluid", "", false}, Origin::basic, order.scalar);
  }
  add({"surface_geopotential", "m2 s-2", "surface geopotential", "surface_geopotential", false}, Origin::basic,
      order.surface_geopotential);
  add({"vorticity", "s-1", "relative vorticity", "atmosphere_upward_relative_vorticity", layered, false}, Origin::flow,
      0);
  add({"divergence", "s-1", "divergence", "divergence_of_wind", layered, false}, Origin::flow, order.layers);
  if (!layered) return;
  add({"omega", "Pa s-1", "vertical velocity, in pressure", "lagrangian_tendency_of_air_pressure", true, false},
      Origin::flow, 2 * order.layers);
  add({"geopotential_height", "m", "geopotential height", "geopotential_height", true, false}, Origin::height);
}

template <class Real>
std::vector<std::string> FieldSource<Real>::names() const {
  std::vector<std::string> names(variables_.size());
  std::ranges::transform(variables_, names.begin(), &GridVariable<Real>::name);
  return names;
}

template <class Real>
int FieldSource<Real>::require(const std::string& name) {
  const auto found = std::ranges::find(variables_, name, &GridVariable<Real>::name);
  if (found == variables_.end()) throw std::logic_error("there is no field " + name);
  const auto field = static_cast<int>(found - variables_.begin());
  Place& place = places_[field];
  if (std::exchange(place.required, true)) return field;

  const char* label = "millrace::atmosphere::output_fields";
  const bool needs_basic = place.origin == Origin::basic || place.origin == Origin::height;
  if (needs_basic && !std::exchange(has_basic_, true))
    basic_ = zeros<Real*>(label, diagnostics_.order().count * points_);
  if (place.origin == Origin::flow && !flow_fields_) {
    flow_fields_ = std::make_unique<FlowFields<Real>>(stream_, run_.space(), run_.settings());
    flow_ = zeros<Real*>(label, flow_fields_->count() * points_);
  }
  if (place.origin == Origin::height) height_ = std::make_unique<GeopotentialHeight<Real>>(stream_, run_.settings());
  if (place.origin == Origin::basic || place.origin == Origin::flow) {
    place.values = Kokkos::subview(place.origin == Origin::basic ? basic_ : flow_,
                                   std::pair(place.first * points_, (place.first + layers(field)) * points_));
  } else {
    place.values = zeros<Real*>(label, layers(field) * points_);
  }
  return field;
}

template <class Real>
void FieldSource<Real>::refresh_basic() {
  if (!std::exchange(basic_fresh_, true)) diagnostics_.fill_fields(run_.state(), basic_.data());
}

template <class Real>
const Real* FieldSource<Real>::refresh(int field) {
  Place& place = places_[field];
  if (std::exchange(place.fresh, true)) return place.values.data();
  const GridInputs& order = diagnostics_.order();
  switch (place.origin) {
    case Origin::basic:
      refresh_basic();
      break;
    case Origin::flow:
      if (!std::exchange(flow_fresh_, true)) flow_fields_->fill(run_.state(), flow_.data());
      break;
    case Origin::height:
      refresh_basic();
      height_->fill(basic_.data() + order.scalar * points_, basic_.data() + order.surface_geopotential * points_,
                    points_, place.values.data());
      break;
    case Origin::offered:
      variables_[field].fill(place.values.data());
      break;
  }
  return place.values.data();
}

template <class Real>
void FieldSource<Real>::invalidate() {
  basic_fresh_ = flow_fresh_ = false;
  for (Place& place : places_) place.fresh = false;
}

template class FieldSource<float>;
template class FieldSource<double>;

}  // namespace millrace::atmosphere::detail
