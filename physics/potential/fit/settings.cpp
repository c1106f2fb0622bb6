#include "physics/potential/fit/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace millrace::potential::detail {
namespace {

constexpr int most_lm_parameters = 20'000;
constexpr std::int64_t default_batch = 1024;
constexpr double default_momentum = 0.9;

void describe_table_form(Schema& schema) {
  schema.choice("data.decimal", "auto", {"auto", "point", "comma"}, "decimal mark of the table");
  schema.boolean("data.header", std::nullopt, "whether a first row with numbers names the columns")
      .default_note("what the table shows");
}

void describe_data(Schema& schema) {
  schema.path("data.train", std::nullopt, "a CSV file, or morse for the Morse curve");
  schema.text("data.target", std::nullopt, "name of the column to fit")
      .default_note("the last, but for ids and remarks");
  schema.text("data.inputs", std::nullopt, "names of the input columns, with commas between them")
      .default_note("all others with numbers, but for ids");
  describe_table_form(schema);
  schema.real("data.test_fraction", 0.2, "share of the rows that is held out, and only reported on").range(0, 0.99);
  schema.real("data.validation_fraction", std::nullopt, "share of the rows that chooses the best model")
      .range(0, 0.99)
      .default_note("0.1, or 0 if optimizer.steps is given or nothing is held out");
  const MorseCurve curve;
  schema.integer("data.points", 1000, "evenly spaced points of the Morse curve").range(2, 1e8);
  schema.real("morse.depth", curve.depth, "D in D (1 - exp(-a (r - r_e)))^2").positive();
  schema.real("morse.stiffness", curve.stiffness, "a").positive();
  schema.real("morse.equilibrium", curve.equilibrium, "r_e");
  schema.reals("morse.range", {curve.first, curve.last}, "the first and last r");
}

void describe_optimizer(Schema& schema) {
  schema.choice("optimizer.kind", "auto", {"auto", "lm", "adam", "sgd"},
                "auto is Levenberg-Marquardt for small problems, else Adam");
  schema.integer("optimizer.steps", std::nullopt, "steps").range(0, 1e12).default_note("300 for lm, else 10000");
  schema.integer("optimizer.batch", std::nullopt, "rows in a step of adam or sgd; at most all")
      .positive()
      .default_note("1024");
  schema.integer("optimizer.patience", std::nullopt, "stop after so many steps without a better validation error")
      .at_least(0)
      .default_note("50 for lm without optimizer.steps, else 0, which never stops early");
  schema.real("optimizer.learning_rate", std::nullopt, "first rate of adam or sgd")
      .positive()
      .default_note("0.32 over the widest layer, at most 0.01");
  schema.real("optimizer.final_learning_rate", std::nullopt, "last rate, reached along half a cosine")
      .at_least(0)
      .default_note("a thousandth of the first");
  schema.real("optimizer.momentum", default_momentum, "momentum of sgd, or beta 1 of adam").range(0, 0.9999);
  schema
      .real("optimizer.weight_decay", 0.0, "the loss is the mean squared error plus this times the squared parameters")
      .at_least(0);
}

MlpShape shape_setting(const Config& config, int inputs) {
  const std::vector<std::int64_t> hidden = config.integers("model.hidden");
  if (hidden.size() > MlpShape::most_layers) {
    config.reject("model.hidden", fmt::format("there are at most {} layers", MlpShape::most_layers));
  }
  MlpShape shape{{inputs}, find_activation(config.text("model.activation")).value()};
  shape.widths.insert(shape.widths.end(), hidden.begin(), hidden.end());
  shape.widths.push_back(1);
  if (shape.parameters() > MlpShape::most_parameters) {
    config.reject("model.hidden", fmt::format("that makes {} parameters, and the limit is {}", shape.parameters(),
                                              MlpShape::most_parameters));
  }
  return shape;
}

Split split_setting(const Config& config, int rows) {
  const auto share = [&](double fraction) {
    return fraction == 0 ? 0 : std::max(1, static_cast<int>(std::lround(fraction * rows)));
  };
  const double test = config.real("data.test_fraction");
  const bool patient = config.has("optimizer.patience") && config.integer("optimizer.patience") > 0;
  constexpr int enough_to_validate = 50;
  const bool validates = patient || (!config.has("optimizer.steps") && test > 0 && rows >= enough_to_validate);
  const bool given = config.has("data.validation_fraction");
  const double validation = given ? config.real("data.validation_fraction") : validates ? 0.1 : 0;
  if (patient && validation == 0) config.reject("optimizer.patience", "it needs data.validation_fraction above 0");
  Split split{0, share(validation), share(test)};
  split.train = rows - split.validation - split.test;
  if (split.train < 1) {
    config.reject(given ? "data.validation_fraction" : "data.test_fraction",
                  fmt::format("of {} rows, none is left to train on", rows));
  }
  return split;
}

FitMethod method_setting(const Config& config, const FitPlan& plan) {
  const std::string kind = config.text("optimizer.kind");
  const auto parameters = static_cast<double>(plan.shape.parameters());
  if (kind == "lm" && parameters > most_lm_parameters) {
    config.reject("optimizer.kind", fmt::format("it takes at most {} parameters, and the network has {}; use adam",
                                                most_lm_parameters, parameters));
  }
  if (kind != "auto") return kind == "lm" ? FitMethod::lm : kind == "adam" ? FitMethod::adam : FitMethod::sgd;
  // A step of Levenberg-Marquardt takes about this many operations.
  const bool small = parameters * parameters * (plan.split.train + parameters) <= 1e10;
  const bool descends = config.has("optimizer.batch") || config.has("optimizer.learning_rate") ||
                        config.has("optimizer.final_learning_rate") ||
                        config.real("optimizer.momentum") != default_momentum;
  return small && !descends ? FitMethod::lm : FitMethod::adam;
}

void reject_keys_of_descent(const Config& config) {
  constexpr const char* why = "it applies only to optimizer.kind=adam or sgd";
  if (config.has("optimizer.batch") && config.integer("optimizer.batch") != default_batch) {
    config.reject("optimizer.batch", why);
  }
  for (const char* key : {"optimizer.learning_rate", "optimizer.final_learning_rate", "optimizer.momentum"}) {
    config.reject_if_changed(key, why);
  }
}

}  // namespace

