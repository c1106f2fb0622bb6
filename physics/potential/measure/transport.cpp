#include <algorithm>

#include "core/base/messages.hpp"
#include "physics/potential/measure/measurement.hpp"

// Transport coefficients from currents of the whole system: thermal conductivity in two ways, and viscosity.

namespace millrace::potential::detail::md {
namespace {

/// Correlates some numbers of the whole system with their past.
class GreenKubo : public Measurement {
 public:
  GreenKubo(Scene& scene, const Statement& statement, std::size_t values, std::int64_t channels, std::int64_t series)
      : Measurement(scene, statement),
        lags_(lags_of(values)),
        channels_(channels),
        sums_(series, lags_),
        series_(series) {
    require_volume();
    read_interval(0);
    number_count = 1 + channels * lags_ + sums_.size();
  }

  void check(const Stage& stage, const Statement& statement) const override { check_lags(stage, statement, lags_); }

  void begin(bool /*afresh*/) override {
    sums_.bind(numbers.last(sums_.size()));
    set_temperature_ = scene_.set_temperature();
  }

 protected:
  [[nodiscard]] std::int64_t lags() const { return lags_; }
  [[nodiscard]] const LagSums& sums() const { return sums_; }
  [[nodiscard]] std::span<const double> series_in(std::span<const double> means, int series) const {
    return means.subspan(series * lags_, lags_);
  }
  /// Without a thermostat's, the mean over the samples.
  [[nodiscard]] double temperature() const {
    return set_temperature_.value_or(numbers[0] / static_cast<double>(sums_.samples()));
  }

  /// Takes a sample. `product(series, past)` multiplies it by an earlier one, of which `past(channel)` gives a number.
  template <class Product>
  void add(std::span<const double> now, const Product& product) {
    if (!set_temperature_) numbers[0] += scene_.probe->thermo(Probe::of_run).temperature;
    double* const ring = &numbers[1];
    const std::int64_t newest = sums_.samples() % lags_, reach = std::min(lags_, sums_.samples() + 1);
    for (std::int64_t k = 0; k < channels_; ++k) ring[k * lags_ + newest] = now[k];
    products_.resize(series_ * lags_);
    for (int series = 0; series < series_; ++series) {
      for (std::int64_t lag = 0; lag < reach; ++lag) {
        const std::int64_t slot = newest - lag + (lag > newest ? lags_ : 0);
        products_[series * lags_ + lag] = product(series, [&](int channel) { return ring[channel * lags_ + slot]; });
      }
    }
    sums_.add(products_);
  }

 private:
  std::int64_t lags_of(std::size_t values) {
    statement_.require_count(values, values);
    return read_lags(1);
  }

  std::int64_t lags_, channels_;
  LagSums sums_;
  std::int64_t series_;
  std::optional<double> set_temperature_;
  std::vector<double> products_;
};

constexpr std::array axis_of_part{0, 0, 1, 1, 2};

/// The conductivity's name, which tells the method only in a stage that has both.
std::string kappa_name(const Stage& stage, const std::string& method) {
  const bool has_both = stage.statement("compute_hac") != nullptr && stage.statement("compute_hnemd") != nullptr;
  return has_both ? "kappa_" + method : "kappa";
}

class HeatCorrelation final : public GreenKubo {
 public:
  HeatCorrelation(Scene& scene, const Statement& statement)
      : GreenKubo(scene, statement, 3, heat_parts, heat_parts),
        merged_(statement.whole(2, "the number of lags in a row", 1, static_cast<double>(lags()))) {
    needs.per_atom = true;
    files = {{"hac.out"}, {"hac_error.out"}};
  }

  void sample(std::int64_t /*step*/) override {
    const FlowSums flow = scene_.probe->flow_sums(-1).front();
    const Vector3 whole = flow.heat_current();
    add(flow.heat, [&](int part, const auto& past) { return past(part) * whole[axis_of_part[part]]; });
  }

