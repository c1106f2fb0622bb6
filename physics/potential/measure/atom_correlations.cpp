#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <numeric>

#include "core/base/words.hpp"
#include "physics/potential/md/saved_state.hpp"
#include "physics/potential/measure/measurement.hpp"

// What comes of each atom's correlation with its own past: spectra and diffusion. Times are in ps and angular
// frequencies in 1/ps, as in GPUMD's files.

namespace millrace::potential::detail::md {
namespace {

/// The sum over lags of the values times a Hann window and cos(omega t), at `points` frequencies up to the highest.
/// The first lag counts half, and those without samples not at all.
std::vector<double> cosine_transform(std::span<const double> values, double spacing, double highest,
                                     std::int64_t points) {
  std::vector<double> spectrum(points);
  for (std::size_t lag = 0; lag < values.size() && !std::isnan(values[lag]); ++lag) {
    const double time = static_cast<double>(lag) * spacing;
    const double window =
        (1 + std::cos(std::numbers::pi * static_cast<double>(lag) / static_cast<double>(values.size()))) / 2;
    const double weighted = (lag == 0 ? 0.5 : 1) * window * values[lag] * spacing;
    for (std::int64_t k = 0; k < points; ++k) {
      spectrum[k] += weighted * std::cos(highest * static_cast<double>(k + 1) / static_cast<double>(points) * time);
    }
  }
  return spectrum;
}

class AtomCorrelation : public Measurement {
 public:
  AtomCorrelation(Scene& scene, const Statement& statement, Signal::Kind kind)
      : Measurement(scene, statement), signal_{kind, static_cast<int>(read_lags(1))} {
    read_interval(0);
  }

  void check(const Stage& stage, const Statement& statement) const override {
    check_lags(stage, statement, signal_.lags);
    const double resolved = 1000 * std::numbers::pi / (static_cast<double>(interval) * stage.method.dt);
    if (highest_ > resolved) {
      statement.refuse(fmt::format("such samples resolve angular frequencies only up to {:.4g} THz", resolved));
    }
  }

  void declare(State& state, const std::string& name) override {
    history_ = declare_rows(state, field_name("history", name), signal_.channels() * signal_.slots(), history_memory_);
    if (signal_.anchors() > 0)
      anchors_ = declare_rows(state, field_name("anchors", name), signal_.anchors(), anchor_memory_);
  }

  void begin(bool afresh) override {
    sums_.bind(numbers.last(sums_.size()));
    correlator_ = scene_.probe->correlator(signal_);
    if (!afresh) correlator_->load(history_, anchors_);
  }

  void sample(std::int64_t /*step*/) override {
    Cell before = scene_.probe->cell();
    for (int k = 0; k < 9; ++k) {
      double& component = before.vectors.at(k / 3).at(k % 3);
      const double last = std::exchange(numbers[k], component);
      if (sums_.samples() > 0) component = last;
    }
    sums_.add(correlator_->add(sums_.samples(), before));
  }

  void save() override {
    if (correlator_) return correlator_->save(history_, anchors_);
    std::ranges::fill(history_, 0.0F);
    std::ranges::fill(anchors_, 0.0);
  }

  void end() override {
    correlator_.reset();
    if (sums_.samples() > 0 && scene_.is_root()) write();
  }

 protected:
  /// On rank 0.
  virtual void write() = 0;