void describe_fit_keys(Schema& schema) {
  describe_data(schema);
  schema.integers("model.hidden", {16, 16}, "units in each hidden layer").range(1, MlpShape::most_units);
  schema.choice("model.activation", "tanh", activation_names(), "of the hidden layers");
  schema.choice("model.kernels", "auto", {"auto", "fused", "gemm"}, "auto fuses the passes of narrow networks");
  describe_optimizer(schema);
  schema.path("output.model", std::nullopt, "JSON file for the model").result();
  schema.path("output.table", std::nullopt, "CSV file for each row's prediction and set").result();
}

void describe_apply_keys(Schema& schema) {
  schema.path("model", std::nullopt, "a model written by fit");
  schema.path("input", std::nullopt, "a CSV file with the model's input columns, in any order");
  schema.path("output", std::nullopt, "CSV file for the predictions").default_note("standard output").result();
  describe_table_form(schema);
}

std::optional<MorseCurve> morse_setting(const Config& config) {
  const std::filesystem::path path = config.path("data.train");
  std::error_code ignored;
  if (path.filename() != "morse" || std::filesystem::is_regular_file(path, ignored)) {
    for (const char* key : {"data.points", "morse."})
      config.reject_if_changed(key, "it applies only to data.train=morse");
    return std::nullopt;
  }
  for (const char* key : {"data.decimal", "data.header"})
    config.reject_if_changed(key, "data.train=morse reads no table");
  const std::vector<double> range = config.reals("morse.range");
  if (range.size() != 2 || range[0] >= range[1]) config.reject("morse.range", "expected [first, last], ascending");
  return MorseCurve{config.real("morse.depth"), config.real("morse.stiffness"), config.real("morse.equilibrium"),
                    range[0], range[1]};
}

CsvOptions csv_setting(const Config& config) {
  const std::string mark = config.text("data.decimal");
  CsvOptions options;
  options.mark = mark == "point" ? DecimalMark::point : mark == "comma" ? DecimalMark::comma : DecimalMark::automatic;
  if (config.has("data.header")) options.header = config.boolean("data.header");
  return options;
}

FitPlan plan_fit(const Config& config, int inputs, int rows) {
  const auto integer_or = [&](const char* key, std::int64_t other) {
    return config.has(key) ? config.integer(key) : other;
  };
  const auto real_or = [&](const char* key, double other) { return config.has(key) ? config.real(key) : other; };
  FitPlan plan{.shape = shape_setting(config, inputs), .split = split_setting(config, rows)};
  plan.method = method_setting(config, plan);
  const bool lm = plan.method == FitMethod::lm;
  if (lm) reject_keys_of_descent(config);
  plan.batch = static_cast<int>(
      std::min<std::int64_t>(lm ? rows : integer_or("optimizer.batch", default_batch), plan.split.train));
  plan.steps = integer_or("optimizer.steps", lm ? 300 : 10'000);
  plan.patience = integer_or("optimizer.patience", lm && !config.has("optimizer.steps") ? 50 : 0);
  plan.rate = real_or("optimizer.learning_rate", std::min(0.01, 0.32 / plan.shape.widest_layer()));
  plan.final_rate = real_or("optimizer.final_learning_rate", plan.rate / 1000);
  plan.momentum = config.real("optimizer.momentum");
  plan.weight_decay = config.real("optimizer.weight_decay");
  plan.seed = static_cast<std::uint64_t>(config.integer("seed"));
  return plan;
}

}  // namespace millrace::potential::detail