  void end() override {
    const double volume = scene_.probe->cell().volume();
    if (sums().samples() == 0 || !scene_.is_root()) return;
    const double width = spacing() * conductivity_unit / (boltzmann * temperature() * temperature() * volume);
    const std::int64_t rows = lags() / merged_;
    // For x, y, z and their mean: the rows of the running integral, and then its plateau.
    const Estimate kappa = sums().estimate([&](std::span<const double> means) {
      std::array<std::vector<double>, 4> along;
      along.fill(std::vector<double>(lags()));
      for (int part = 0; part < heat_parts; ++part) {
        const std::vector<double> running = running_integral(series_in(means, part), width);
        for (std::int64_t lag = 0; lag < lags(); ++lag) {
          along.at(axis_of_part.at(part))[lag] += running[lag];
          along[3][lag] += running[lag] / 3;
        }
      }
      std::vector<double> values;
      for (const std::vector<double>& running : along) {
        for (std::int64_t row = 0; row < rows; ++row) values.push_back(merge(running, row));
        values.push_back(plateau_of(running));
      }
      return values;
    });
    write(width, kappa.errors);
    const std::array<std::string, 4> names{"kappa_x", "kappa_y", "kappa_z", kappa_name(scene_.stage(), "hac")};
    for (int k = 0; k < 4; ++k) {
      const std::int64_t place = k * (rows + 1) + rows;
      scene_.report(names.at(k), kappa.values[place], kappa.errors[place], "W/(m K)");
    }
  }

 private:
  [[nodiscard]] double merge(std::span<const double> values, std::int64_t row) const {
    double mean = 0;
    for (const double value : values.subspan(row * merged_, merged_)) mean += value / static_cast<double>(merged_);
    return mean;
  }

  void write(double width, const std::vector<double>& errors) const {
    const std::vector<double> means = sums().means();
    std::vector<std::vector<double>> running(heat_parts);
    for (int part = 0; part < heat_parts; ++part) running[part] = running_integral(series_in(means, part), width);
    std::string table, of_errors;
    const std::int64_t rows = lags() / merged_;
    for (std::int64_t i = 0; i < rows; ++i) {
      std::vector<double> row{(static_cast<double>(i) + 0.5) * static_cast<double>(merged_) * spacing() / 1000};
      std::vector<double> error_row = row;
      for (int part = 0; part < heat_parts; ++part) row.push_back(kinetic_unit * merge(series_in(means, part), i));
      for (const std::vector<double>& part : running) row.push_back(merge(part, i));
      for (int k = 0; k < 4; ++k) error_row.push_back(errors[k * (rows + 1) + i]);
      table += row_of(row, 16);
      of_errors += row_of(error_row);
    }
    scene_.append("hac.out", std::move(table));
    scene_.append("hac_error.out", std::move(of_errors));
  }

  std::int64_t merged_;
};

/// Its series are the six products of the stress, and then the sums of their factors, which let it take the mean away.
class StressCorrelation final : public GreenKubo {
 public:
  StressCorrelation(Scene& scene, const Statement& statement) : GreenKubo(scene, statement, 2, 6, 12) {
    files = {{"viscosity.out"}};
  }

  void sample(std::int64_t /*step*/) override {
    const Thermo thermo = scene_.probe->thermo(Probe::of_run);
    std::array<double, 6> now{};
    std::ranges::transform(thermo.motion, thermo.virial, now.begin(), std::plus{});
    add(now, [&](int k, const auto& past) { return k < 6 ? now[k] * past(k) : now[k - 6] + past(k - 6); });
  }

  void end() override {
    const double volume = scene_.probe->cell().volume();
    if (sums().samples() == 0 || !scene_.is_root()) return;
    constexpr double pascal_seconds = gigapascals * 1e-6;  // One eV fs/Å³.
    const double width = spacing() * pascal_seconds / (boltzmann * temperature() * volume);
    std::vector<std::vector<double>> columns;
    const std::vector<double> means = sums().means();
    for (const int component : {0, 1, 2, 3, 5, 4, 3, 5, 4}) columns.push_back(centred(means, component));
    for (int k = 0; k < 9; ++k) columns.push_back(running_integral(columns[k], width));
    std::string table;
    for (std::int64_t lag = 0; lag < lags(); ++lag) {
      std::vector<double> row{static_cast<double>(lag) * spacing() / 1000};
      for (const std::vector<double>& column : columns) row.push_back(column[lag]);
      table += row_of(row, 16);
    }
    scene_.append("viscosity.out", std::move(table));
    const Estimate shear = sums().estimate([&](std::span<const double> some) {
      double mean = 0;
      for (int k = 3; k < 6; ++k) mean += plateau_of(running_integral(centred(some, k), width)) / 3;
      return std::vector{mean};
    });
    scene_.report("shear_viscosity", shear.values[0], shear.errors[0], "Pa s");
  }

