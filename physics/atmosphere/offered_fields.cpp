#include "physics/atmosphere/detail/offered_fields.hpp"

namespace millrace::atmosphere::detail {

std::vector<Axis> CheckpointFields::grid_axes(const Sphere& sphere, bool layered) {
  std::vector<Axis> axes;
  if (layered) axes.push_back(Axis::whole("sigma"));
  axes.push_back(Axis::indexed("lat", sphere.rows()));
  axes.push_back(Axis::block("lon", sphere.first_longitude(), sphere.longitude_count()));
  return axes;
}

std::vector<Axis> CheckpointFields::spectral_axes(bool layered) const {
  std::vector<std::int64_t> indices;
  for (const Harmonic harmonic : sphere_.harmonics()) indices.push_back(sphere_.global_index(harmonic));
  std::vector<Axis> axes{Axis::indexed("harmonic", indices), Axis::whole("real_imaginary")};
  if (layered) axes.push_back(Axis::whole("sigma"));
  return axes;
}

}  // namespace millrace::atmosphere::detail
