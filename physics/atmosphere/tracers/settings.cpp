#include "physics/atmosphere/tracers/settings.hpp"

#include <algorithm>
#include <cctype>
#include <limits>
#include <map>
#include <numbers>
#include <optional>

#include "core/error.hpp"
#include "core/text.hpp"

namespace millrace::atmosphere::detail {
namespace {

using std::nullopt;

constexpr double radians_per_degree = std::numbers::pi / 180;
constexpr std::array point_keys{"source.rate", "source.longitude", "source.latitude", "source.sigma"};

void describe_start(Schema& s) {
  s.choice("tracers.NAME.initial.shape", nullopt,
           {"uniform", "gaussian", "cosine_bell", "cylinder", "file", "inherited"}, "the start")
      .default_note(
          "file with its own file; inherited in a run from initial.file, unless it has a value; else uniform");
  s.real("tracers.NAME.initial.value", nullopt, "the shape's peak, or a factor for the file's values")
      .default_note("1; 0 without a shape or a file");
  s.real("tracers.NAME.initial.longitude", 0, "the shape's centre").unit("degrees east").range(-360, 360);
  s.real("tracers.NAME.initial.latitude", 0, "the shape's centre").unit("degrees north").range(-90, 90);
  s.real("tracers.NAME.initial.radius", nullopt, "where a bell or cylinder ends, or a Gaussian has fallen to 1/e")
      .unit("m")
      .positive()
      .default_note("a third of the planet's");
  s.reals("tracers.NAME.initial.sigma_range", {0, 1}, "layers with their centre outside it start at 0").range(0, 1);
  s.path("tracers.NAME.initial.file", nullopt, "netCDF: a map, or maps on sigma or pressure levels").read_at_start();
  s.text("tracers.NAME.initial.variable", nullopt, "what to read from it").default_note("the tracer's name");
  s.integer("tracers.NAME.initial.record", nullopt, "which of its times: 0 is the first and -1 the last")
      .default_note("initial.record if it is initial.file too; the last of Millrace's output; else the only one");
}

void describe_sources(Schema& s) {
  s.reals("tracers.NAME.source.rate", nullopt, "of each point source").unit("kg/s").at_least(0);
  s.reals("tracers.NAME.source.longitude", nullopt, "of each point source").unit("degrees east").range(-360, 360);
  s.reals("tracers.NAME.source.latitude", nullopt, "of each point source").unit("degrees north").range(-90, 90);
  s.reals("tracers.NAME.source.sigma", 1.0, "of each point source; 1 is the lowest layer").range(0, 1);
  s.real("tracers.NAME.source.radius", nullopt, "a point source is spread as a Gaussian that falls to 1/e here")
      .unit("m")
      .positive()
      .default_note("4 x planet.radius / truncation");
  s.path("tracers.NAME.source.file", nullopt, "netCDF: a steady map of the flux into the lowest layer, in kg/(m2 s)");
  s.text("tracers.NAME.source.variable", nullopt, "what to read from it").default_note("the tracer's name");
  s.real("tracers.NAME.source.uniform", 0, "added everywhere, in the tracer's units").unit("1/s");
  s.duration("tracers.NAME.source.start", 0, "when all its sources begin").at_least(0);
  s.duration("tracers.NAME.source.stop", nullopt, "when they end").at_least(0).default_note("never");
}

void refuse_without(const Config& config, const std::string& table, std::initializer_list<const char*> keys,
                    const std::string& needed) {
  for (const char* key : keys) {
    if (config.given(table + key)) config.reject(table + key, concat("has no effect without ", table, needed));
  }
}

void resolve_start(Config& config, const std::string& table) {
  const bool from_file = config.has(table + "initial.file");
  const bool can_inherit = config.text("initial.state") == "file";
  const bool inherits = can_inherit && !config.given(table + "initial.value");
  config.set_default(table + "initial.shape", std::string(from_file ? "file" : inherits ? "inherited" : "uniform"));
  const std::string shape = config.text(table + "initial.shape");
  config.set_default(table + "initial.value", shape != "uniform" || config.given(table + "initial.shape") ? 1.0 : 0.0);
  if (shape == "inherited" && !can_inherit) config.reject(table + "initial.shape", "needs initial.file");
  if (shape == "file" && !from_file) config.reject(table + "initial.shape", "needs " + table + "initial.file");
  if (shape != "file" && from_file) config.reject(table + "initial.file", "is read only with the shape file");
  if (!from_file) refuse_without(config, table, {"initial.variable", "initial.record"}, "initial.file");
  const bool has_centre = shape != "file" && shape != "inherited" && shape != "uniform";
  for (const char* key : {"initial.radius", "initial.longitude", "initial.latitude"}) {
    if (!has_centre && config.has(table + key) && config.real(table + key) != 0) {
      config.reject(table + key, concat("has no effect with the shape ", shape, "; set ", table, "initial.shape"));
    }
  }
  const std::vector<double> range = config.reals(table + "initial.sigma_range");
  if (range.size() != 2 || range[0] >= range[1]) {
    config.reject(table + "initial.sigma_range", "must be [top, bottom], such as [0.2, 0.5]");
  }
  if (config.real(table + "initial.value") == 0)
    config.reject_if_changed(table + "initial.sigma_range", "has no effect while " + table + "initial.value is 0");
  if (config.boolean(table + "non_negative") && config.real(table + "initial.value") < 0) {
    config.reject(table + "initial.value", "must not be negative for a non-negative tracer");
  }
}

std::size_t point_count(const Config& config, const std::string& table) {
  std::size_t count = 0;
  for (const char* key : point_keys) count = std::max(count, config.reals(table + key).size());
  return count;
}

void resolve_sources(const Config& config, const std::string& table) {
  if (config.has(table + "source.rate")) {
    const std::size_t count = point_count(config, table);
    for (const char* key : point_keys) {
      const std::size_t given = config.reals(table + key).size();
      if (given != 1 && given != count) {
        config.reject(table + key,
                      concat("has ", given, " values for ", count, " point sources; give one, or one each"));
      }
    }
  } else {
    refuse_without(config, table, {"source.longitude", "source.latitude", "source.radius"}, "source.rate");
    config.reject_if_changed(table + "source.sigma", "has no effect without " + table + "source.rate");
  }
  if (!config.has(table + "source.file")) refuse_without(config, table, {"source.variable"}, "source.file");
  if (config.has(table + "source.stop") &&
      config.duration(table + "source.stop") <= config.duration(table + "source.start")) {
    config.reject(table + "source.stop", "must be later than " + table + "source.start");
  }
  if (config.has(table + "source.rate") || config.has(table + "source.file") ||
      config.real(table + "source.uniform") != 0)
    return;
  for (const char* key : {"source.start", "source.stop"})
    config.reject_if_changed(table + key, "has no effect without " + table + "source.rate, .file or .uniform");
}

/// Decay is explicit. Leapfrog turns it into a growing oscillation unless the time filter damps that faster.
void check_decay(const Config& config, const std::string& key) {
  if (!config.has(key)) return;
  const bool leapfrog = config.text("dynamics.integrator") == "leapfrog";
  const double most_in_a_step = leapfrog ? config.real("dynamics.robert_asselin") : 1;
  if (config.duration("time.dt") > most_in_a_step * config.duration(key)) {
    config.reject(key, concat("is too short for steps of ", config.duration("time.dt"),
                              " s; it must be at least time.dt", leapfrog ? " over dynamics.robert_asselin" : ""));
  }
}

FileVariable read_file_variable(const Config& config, const std::string& prefix, const std::string& name) {
  if (!config.has(prefix + "file")) return {};
  return {config.path(prefix + "file"), config.has(prefix + "variable") ? config.text(prefix + "variable") : name};
}

double real_or(const Config& config, const std::string& key, double otherwise) {
  return config.has(key) ? config.real(key) : otherwise;
}

TracerStart read_start(const Config& config, const std::string& prefix, const std::string& name) {
  const std::map<std::string, TracerShape> shapes{{"uniform", TracerShape::uniform},
                                                  {"gaussian", TracerShape::gaussian},
                                                  {"cosine_bell", TracerShape::cosine_bell},
                                                  {"cylinder", TracerShape::cylinder},
                                                  {"file", TracerShape::file},
                                                  {"inherited", TracerShape::inherited}};
  const std::vector<double> range = config.reals(prefix + "sigma_range");
  FileVariable source = read_file_variable(config, prefix, name);
  if (config.has(prefix + "record")) source.record = config.integer(prefix + "record");
  return {.shape = shapes.at(config.text(prefix + "shape")),
          .value = config.real(prefix + "value"),
          .centre = {config.real(prefix + "longitude") * radians_per_degree,
                     config.real(prefix + "latitude") * radians_per_degree},
          .radius = real_or(config, prefix + "radius", config.real("planet.radius") / 3),
          .sigma_range = {range.at(0), range.at(1)},
          .source = source};
}

std::vector<PointSource> read_points(const Config& config, const std::string& table) {
  if (!config.has(table + "source.rate")) return {};
  std::vector<PointSource> points(point_count(config, table));
  const auto list = [&](const char* key) {
    std::vector<double> values = config.reals(table + key);
    values.resize(points.size(), double{values.front()});
    return values;
  };
  const std::vector<double> rates = list("source.rate");
  const std::vector<double> longitudes = list("source.longitude");
  const std::vector<double> latitudes = list("source.latitude");
  const std::vector<double> sigmas = list("source.sigma");
  for (std::size_t i = 0; i < points.size(); ++i) {
    points[i] = {rates[i], {longitudes[i] * radians_per_degree, latitudes[i] * radians_per_degree}, sigmas[i]};
  }
  return points;
}

TracerSettings read_tracer(const Config& config, const std::string& name) {
  const std::string table = "tracers." + name + ".";
  const auto time_or_never = [&](const char* key) {
    return config.has(table + key) ? config.duration(table + key) : std::numeric_limits<double>::infinity();
  };
  const double resolved = 4 * config.real("planet.radius") / static_cast<double>(config.integer("grid.truncation"));
  return {.name = name,
          .units = config.text(table + "units"),
          .non_negative = config.boolean(table + "non_negative"),
          .decay_rate = 1 / time_or_never("decay_time"),
          .initial = read_start(config, table + "initial.", name),
          .points = read_points(config, table),
          .point_radius = real_or(config, table + "source.radius", resolved),
          .surface_flux = read_file_variable(config, table + "source.", name),
          .uniform_source = config.real(table + "source.uniform"),
          .source_start = config.duration(table + "source.start"),
          .source_stop = time_or_never("source.stop")};
}

}  // namespace

bool is_variable_name(std::string_view name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isalpha(static_cast<unsigned char>(name.front())) != 0 &&
         std::ranges::all_of(name, allowed);
}

void describe_tracers(Schema& schema) {
  schema.boolean("tracers.NAME.non_negative", false,
                 "keep the tracer NAME from falling below 0, and conserve its mass");
  schema.text("tracers.NAME.units", "kg kg-1", "for output files");
  schema.duration("tracers.NAME.decay_time", nullopt, "in which it decays to 1/e").positive().default_note("no decay");
  describe_start(schema);
  describe_sources(schema);
}

void resolve_tracers(Config& config) {
  for (const std::string& name : config.tables("tracers")) {
    const std::string table = "tracers." + name + ".";
    if (!is_variable_name(name))
      throw InputError(concat("tracers.", name, ": a tracer's name must begin with a letter"));
    resolve_start(config, table);
    resolve_sources(config, table);
    check_decay(config, table + "decay_time");
    if (config.text("equations") != "shallow_water") continue;
    for (const char* key : {"initial.sigma_range", "source.sigma"})
      config.reject_if_changed(table + key, "shallow water has no sigma layers");
  }
}

std::vector<TracerSettings> read_tracers(const Config& config) {
  std::vector<TracerSettings> tracers;
  for (const std::string& name : config.tables("tracers")) tracers.push_back(read_tracer(config, name));
  std::stable_partition(tracers.begin(), tracers.end(),
                        [](const TracerSettings& tracer) { return tracer.non_negative; });
  return tracers;
}

}  // namespace millrace::atmosphere::detail