  /// Reads the values from `first` on, and completes the construction. The group -1 stands for each from `first_of_all`
  /// on, if that is given. `take(word, index)` reads any other option's one value, or returns false.
  void read_options(std::size_t first, std::optional<int> first_of_all,
                    const std::function<bool(const std::string&, std::size_t)>& take = {}) {
    const Groups& groups = scene_.system.groups;
    for (std::size_t i = first; i < statement_.values.size(); i += 2) {
      const std::string word = statement_.word(i);
      const bool each = word == "all_groups" && signal_.kind == Signal::displacement;
      if (word != "group" && !each) {
        if (!take || !take(word, i + 1)) statement_.refuse("the option " + internal::cite(word) + " is not supported");
        continue;
      }
      if (signal_.selection.method >= 0) statement_.refuse("the groups are chosen twice");
      const int method = groups.method_at(statement_, i + 1), skipped = first_of_all.value_or(0);
      const bool all = each || (first_of_all && statement_.number(i + 2) == -1);
      signal_.selection =
          all ? Selection{method, skipped, groups.count(method) - skipped} : groups.group_at(statement_, i + 1, i + 2);
      if (signal_.selection.count == 0) statement_.refuse("that method has no group but 0");
      i += each ? 0 : 1;
    }
    constexpr int most_groups_with_errors = 64;
    sums_ = {std::int64_t{group_count()} * signal_.series(), signal_.lags, group_count() <= most_groups_with_errors};
    number_count = 9 + sums_.size();
    const Communicator& comm = scene_.context.comm;
    const Partition ids = internal::id_shares(scene_.system.facts.atoms, comm.size());
    std::int64_t own = 0;
    for (std::int64_t id = ids.begin(comm.rank()); id < ids.end(comm.rank()); ++id) {
      own += groups.place(id, signal_.selection) >= 0 ? 1 : 0;
    }
    rows_ = Partition::from_sizes(comm.all_gather(own));
    history_bytes = static_cast<double>(own) * sizeof(float) * signal_.channels() * signal_.slots();
  }

  void read_frequencies(std::size_t highest, std::int64_t points) {
    highest_ = statement_.number(highest, "the highest angular frequency in THz", 1e-6, 1e6);
    points_ = points;
  }
  [[nodiscard]] std::int64_t read_points(std::size_t index) const {
    return statement_.whole(index, "the number of frequencies", 1, 1e6);
  }

  [[nodiscard]] Signal& signal() { return signal_; }
  [[nodiscard]] int lags() const { return signal_.lags; }
  [[nodiscard]] int group_count() const { return signal_.selection.count; }
  [[nodiscard]] const LagSums& sums() const { return sums_; }
  [[nodiscard]] double picoseconds() const { return spacing() / 1000; }
  [[nodiscard]] double frequency(std::int64_t point) const {
    return highest_ * static_cast<double>(point + 1) / static_cast<double>(points_);
  }
  [[nodiscard]] std::vector<double> spectrum_of(std::span<const double> values) const {
    return cosine_transform(values, picoseconds(), highest_, points_);
  }
  [[nodiscard]] double atoms_in(int group) const {
    return static_cast<double>(scene_.system.groups.size(signal_.selection.method, signal_.selection.first + group));
  }

  [[nodiscard]] std::vector<double> series_in(std::span<const double> means, int group, int series,
                                              double factor) const {
    const auto own = means.subspan((std::size_t{1} * group * signal_.series() + series) * lags(), lags());
    std::vector<double> values(own.size());
    std::ranges::transform(own, values.begin(), [&](double value) { return value == 0 ? 0 : factor * value; });
    return values;
  }

  /// `along(means, group, axis)` is a running diffusion coefficient.
  template <class Along>
  void report_diffusion(const Along& along) {
    constexpr int most_reported = 64;
    if (group_count() > most_reported) return;
    const Estimate estimate = sums_.estimate([&](std::span<const double> means) {
      std::vector<double> values(group_count());
      for (int i = 0; i < 3 * group_count(); ++i) values[i / 3] += plateau_of(along(means, i / 3, i % 3)) / 3;
      return values;
    });
    const char* const name = signal_.kind == Signal::displacement ? "diffusion_msd" : "diffusion_vac";
    for (int group = 0; group < group_count(); ++group) {
      const std::string ending =
          signal_.selection.method < 0 ? "" : fmt::format("_group{}", signal_.selection.first + group);
      scene_.report(name + ending, estimate.values[group], estimate.errors[group], "Å²/ps");
    }
  }

