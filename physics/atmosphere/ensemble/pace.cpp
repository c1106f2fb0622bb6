#include "physics/atmosphere/ensemble/pace.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace millrace::atmosphere::detail {

template <class Real>
Pace<Real>::Pace(const Config& config, ModelRun<Real>& run)
    : run_(run),
      division_(run.settings(), config.has(chosen_step_key) && config.duration(chosen_step_key) == run.settings().dt) {
  if (config.has(chosen_step_key))
    stored_ = zeros<double*>("millrace::atmosphere::step_division", std::tuple_size_v<StepDivision::Stored>);
}

template <class Real>
bool Pace<Real>::begin_step(std::optional<double> top_speed) {
  const bool is_news = top_speed && division_.suit(*top_speed);
  run_.set_part_length(division_.part_length());
  return is_news;
}

template <class Real>
void Pace<Real>::declare(CheckpointFields& checkpoint) const {
  if (stored_.size() > 0) checkpoint.add_replicated("step_division", stored_);
}

template <class Real>
void Pace<Real>::store(Stream& stream) {
  const StepDivision::Stored values = division_.stored(run_.settings().dt);
  for (std::size_t i = 0; i < stored_.size(); ++i)
    parallel_for("millrace::atmosphere::store_step_division", stream, 1, SetNumber{stored_.data() + i, values.at(i)});
}

template <class Real>
double Pace<Real>::resume(Stream& stream) {
  if (stored_.size() == 0) return 0;
  StepDivision::Stored values{};
  std::ranges::copy(to_host(stream, stored_), values.begin());
  if (!std::isfinite(values[0]) || values[0] <= 0) throw InputError("the checkpoint's step_division holds no step");
  division_.resume(values);
  run_.set_part_length(values[0], true);
  return values[0];
}

template class Pace<float>;
template class Pace<double>;

}  // namespace millrace::atmosphere::detail
