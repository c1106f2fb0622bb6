#include "physics/potential/measure/lag_sums.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace millrace::potential::detail::md {
namespace {

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

}  // namespace

std::int64_t LagSums::length_at(std::int64_t samples) const {
  std::int64_t length = 1;
  while (length * batches_ < samples) length *= 2;
  return length;
}

void LagSums::add(std::span<const double> products) {
  const std::int64_t index = samples(), length = length_at(index + 1);
  for (std::int64_t b = 1; length != length_at(index) && b < batches_; ++b) {
    std::ranges::transform(batch(b / 2), batch(b), batch(b / 2).begin(), std::plus{});
    std::ranges::fill(batch(b), 0.0);
  }
  const std::span<double> sums = batch(index / length);
  const std::int64_t reach = std::min(lags_, index + 1);
  for (std::int64_t first = 0; first < series_ * lags_; first += lags_) {
    for (std::int64_t i = first; i < first + reach; ++i) sums[i] += products[i];
  }
  ++numbers_[0];
}

std::vector<double> LagSums::means_of(std::int64_t first_batch, std::int64_t left_out) const {
  const std::int64_t length = length_at(samples());
  std::vector<double> means(series_ * lags_), counts(lags_);
  for (std::int64_t b = first_batch; b < batches_; ++b) {
    if (b == left_out) continue;
    std::ranges::transform(means, batch(b), means.begin(), std::plus{});
    for (std::int64_t lag = 0; lag < lags_; ++lag) {
      counts[lag] += static_cast<double>(
          std::max<std::int64_t>(0, std::min(samples(), (b + 1) * length) - std::max(lag, b * length)));
    }
  }
  for (std::size_t i = 0; i < means.size(); ++i)
    means[i] = counts[i % lags_] > 0 ? means[i] / counts[i % lags_] : unknown;
  return means;
}

Estimate LagSums::estimate(const Function& function, bool later_half) const {
  const std::int64_t length = length_at(samples()), end = (samples() + length - 1) / length;
  const std::int64_t first = later_half ? end / 2 : 0;
  Estimate estimate{function(means_of(first, -1)), {}};
  // Batches much shorter than the correlation are not independent.
  const bool has_errors = end - first >= 4 && 2 * length >= lags_;
  estimate.errors.assign(estimate.values.size(), has_errors ? 0 : unknown);
  const auto count = static_cast<double>(end - first);
  for (std::int64_t b = first; has_errors && b < end; ++b) {
    const std::vector<double> without = function(means_of(first, b));
    for (std::size_t i = 0; i < without.size(); ++i) {
      estimate.errors[i] += (count - 1) / count * std::pow(without[i] - estimate.values[i], 2);
    }
  }
  for (double& error : estimate.errors) error = std::sqrt(error);
  return estimate;
}

std::vector<double> running_integral(std::span<const double> values, double width) {
  std::vector<double> integral(values.size());
  for (std::size_t i = 1; i < values.size(); ++i)
    integral[i] = integral[i - 1] + width * (values[i - 1] + values[i]) / 2;
  return integral;
}

double plateau_of(std::span<const double> values) {
  const auto known = std::ranges::find_if(values, [](double value) { return std::isnan(value); }) - values.begin();
  if (known < 2) return unknown;
  const std::span<const double> late = values.first(known).subspan(known / 2);
  return std::accumulate(late.begin(), late.end(), 0.0) / static_cast<double>(late.size());
}

}  // namespace millrace::potential::detail::md