 private:
  template <class T>
  std::span<T> declare_rows(State& state, const std::string& name, std::int64_t width, std::unique_ptr<T[]>& memory) {
    const int rank = scene_.context.comm.rank();
    const std::int64_t count = rows_.size(rank) * width;
    memory = std::make_unique_for_overwrite<T[]>(count);
    state.add_dimension({.name = name + "_index", .size = rows_.total() * width});
    state.add_snapshot(
        {.name = name, .axes = {Axis::block(name + "_index", rows_.begin(rank) * width, count)}, .optional = true},
        std::span(memory.get(), count));
    return {memory.get(), static_cast<std::size_t>(count)};
  }

  Signal signal_;
  double highest_ = 0;
  std::int64_t points_ = 0;
  LagSums sums_{1, 1};
  Partition rows_ = Partition::from_sizes({0});
  std::unique_ptr<Correlator> correlator_;
  std::unique_ptr<float[]> history_memory_;
  std::unique_ptr<double[]> anchor_memory_;
  std::span<float> history_;
  std::span<double> anchors_;
};

/// With the first column from `first(row)`.
template <class First>
std::string table_of(const First& first, const std::vector<std::vector<double>>& columns) {
  std::string text;
  for (std::int64_t i = 0; i < std::ssize(columns.front()); ++i) {
    std::vector<double> row{first(i)};
    for (const std::vector<double>& column : columns) row.push_back(column[i]);
    text += row_of(row);
  }
  return text;
}

auto multiples_of(double step, std::int64_t first = 0) {
  return [=](std::int64_t i) { return static_cast<double>(first + i) * step; };
}

class DensityOfStates final : public AtomCorrelation {
 public:
  DensityOfStates(Scene& scene, const Statement& statement) : AtomCorrelation(scene, statement, Signal::momentum) {
    read_frequencies(2, lags());
    read_options(3, 0, [&](const std::string& word, std::size_t index) {
      if (word == "num_dos_points") read_frequencies(2, read_points(index));
      return word == "num_dos_points";
    });
    files = {{"mvac.out"}, {"dos.out"}};
  }

 private:
  void write() override {
    const std::vector<double> means = sums().means();
    for (int group = 0; group < group_count(); ++group) {
      std::vector<std::vector<double>> normalised, spectra;
      for (int k = 0; k < 3; ++k) {
        normalised.push_back(series_in(means, group, k, 1 / series_in(means, group, k, 1).front()));
        spectra.push_back(spectrum_of(normalised.back()));
        for (double& density : spectra.back()) density *= 4 * atoms_in(group);
      }
      scene_.append("mvac.out", table_of(multiples_of(picoseconds()), normalised));
      scene_.append("dos.out", table_of(multiples_of(frequency(0), 1), spectra));
    }
  }
};

class VelocityDiffusion final : public AtomCorrelation {
 public:
  VelocityDiffusion(Scene& scene, const Statement& statement) : AtomCorrelation(scene, statement, Signal::velocity) {
    read_options(2, std::nullopt);
    files = {{"sdc.out"}};
  }

 private:
  void write() override {
    const auto correlation = [&](std::span<const double> means, int axis) {
      return series_in(means, 0, axis, 1e6 / atoms_in(0));
    };
    const auto running = [&](std::span<const double> means, int /*group*/, int axis) {
      return running_integral(correlation(means, axis), picoseconds());
    };
    const std::vector<double> means = sums().means();
    std::vector<std::vector<double>> columns(6);
    for (int k = 0; k < 6; ++k) columns[k] = k < 3 ? correlation(means, k) : running(means, 0, k - 3);
    scene_.append("sdc.out", table_of(multiples_of(picoseconds()), columns));
    report_diffusion(running);
  }
};

class Displacement final : public AtomCorrelation {
 public:
  Displacement(Scene& scene, const Statement& statement) : AtomCorrelation(scene, statement, Signal::displacement) {
    read_options(2, std::nullopt, [&](const std::string& word, std::size_t index) {
      if (word == "save_every") save_every_ = statement.whole(index, "an interval", 1, internal::max_steps);
      return word == "save_every";
    });
    files = {{"msd.out"}};
    if (save_every_ > 0) numbered = {{"msd_step", ".out"}};
  }

