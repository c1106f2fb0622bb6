#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace millrace::potential::detail::md {

/// Numbers with their standard errors, which are NaN where the samples are too few to tell.
struct Estimate {
  std::vector<double> values, errors;
};

/// The means over all time origins of some series of products at each lag, with errors from up to 16 batches of
/// consecutive samples. When those are full they merge in pairs, so the length of the run need not be known.
class LagSums {
 public:
  /// From the means, as [series][lag].
  using Function = std::function<std::vector<double>(std::span<const double>)>;

  /// Without `has_errors` it has one batch, and a sixteenth of the size.
  LagSums(std::int64_t series, std::int64_t lags, bool has_errors = true)
      : series_(series), lags_(lags), batches_(has_errors ? most_batches : 1) {}

  [[nodiscard]] std::size_t size() const { return 1 + batches_ * series_ * lags_; }
  /// It keeps all its state in those size() numbers, which begin as zeros.
  void bind(std::span<double> numbers) { numbers_ = numbers; }

  [[nodiscard]] std::int64_t samples() const { return static_cast<std::int64_t>(numbers_[0]); }
  /// Takes the newest sample's products with itself and with those before, as [series][lag].
  void add(std::span<const double> products);

  /// NaN at the lags that the samples do not span.
  [[nodiscard]] std::vector<double> means() const { return means_of(0, -1); }
  /// By the jackknife. With `later_half`, the first half of the batches is left out as a transient.
  [[nodiscard]] Estimate estimate(const Function& function, bool later_half = false) const;

 private:
  static constexpr std::int64_t most_batches = 16;

  /// Of a batch, when there are so many samples.
  [[nodiscard]] std::int64_t length_at(std::int64_t samples) const;
  [[nodiscard]] std::span<double> batch(std::int64_t index) const {
    return numbers_.subspan(1 + index * series_ * lags_, series_ * lags_);
  }
  [[nodiscard]] std::vector<double> means_of(std::int64_t first_batch, std::int64_t left_out) const;

  std::int64_t series_, lags_, batches_;
  std::span<double> numbers_;
};

/// Its running integral by trapezoids of that width.
std::vector<double> running_integral(std::span<const double> values, double width);
/// Of the values in the second half that are not NaN, which is where a running integral should have settled.
double plateau_of(std::span<const double> values);

}  // namespace millrace::potential::detail::md
