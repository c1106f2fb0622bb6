#include "physics/atmosphere/output/record_maker.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/text.hpp"
#include "physics/atmosphere/settings/output_keys.hpp"

namespace millrace::atmosphere::detail {

template <class T>
struct MeanAndSpread {
  DeviceView<T*> parts;
  int members;
  std::int64_t size;
  T* mean;
  T* spread;

  KOKKOS_FUNCTION void operator()(std::int64_t entry) const {
    double sum = 0;
    bool missing = false;
    for (int member = 0; member < members; ++member) {
      const double value = parts(member * size + entry);
      missing = missing || value == missing_value;
      sum += value;
    }
    double squares = 0;
    for (int member = 0; member < members; ++member) {
      const double departure = parts(member * size + entry) - sum / members;
      squares += departure * departure;
    }
    const double marker = missing_value;
    mean[entry] = static_cast<T>(missing ? marker : sum / members);
    spread[entry] = static_cast<T>(missing ? marker : ::sqrt(squares / (members - 1)));
  }
};

namespace {

using internal::KeyType;

FieldInfo with_cell_method(FieldInfo info, const std::string& method) {
  const auto methods = std::ranges::find(info.attributes, "cell_methods", &Attribute::name);
  if (methods == info.attributes.end()) {
    info.attributes.push_back({"cell_methods", method});
  } else {
    std::get<std::string>(methods->value) += " " + method;
  }
  return info;
}

FieldInfo spread_of(FieldInfo info) {
  info.name += "_spread";
  info.long_name += ", standard deviation of the members";
  info.standard_name.clear();  // Readers that look a field up by it must find the mean.
  return with_cell_method(std::move(info), "realization: standard_deviation");
}

Dimension coordinate(const char* name, std::vector<double> values, const char* units, const char* standard_name,
                     const char* long_name, const char* axis) {
  const auto size = static_cast<std::int64_t>(values.size());
  return {name,
          size,
          std::move(values),
          {{"units", units}, {"standard_name", standard_name}, {"long_name", long_name}, {"axis", axis}}};
}

Dimension vertical_coordinate(const char* name, std::vector<double> values, const char* standard_name,
                              const char* long_name, const char* formula_terms) {
  Dimension levels = coordinate(name, std::move(values), "1", standard_name, long_name, "Z");
  levels.attributes.push_back({"positive", "down"});
  levels.attributes.push_back({"formula_terms", formula_terms});
  levels.attributes.push_back({"computed_standard_name", "air_pressure"});
  return levels;
}

/// cdo needs the interfaces as bounds too.
void add_hybrid_coordinates(State& state, const VerticalGrid& levels) {
  const char* standard_name = "atmosphere_hybrid_sigma_pressure_coordinate";
  const std::vector<double> labels = levels.sigma_interfaces();
  Dimension sigma = vertical_coordinate("sigma", SigmaLayers(labels).centres(), standard_name,
                                        "hybrid level at layer midpoints", "ap: hyam b: hybm ps: surface_pressure");
  sigma.attributes.push_back({"bounds", "sigma_bnds"});
  state.add_dimension(sigma);
  state.add_dimension(vertical_coordinate("ilev", labels, standard_name, "hybrid level at interfaces",
                                          "ap: hyai b: hybi ps: surface_pressure"));
  state.add_dimension({"upper_lower", 2});
  const LevelPressures centres = levels.edges.midpoints();
  state.add_constant({"hyam", {"sigma"}, centres.fixed, {{"units", "Pa"}, {"long_name", "hybrid A at midpoints"}}});
  state.add_constant({"hybm", {"sigma"}, centres.share, {{"units", "1"}, {"long_name", "hybrid B at midpoints"}}});
  const auto add_bounds = [&](const char* name, const std::vector<double>& edges, Attributes attributes) {
    std::vector<double> pairs;
    for (std::size_t k = 1; k < edges.size(); ++k) pairs.insert(pairs.end(), {edges[k - 1], edges[k]});
    state.add_constant({name, {"sigma", "upper_lower"}, pairs, std::move(attributes)});
  };
  add_bounds("sigma_bnds", labels, {{"formula_terms", "ap: hyam_bnds b: hybm_bnds ps: surface_pressure"}});
  add_bounds("hyam_bnds", levels.edges.fixed, {{"units", "Pa"}});
  add_bounds("hybm_bnds", levels.edges.share, {{"units", "1"}});
}

void date_records(State& contents, const RunDates& dates) {
  contents.set_start(date_of(dates.start, dates.calendar).value_or(""), name_of(dates.calendar));
}

Attributes dynamics_attributes(const Config& config, const Settings& settings) {
  Attributes attributes;
  const auto set = [&](const std::string& name, const AttributeValue& value) { attributes.push_back({name, value}); };
  set("equations", config.text("equations"));
  set("truncation", config.integer("grid.truncation"));
  if (!settings.shallow_water) set("sigma_interfaces", settings.sigma_interfaces);
  set(settings.shallow_water ? "reference_geopotential" : "reference_temperature", settings.reference);
  for (const std::string name : {"radius", "rotation_rate", "gravity", "gas_constant", "kappa"}) {
    set(name, config.real("planet." + name));
  }
  if (settings.levels.hybrid) {
    set("hybrid_a", settings.levels.edges.fixed);
    set("hybrid_b", settings.levels.edges.share);
    set("reference_surface_pressure", settings.levels.reference_pressure);
  }
  if (settings.moisture != MoistureKind::none) {
    set("moisture", config.text("moisture.kind"));
    set("vapour_gas_constant", settings.planet.vapour_gas_constant);
    set("vapour_heat_capacity", settings.planet.vapour_heat_capacity);
  }
  set("integrator", config.text("dynamics.integrator"));
  set("dt", config.duration("time.dt"));
  if (settings.leapfrog) {
    set("implicit_weight", settings.implicit_weight);
    set("robert_asselin", settings.robert_asselin);
  }
  set("filter_kind", config.text("filter.kind"));
  set("filter_tau", settings.filter.tau);
  set("filter_order", settings.filter.order);
  set("filter_cutoff", settings.filter.cutoff);
  return attributes;
}

/// Along the dimension `member`: the seeds, and the numbers that the members have for forcing keys.
std::vector<RecordConstant> member_constants(const Config& config) {
  const std::vector<MemberPlan> plans = plan_members(config);
  std::vector<std::string> keys = varied_keys(config);
  keys.emplace_back("seed");
  std::vector<RecordConstant> constants;
  for (const std::string& key : keys) {
    const KeyType type = config.schema().find(key)->type;
    if (type != KeyType::real && type != KeyType::duration && type != KeyType::integer) continue;
    // A key's unit is free text, which `units` must not be.
    const std::string& unit = config.schema().find(key)->unit;
    RecordConstant constant{
        "ensemble_" + key, {"member"}, {}, {{"long_name", unit.empty() ? key : concat(key, " in ", unit)}}};
    std::ranges::replace(constant.name, '.', '_');
    for (const MemberPlan& plan : plans) {
      constant.values.push_back(type == KeyType::real       ? plan.config.real(key)
                                : type == KeyType::duration ? plan.config.duration(key)
                                                            : static_cast<double>(plan.config.integer(key)));
    }
    constants.push_back(std::move(constant));
  }
  return constants;
}

}  // namespace

FileFields::FileFields(int members, bool summarised) : members_(members), summarised_(summarised && members > 1) {
  if (!lists_members()) return;
  std::vector<double> numbers(members);
  std::iota(numbers.begin(), numbers.end(), 0.0);
  state_.add_dimension(
      {"member", members, numbers, {{"units", "1"}, {"standard_name", "realization"}, {"long_name", "member"}}});
}

template <class T>
T* FileFields::add(FieldInfo info, std::int64_t size) {
  const char* label = "millrace::atmosphere::file_fields";
  const DeviceView<T*> parts = zeros<T*>(label, members_ * size);
  info = for_records(std::move(info));
  if (!summarised_) {
    if (lists_members()) info.axes.insert(info.axes.begin(), Axis::whole("member"));
    state_.add(std::move(info), parts);
    return parts.data();
  }
  const DeviceView<T*> mean = zeros<T*>(label, size);
  const DeviceView<T*> spread = zeros<T*>(label, size);
  state_.add(with_cell_method(info, "realization: mean"), mean);
  state_.add(spread_of(info), spread);
  summaries_.emplace_back(
      [kernel = MeanAndSpread<T>{parts, members_, size, mean.data(), spread.data()}](Stream& stream) {
        const char* name = "millrace::atmosphere::mean_and_spread";
        const auto values = static_cast<double>(kernel.parts.size());
        const Region region(name, stream, Work::flops<double>(4 * values, values * sizeof(T)));
        parallel_for(name, stream, kernel.size, kernel);
      });
  return parts.data();
}

template float* FileFields::add(FieldInfo, std::int64_t);
template double* FileFields::add(FieldInfo, std::int64_t);

void FileFields::summarise(Stream& stream) const {
  for (const auto& summary : summaries_) summary(stream);
}

Dimension latitude_dimension(const GaussianGrid& grid) {
  std::vector<double> latitudes = grid.sin_latitudes();
  for (double& latitude : latitudes) latitude = std::asin(latitude) * 180 / std::numbers::pi;
  return coordinate("lat", latitudes, "degrees_north", "latitude", "Gaussian latitude", "Y");
}

Dimension longitude_dimension(const GaussianGrid& grid) {
  std::vector<double> longitudes(grid.longitudes());
  for (int i = 0; i < grid.longitudes(); ++i) longitudes[i] = 360.0 * i / grid.longitudes();
  return coordinate("lon", longitudes, "degrees_east", "longitude", "longitude", "X");
}

Dimension pressure_dimension(const std::vector<double>& pressures) {
  Dimension levels = coordinate("plev", pressures, "Pa", "air_pressure", "pressure", "Z");
  levels.attributes.push_back({"positive", "down"});
  return levels;
}

template <class Real>
RecordMaker<Real>::RecordMaker(const Config& config, const std::string& table, Ensemble<Real>& ensemble)
    : ensemble_(ensemble), file_(static_cast<int>(ensemble.members().size()), summarises_ensemble(config, table)) {
  date_records(file_.state(), settings().dates);
  const ModelRun<Real>& first = ensemble.members().front().run;
  Attributes shared = first.attributes();
  for (const Member<Real>& member : ensemble.members()) {
    const Attributes own = member.run.attributes();
    std::erase_if(shared, [&](const Attribute& one) { return std::find(own.begin(), own.end(), one) == own.end(); });
  }
  if (ensemble.members().size() > 1) shared.push_back({"ensemble_members", std::ssize(ensemble.members())});
  for (const Attributes& attributes : {dynamics_attributes(config, first.settings()), shared}) {
    for (const Attribute& attribute : attributes) file_.state().set_attribute(attribute.name, attribute.value);
  }
  if (!file_.lists_members()) return;
  for (const RecordConstant& constant : member_constants(config)) file_.state().add_constant(constant);
}

template <class Real>
void RecordMaker<Real>::add_sigma_coordinate() {
  const VerticalGrid& levels = settings().levels;
  State& state = file_.state();
  if (levels.hybrid) {
    add_hybrid_coordinates(state, levels);
  } else {
    // cdo does not know CF's sigma coordinate. It takes the levels as hybrid ones by the long name, with hyai and hybi.
    state.add_dimension(vertical_coordinate("sigma", SigmaLayers(levels.edges.share).centres(),
                                            "atmosphere_sigma_coordinate", "hybrid level at layer midpoints",
                                            "sigma: sigma ps: surface_pressure ptop: ptop"));
    state.add_dimension({"ilev", levels.layers() + 1});
    state.add_constant({"ptop", {}, {0}, {{"units", "Pa"}, {"long_name", "pressure at the top"}}});
  }
  state.add_constant(
      {"hyai", {"ilev"}, levels.edges.fixed, {{"units", "Pa"}, {"long_name", "hybrid A at interfaces"}}});
  state.add_constant(
      {"hybi", {"ilev"}, levels.edges.share, {{"units", "1"}, {"long_name", "hybrid B, or sigma, at interfaces"}}});
}

template class RecordMaker<float>;
template class RecordMaker<double>;

}  // namespace millrace::atmosphere::detail