  void sample(std::int64_t step) override {
    AtomCorrelation::sample(step);
    if (save_every_ == 0 || step % save_every_ != 0 || sums().samples() < lags()) return;
    ResultFile file = scene_.numbered_file(numbered.front().name(step));
    scene_.context.comm.on_root([&] { file.write(table()); });
  }

 private:
  [[nodiscard]] std::vector<double> slopes(std::span<const double> means, int group, int axis) const {
    std::vector<double> values = series_in(means, group, axis, 1 / (2 * picoseconds() * atoms_in(group)));
    std::adjacent_difference(values.begin(), values.end(), values.begin());
    return values;
  }

  [[nodiscard]] std::string table() const {
    const std::vector<double> means = sums().means();
    std::vector<std::vector<double>> columns;
    for (int group = 0; group < group_count(); ++group) {
      for (int k = 0; k < 6; ++k)
        columns.push_back(k < 3 ? series_in(means, group, k, 1 / atoms_in(group)) : slopes(means, group, k - 3));
    }
    return table_of(multiples_of(picoseconds()), columns);
  }

  void write() override {
    scene_.append("msd.out", table());
    report_diffusion([&](std::span<const double> means, int group, int axis) { return slopes(means, group, axis); });
  }

  std::int64_t save_every_ = 0;
};

class SpectralHeatCurrent final : public AtomCorrelation {
 public:
  SpectralHeatCurrent(Scene& scene, const Statement& statement) : AtomCorrelation(scene, statement, Signal::flux) {
    signal().axis = static_cast<int>(statement.whole(2, "the direction", 0, 2));
    read_frequencies(4, read_points(3));
    read_options(5, 1);
    needs.per_atom = true;
    files = {{"shc.out"}, {"shc_error.out"}};
  }

 private:
  /// By motion in the plane (0) or out of it (1).
  [[nodiscard]] std::vector<double> current(std::span<const double> means, int group, int part) const {
    std::vector<double> even = series_in(means, group, part, 2000);
    std::ranges::transform(even, series_in(means, group, 2 + part, 2000), even.begin(), std::plus{});
    return spectrum_of(even);
  }

  /// From the most negative time to the most positive. As in GPUMD's file, it has been through the window.
  [[nodiscard]] std::vector<double> correlation(std::span<const double> means, int group, int part) const {
    const std::vector<double> before = series_in(means, group, part, 1000),
                              after = series_in(means, group, 2 + part, 1000);
    std::vector<double> values;
    for (int lag = 1 - lags(); lag < lags(); ++lag) {
      values.push_back((lag < 0 ? before[-lag] : after[lag]) * (1 + std::cos(std::numbers::pi * lag / lags())) / 2);
    }
    return values;
  }

  void write() override {
    const std::vector<double> means = sums().means();
    for (int group = 0; group < group_count(); ++group) {
      scene_.append("shc.out",
                    table_of(multiples_of(picoseconds(), 1 - lags()),
                             {correlation(means, group, 0), correlation(means, group, 1)}) +
                        table_of(multiples_of(frequency(0), 1), {current(means, group, 0), current(means, group, 1)}));
      const Estimate whole = sums().estimate([&](std::span<const double> some) {
        std::vector<double> sum = current(some, group, 0);
        std::ranges::transform(sum, current(some, group, 1), sum.begin(), std::plus{});
        return sum;
      });
      scene_.append("shc_error.out", table_of(multiples_of(frequency(0), 1), {whole.errors}));
    }
  }
};

}  // namespace

std::unique_ptr<Measurement> make_atom_correlation(Scene& scene, const Statement& statement) {
  if (statement.keyword == "compute_dos") return std::make_unique<DensityOfStates>(scene, statement);
  if (statement.keyword == "compute_sdc") return std::make_unique<VelocityDiffusion>(scene, statement);
  if (statement.keyword == "compute_msd") return std::make_unique<Displacement>(scene, statement);
  if (statement.keyword == "compute_shc") return std::make_unique<SpectralHeatCurrent>(scene, statement);
  return nullptr;
}

}  // namespace millrace::potential::detail::md
