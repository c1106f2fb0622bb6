#include <algorithm>
#include <set>

#include "core/base/words.hpp"
#include "physics/potential/measure/measurement.hpp"

// The keywords that need no history: thermo.out, means over groups, the radial distribution, and correct_velocity.

namespace millrace::potential::detail::md {
namespace {

class ThermoTable final : public Measurement {
 public:
  ThermoTable(Scene& scene, const Statement& statement) : Measurement(scene, statement) {
    statement.require_count(1, 1);
    read_interval(0);
    files = {{"thermo.out"}};
  }

  void sample(std::int64_t /*step*/) override {
    scene_.append("thermo.out", gpumd_thermo_row(scene_, scene_.probe->thermo(Probe::of_run)));
  }
};

class GroupTable final : public Measurement {
 public:
  GroupTable(Scene& scene, const Statement& statement) : Measurement(scene, statement) {
    statement.require_count(4, 10);
    method_ = scene.system.groups.method_at(statement, 0);
    read_interval(1);
    samples_of_row_ = statement.whole(2, "the number of samples", 1, internal::max_steps);
    const std::vector<std::string> known{"temperature", "potential", "force", "virial", "jp", "jk", "momentum"};
    for (std::size_t i = 3; i < statement.values.size(); ++i) {
      const std::string& name = *quantities_.insert(statement.word(i)).first;
      if (std::ranges::count(known, name) > 0) continue;
      statement.refuse("the quantity " + internal::cite(name) + " is not supported" +
                       internal::suggestion(name, known));
    }
    needs.per_atom = wants("potential") || wants("virial") || wants("jp") || wants("jk");
    files = {{"compute.out"}};
    number_count = first_sum + flow_.size() + scene.system.groups.count(method_) * columns_of({}, 0).size();
  }

  [[nodiscard]] double period() const override { return Measurement::period() * static_cast<double>(samples_of_row_); }

  void begin(bool afresh) override {
    flow_.bind(numbers.subspan(first_sum, flow_.size()));
    if (afresh) numbers[last_balance] = balance_of(scene_.probe->reservoirs());
  }

  void sample(std::int64_t /*step*/) override {
    const std::vector<FlowSums> groups = scene_.probe->flow_sums(method_);
    const std::span<double> sums = numbers.subspan(first_sum + flow_.size());
    for (std::size_t group = 0; group < groups.size(); ++group) {
      const std::vector<double> columns = columns_of(groups[group], static_cast<int>(group));
      for (std::size_t i = 0; i < columns.size(); ++i) {
        sums[i * groups.size() + group] += columns[i] / static_cast<double>(samples_of_row_);
      }
    }
    if (++numbers[samples] < static_cast<double>(samples_of_row_)) return;
    std::vector<double> row(sums.begin(), sums.end());
    if (wants("temperature")) add_baths(row);
    scene_.append("compute.out", row_of(row));
    std::ranges::fill(sums, numbers[samples] = 0);
  }

  void end() override {
    if (!scene_.stage().method.has_baths || flow_.samples() == 0) return;
    const Estimate flow = flow_.estimate([](auto means) { return std::vector{means[0]}; }, true);
    scene_.report("heat_flow", flow.values[0], flow.errors[0], "eV/ps");
  }

 private:
  enum Number : std::uint8_t { samples, last_balance, first_sum };

  [[nodiscard]] bool wants(const char* quantity) const { return quantities_.contains(quantity); }
  /// The mean of what the source has given and the sink has taken.
  static double balance_of(const Reservoirs& baths) { return (baths.bath_energies[1] - baths.bath_energies[0]) / 2; }

  [[nodiscard]] std::vector<double> columns_of(const FlowSums& sums, int group) const {
    std::vector<double> columns;
    const auto add = [&](const char* quantity, std::span<const double> values, double unit) {
      for (std::size_t i = 0; i < values.size() && wants(quantity); ++i) columns.push_back(values[i] * unit);
    };
    const auto atoms = static_cast<double>(std::max<std::int64_t>(scene_.system.groups.size(method_, group), 1));
    add("temperature", {&sums.twice_kinetic, 1}, 1 / (3 * boltzmann * atoms));
    add("potential", {&sums.potential, 1}, 1);
    add("force", sums.force, 1);
    add("virial", sums.virial, 1);
    add("jp", sums.heat_current(), natural_time);
    add("jk", sums.convection, natural_time);
    add("momentum", sums.momentum, natural_time);
    return columns;
  }