 private:
  [[nodiscard]] std::vector<double> centred(std::span<const double> means, int component) const {
    const std::span<const double> products = series_in(means, component), factors = series_in(means, 6 + component);
    const double mean = factors[0] / 2;
    std::vector<double> values(lags());
    for (std::int64_t lag = 0; lag < lags(); ++lag) values[lag] = products[lag] - mean * factors[lag] + mean * mean;
    return values;
  }
};

/// The device adds up the heat current of every step, and a row is the difference of two such sums.
class DrivenHeat final : public Measurement {
 public:
  DrivenHeat(Scene& scene, const Statement& statement) : Measurement(scene, statement) {
    statement.require_count(4, 4);
    require_volume();
    read_interval(0);
    for (int k = 0; k < 3; ++k) needs.drive.at(k) = statement.number(1 + k, "a driving force in 1/Å", -1, 1);
    strength_ = std::sqrt(internal::dot(needs.drive, needs.drive));
    if (strength_ == 0) statement.refuse("the driving force is zero");
    needs.per_atom = true;
    files = {{"kappa.out"}};
    number_count = heat_parts + 1 + rows_.size();
  }

  void check(const Stage& stage, const Statement& statement) const override {
    check_lags(stage, statement, 0);
    if (stage.method.thermostat == Thermostat::langevin) {
      statement.refuse("Langevin's friction would lower the conductivity; use a Nosé-Hoover chain");
    }
  }

  void begin(bool afresh) override {
    rows_.bind(numbers.last(rows_.size()));
    if (!afresh) return;
    std::ranges::copy(scene_.probe->reservoirs().heat, numbers.begin());
    numbers[heat_parts] = static_cast<double>(scene_.probe->place().step);
  }

  void sample(std::int64_t /*step*/) override {
    const Reservoirs now = scene_.probe->reservoirs();
    const Thermo thermo = scene_.probe->thermo(Probe::of_run);
    const auto step = static_cast<double>(thermo.step);
    const double steps = step - std::exchange(numbers[heat_parts], step);
    const double temperature = scene_.set_temperature().value_or(thermo.temperature);
    const double factor = conductivity_unit / (steps * temperature * thermo.cell.volume() * strength_);
    std::array<double, heat_parts> row{};
    double along = 0;
    for (int part = 0; part < heat_parts; ++part) {
      row.at(part) = factor * (now.heat[part] - std::exchange(numbers[part], now.heat[part]));
      along += row.at(part) * needs.drive.at(axis_of_part.at(part)) / strength_;
    }
    scene_.append("kappa.out", row_of(row, 16));
    rows_.add({&along, 1});
  }

  void end() override {
    if (rows_.samples() == 0) return;
    const Estimate kappa = rows_.estimate([](auto means) { return std::vector{means[0]}; });
    scene_.report(kappa_name(scene_.stage(), "hnemd"), kappa.values[0], kappa.errors[0], "W/(m K)");
  }

 private:
  double strength_ = 0;
  LagSums rows_{1, 1};
};

}  // namespace

std::unique_ptr<Measurement> make_transport(Scene& scene, const Statement& statement) {
  if (statement.keyword == "compute_hac") return std::make_unique<HeatCorrelation>(scene, statement);
  if (statement.keyword == "compute_viscosity") return std::make_unique<StressCorrelation>(scene, statement);
  if (statement.keyword == "compute_hnemd") return std::make_unique<DrivenHeat>(scene, statement);
  return nullptr;
}

}  // namespace millrace::potential::detail::md
