#include "physics/potential/fit/verbs.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numeric>

#include "core/comm/communicator.hpp"
#include "core/config/detail/words.hpp"
#include "core/driver/detail/claims.hpp"
#include "core/driver/detail/console.hpp"
#include "core/driver/detail/memory.hpp"
#include "core/driver/result_file.hpp"
#include "core/error.hpp"
#include "core/exec/runtime.hpp"
#include "core/text.hpp"
#include "physics/potential/fit/dataset.hpp"
#include "physics/potential/fit/training_loop.hpp"
#include "physics/potential/mlp/model_file.hpp"
#include "physics/potential/mlp/passes.hpp"

namespace millrace::potential::detail {
namespace {

namespace core = millrace::detail;

int bytes_of_real(const Config& config) { return config.text("precision") == "double" ? 8 : 4; }

bool fused_setting(const Config& config, const MlpShape& shape) {
  const std::string kernels = config.text("model.kernels");
  if (kernels == "fused" && !can_fuse(shape, bytes_of_real(config))) {
    config.reject("model.kernels", "this network is too large to fuse");
  }
  return kernels == "auto" ? should_fuse(shape, bytes_of_real(config)) : kernels == "fused";
}

void require_memory(const Context& context, const FitPlan& plan) {
  const double device = learner_bytes(plan, bytes_of_real(context.config));
  // The rows as they are sent, and the parameters as they are kept and written.
  const double host = 16.0 * (plan.shape.widths[0] + 1) * plan.split.total() + 64.0 * plan.shape.parameters();
  const std::optional<std::size_t> free_bytes = free_device_memory();
  core::require_host_memory(context.comm, free_bytes ? host : host + device, "the fit");
  context.comm.fail_together([&] {
    if (!free_bytes || device <= static_cast<double>(*free_bytes)) return;
    throw InputError(concat("the fit needs ", core::bytes_text(device), " on the GPU, which has ",
                            core::bytes_text(static_cast<double>(*free_bytes)), " free"));
  });
}

void announce(const Config& config, const FitPlan& plan, const Dataset& data) {
  constexpr std::size_t most_named = 8;
  std::string inputs;
  for (std::size_t i = 0; i < std::min(data.inputs.size(), most_named); ++i) {
    inputs += concat(i > 0 ? ", " : "", core::cite(data.inputs[i].name));
  }
  core::print_message(concat("fitting ", core::cite(data.target.name), " to ", inputs,
                             data.inputs.size() > most_named ? ", ..." : "", " on ", plan.split.train, " rows (",
                             plan.split.validation, " more for validation, ", plan.split.test, " for the test)\n",
                             "network ", plan.shape.text(), ", ", plan.shape.parameters(), " parameters; ",
                             plan.method_name(), " with ", plan.batch, " rows a step\n"));
  for (const char* key : {"optimizer.batch", "optimizer.learning_rate", "optimizer.final_learning_rate"}) {
    if (plan.method == FitMethod::lm && config.given(key)) core::notice(concat(key, " does not apply to lm"));
  }
}

std::vector<int> rows_in_order(int rows) {
  std::vector<int> order(rows);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::vector<double> predict_rows(const Context& context, const MlpModel& model, const Dataset& data) {
  std::vector<double> predicted = evaluate(context, model, network_inputs(model, data, rows_in_order(data.rows())));
  const auto bad = std::find_if(predicted.begin(), predicted.end(), [](double y) { return !std::isfinite(y); });
  if (bad != predicted.end()) {
    throw RunError(concat("the prediction for row ", bad - predicted.begin() + 1, " overflows; try precision=double"));
  }
  return predicted;
}

/// Not a number if there are no rows.
double rms_error(const Dataset& data, const std::vector<double>& predicted, std::span<const int> rows) {
  double sum = 0;
  for (const int row : rows) sum += std::pow(predicted[row] - data.target.values[row], 2);
  return std::sqrt(sum / static_cast<double>(rows.size()));
}

struct FitFiles {
  ResultFile model, table;
};

/// What rank 0 alone knows: the table, its split, and the model in the table's terms.
class FitReport {
 public:
  FitReport(const Config& config, Dataset data, const FitPlan& plan)
      : data_(std::move(data)), split_(plan.split), order_(shuffled_rows(data_.rows(), plan.seed)) {
    model_.shape = plan.shape;
    for (const Column& input : data_.inputs) model_.inputs.push_back(standardise(input, order_, split_.train));
    model_.target = standardise(data_.target, order_, split_.train);
    model_.morse = morse_setting(config);
    announce(config, plan, data_);
  }

  NetworkData network_data() const {
    NetworkData rows{network_inputs(model_, data_, order_), {}};
    for (const int row : order_) {
      rows.targets.push_back((data_.target.values[row] - model_.target.mean) / model_.target.scale);
    }
    return rows;
  }

  void finish(const Context& context, std::vector<double> parameters, FitFiles& files, Summary& summary) {
    model_.parameters = std::move(parameters);
    const std::vector<double> predicted = predict_rows(context, model_, data_);
    const double spread = standard_deviation(data_.target.values);
    std::vector<const char*> sets(predicted.size());
    std::string text = concat("target_std ", spread, "\n");
    std::span<const int> rest = order_;
    for (const auto& [name, count] :
         {std::pair{"train", split_.train}, {"validation", split_.validation}, {"test", split_.test}}) {
      const double error = rms_error(data_, predicted, rest.first(count));
      for (const int row : rest.first(count)) sets[row] = name;
      rest = rest.subspan(count);
      summary.set(concat(name, "_rmse"), error);
      summary.set(concat(name, "_rows"), count);
      const std::string relative =
          spread > 0 ? concat(std::setprecision(2), " (", error / spread, " of target_std)") : "";
      if (count > 0) text += concat(name, "_rmse ", error, relative, "\n");
    }
    summary.set("target_std", spread);
    core::print_result(text);
    files.model.write(mlp_file_text(model_));
    if (!files.model.wanted()) core::notice("the model is not saved; output.model names a file for it");
    if (files.table.wanted()) files.table.write(prediction_table(data_, predicted, sets));
  }

 private:
  Dataset data_;
  Split split_;
  std::vector<int> order_;
  MlpModel model_;
};

void fit(const Context& context, Summary& summary) {
  const Config& config = context.config;
  const Communicator& comm = context.comm;
  FitFiles files;
  Dataset data;
  std::vector<int> extents;
  comm.on_root(
      [&] {
        files = {{config, "output.model"}, {config, "output.table"}};
        data = training_dataset(config);
        extents = {static_cast<int>(data.inputs.size()), data.rows()};
      },
      "rank 0 to read the table");
  comm.broadcast(extents);
  FitPlan plan = plan_fit(config, extents[0], extents[1]);
  plan.fused = fused_setting(config, plan.shape);
  require_memory(context, plan);

  std::optional<FitReport> report;
  NetworkData rows;
  comm.on_root([&] { rows = report.emplace(config, std::move(data), plan).network_data(); });
  comm.broadcast(rows.inputs);
  comm.broadcast(rows.targets);
  const FitOutcome outcome = run_fit(context, plan, *make_learner(context, plan, rows));

  comm.on_root([&] { report->finish(context, outcome.parameters, files, summary); }, "rank 0 to write the results");
  summary.set("seconds_per_step", outcome.seconds_per_step);
  summary.set("steps", outcome.steps);
  summary.set("best_step", outcome.best_step);
  summary.set("optimizer", plan.method_name());
  summary.set("parameters", plan.shape.parameters());
}

void apply_on_root(const Context& context, Summary& summary) {
  const Config& config = context.config;
  ResultFile output(config, "output");
  const MlpModel model = read_mlp_file(config.path("model"));
  const Dataset data = dataset_for(model, config);
  const std::vector<double> predicted = predict_rows(context, model, data);
  const std::string table = prediction_table(data, predicted, {});
  output.wanted() ? output.write(table) : core::print_result(table);
  summary.set("rows", data.rows());
  if (data.target.values.empty()) return;
  const double error = rms_error(data, predicted, rows_in_order(data.rows()));
  summary.set("rmse", error);
  (config.has("output") ? core::print_result : core::print_message)(concat("rmse ", error, "\n"));
}

}  // namespace
}  // namespace millrace::potential::detail

namespace millrace::potential {

Verb fit_verb() { return {"fit", "Fit a feed-forward network to a table", detail::describe_fit_keys, detail::fit}; }

Verb apply_verb() {
  return {"apply", "Evaluate a network from fit on a table", detail::describe_apply_keys,
          [](const Context& context, Summary& summary) {
            context.comm.on_root([&] { detail::apply_on_root(context, summary); }, "rank 0 to evaluate the table");
          }};
}

}  // namespace millrace::potential