  void add_baths(std::vector<double>& row) {
    const Reservoirs baths = scene_.probe->reservoirs();
    row.insert(row.end(), std::begin(baths.bath_energies), std::end(baths.bath_energies));
    const double passed = balance_of(baths) - std::exchange(numbers[last_balance], balance_of(baths));
    if (spacing() > 0) flow_.add(std::array{1000 * passed / (spacing() * static_cast<double>(samples_of_row_))});
  }

  int method_ = 0;
  std::int64_t samples_of_row_ = 1;
  std::set<std::string> quantities_;
  LagSums flow_{1, 1};
};

class RadialTable final : public Measurement {
 public:
  RadialTable(Scene& scene, const Statement& statement) : Measurement(scene, statement) {
    statement.require_count(3, 3);
    require_volume();
    radius_ = statement.number(0, "the radius in Å", 0.1, 50);
    bins_ = static_cast<int>(statement.whole(1, "the number of bins", 1, 10000));
    read_interval(2);
    const double reach = radius_ + scene.settings.limits.skin;
    if (internal::basis_of(scene.system.facts.first_cell).images_within(reach) > internal::most_images) {
      statement.refuse("that reaches too many images of so thin a cell");
    }
    files = {{"rdf.out"}};
    number_count = 1 + scene.system.elements.size() * scene.system.elements.size() * bins_;
  }

  void sample(std::int64_t /*step*/) override {
    const std::vector<std::int64_t> pairs = scene_.probe->count_pairs(radius_, bins_);
    const double volume = scene_.probe->cell().volume();
    for (std::size_t i = 0; i < pairs.size(); ++i) numbers[1 + i] += volume * static_cast<double>(pairs[i]);
    ++numbers[0];
  }

  void end() override {
    if (numbers[0] > 0)
      scene_.append("rdf.out", distribution_table(scene_.system, numbers.subspan(1), numbers[0], radius_, true));
  }

 private:
  double radius_ = 0;
  int bins_ = 0;
};

class VelocityCorrection final : public Measurement {
 public:
  VelocityCorrection(Scene& scene, const Statement& statement) : Measurement(scene, statement) {
    statement.require_count(1, 2);
    read_interval(0);
    if (statement.values.size() == 2) method_ = scene.system.groups.method_at(statement, 1);
  }

  void sample(std::int64_t /*step*/) override { scene_.probe->stop_rigid_motion(method_); }

 private:
  int method_ = -1;
};

}  // namespace

std::string gpumd_thermo_row(const Scene& scene, const Thermo& thermo) {
  // Unlike the thermostats, GPUMD's column counts the three degrees of freedom of the momentum too.
  std::int64_t freedoms = 3 * scene.system.facts.atoms;
  for (int k = 0; k < 3; ++k) freedoms -= scene.system.copies() * scene.probe->roles().fixed().count_along(k);
  std::vector<double> row{
      2 * thermo.kinetic_energy / (boltzmann * static_cast<double>(std::max<std::int64_t>(freedoms, 1))),
      thermo.kinetic_energy, thermo.potential_energy};
  for (const int component : voigt_places) row.push_back(scene.system.has_volume() ? thermo.pressure(component) : 0);
  for (const Vector3& vector : thermo.cell.vectors) row.insert(row.end(), vector.begin(), vector.end());
  return row_of(row, 11);
}

std::unique_ptr<Measurement> make_table(Scene& scene, const Statement& statement) {
  if (statement.keyword == "dump_thermo") return std::make_unique<ThermoTable>(scene, statement);
  if (statement.keyword == "compute") return std::make_unique<GroupTable>(scene, statement);
  if (statement.keyword == "compute_rdf") return std::make_unique<RadialTable>(scene, statement);
  if (statement.keyword == "correct_velocity") return std::make_unique<VelocityCorrection>(scene, statement);
  return nullptr;
}

}  // namespace millrace::potential::detail::md
