#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "core/base/words.hpp"
#include "core/config/toml.hpp"
#include "core/error.hpp"
#include "core/results/named_files.hpp"
#include "physics/potential/structures/deck.hpp"
#include "physics/potential/train/keys.hpp"

namespace millrace::potential::detail {
namespace {

namespace fs = std::filesystem;
using internal::cite;
using internal::is_present;
using internal::toml_string;

/// A keyword whose numbers are the value of one key.
struct Plain {
  std::string_view keyword;
  std::string_view key;
  std::size_t fewest;
  std::size_t most;
  std::string_view gpumd_default{};  ///< Where it is not ours.
};

constexpr std::size_t most_types = 118;
constexpr std::array plain_keywords{Plain{"cutoff", "model.cutoff", 2, 2 * most_types, "[8, 4]"},
                                    Plain{"n_max", "model.n_max", 2, 2, "[6, 6]"},
                                    Plain{"basis_size", "model.basis_size", 2, 2, "[6, 6]"},
                                    Plain{"l_max", "model.l_max", 1, 7, "[4, 2, 0]"},
                                    Plain{"neuron", "model.hidden", 1, 2, "[30]"},
                                    Plain{"zbl", "model.zbl", 1, 1},
                                    Plain{"lambda_e", "loss.lambda_e", 1, 1},
                                    Plain{"lambda_f", "loss.lambda_f", 1, 1},
                                    Plain{"lambda_v", "loss.lambda_v", 1, 1},
                                    Plain{"lambda_shear", "loss.lambda_shear", 1, 1},
                                    Plain{"lambda_1", "loss.lambda_1", 1, 1},
                                    Plain{"lambda_2", "loss.lambda_2", 1, 1},
                                    Plain{"type_weight", "loss.type_weight", 1, most_types},
                                    Plain{"force_delta", "loss.force_delta", 1, 1},
                                    Plain{"seed", "seed", 1, 1}};

constexpr std::array special_keywords{"type",
                                      "version",
                                      "model_type",
                                      "mode",
                                      "prediction",
                                      "fine_tune",
                                      "use_typewise_cutoff_zbl",
                                      "use_typewise_cutoff"};

/// They tune the optimisers and the output of GPUMD's nep and gnep.
constexpr std::array idle_keywords{
    "batch",          "population",      "generation",        "sigma0", "initial_para", "import_q_scaler",
    "save_potential", "output_interval", "output_descriptor", "epoch",  "start_lr",     "stop_lr",
    "weight_decay",   "energy_shift",    "lr_cos_restart"};

/// Unless its value is 0, the keyword belongs to this other kind of model.
struct Family {
  std::string_view keyword;
  std::string_view name;
};
constexpr std::array family_keywords{Family{"charge_mode", "charge (qNEP)"},
                                     Family{"lambda_q", "charge (qNEP)"},
                                     Family{"lambda_z", "charge (qNEP)"},
                                     Family{"vdw", "van der Waals"},
                                     Family{"charge_vdw", "charge and van der Waals"},
                                     Family{"atomic_v", "atomic dipole or polarizability"}};

template <class Table>
auto find_keyword(const Table& table, std::string_view keyword) -> const typename Table::value_type* {
  const auto found = std::ranges::find(table, keyword, &Table::value_type::keyword);
  return found == table.end() ? nullptr : &*found;
}

std::vector<std::string> all_keywords() {
  std::vector<std::string> all(special_keywords.begin(), special_keywords.end());
  all.insert(all.end(), idle_keywords.begin(), idle_keywords.end());
  for (const Plain& plain : plain_keywords) all.emplace_back(plain.keyword);
  for (const Family& family : family_keywords) all.emplace_back(family.keyword);
  return all;
}

[[noreturn]] void refuse_family(const Statement& statement, std::string_view family) {
  statement.refuse(
      fmt::format("{} asks for a {} model; only plain potentials can be trained", statement.keyword, family));
}

/// The only value, which is one of 0 to `highest`.
std::size_t option_of(const Statement& statement, int highest) {
  statement.require_count(1, 1);
  return statement.whole(0, statement.keyword, 0, highest);
}

class Translator {
 public:
  explicit Translator(const fs::path& file) : file_(file) {}

  void take(const Statement& statement) {
    lines_.resize(statement.line);
    std::string translated = translate(statement);
    if (const auto earlier = line_of_.find(statement.keyword); earlier != line_of_.end()) {
      lines_[earlier->second].clear();
      notices_.push_back(fmt::format("{}: {} replaces that of line {}, as in GPUMD", origin_of(statement),
                                     statement.keyword, earlier->second + 1));
    }
    line_of_[statement.keyword] = lines_.size() - 1;
    lines_.back() = std::move(translated);
  }

  TranslatedDeck finish() {
    if (!line_of_.contains("type")) {
      throw InputError(fmt::format("{}: the keyword type is missing; it reads like \"type 2 Pb Te\"", file_.string()));
    }
    if (predicts_) drop_training_keywords();
    add_defaults();
    add_files();
    if (!idle_.empty()) {
      notices_.push_back(
          fmt::format("{}: these keywords do not apply here and are ignored: {}; --help lists the "
                      "optimizer keys",
                      file_.string(), fmt::join(idle_, ", ")));
    }
    return {fmt::format("{}\n", fmt::join(lines_, "\n")), notices_};
  }

 private:
  [[nodiscard]] std::string origin_of(const Statement& statement) const {
    return fmt::format("{}:{}", file_.string(), statement.line);
  }

  std::string translate(const Statement& statement) {
    const std::string& keyword = statement.keyword;
    if (const Plain* plain = find_keyword(plain_keywords, keyword)) return translate_plain(statement, *plain);
    if (keyword == "type") return translate_type(statement);
    if (keyword == "fine_tune") {
      statement.require_count(1, 3);
      return "model.initial = " + toml_string(statement.values[0]);
    }
    if (keyword == "use_typewise_cutoff_zbl") {
      statement.require_count(0, 1);
      return fmt::format("model.zbl_typewise = {}", statement.values.empty() ? 0.7 : statement.number(0));
    }
    if (keyword == "prediction") {
      predicts_ = option_of(statement, 1) == 1;
      return predicts_ ? "evaluate_only = true" : "";
    }
    check_keyword_without_key(statement);
    return {};
  }

  static std::string translate_plain(const Statement& statement, const Plain& plain) {
    statement.require_count(plain.fewest, plain.most);
    std::vector<double> numbers;
    for (std::size_t index = 0; index < statement.values.size(); ++index) numbers.push_back(statement.number(index));
    if (plain.most == 1) return fmt::format("{} = {}", plain.key, numbers[0]);
    return fmt::format("{} = [{}]", plain.key, fmt::join(numbers, ", "));
  }

  static std::string translate_type(const Statement& statement) {
    statement.require_count(2, most_types + 1);
    const auto symbols = std::span(statement.values).subspan(1);
    if (statement.number(0) != static_cast<double>(symbols.size())) {
      statement.refuse(fmt::format("type announces {} elements but names {}", statement.number(0), symbols.size()));
    }
    return "model.elements = " + toml_string(fmt::format("{}", fmt::join(symbols, " ")));
  }

  void check_keyword_without_key(const Statement& statement) {
    const std::string& keyword = statement.keyword;
    if (const Family* family = find_keyword(family_keywords, keyword)) {
      if (statement.values.empty() || statement.number(0) != 0) refuse_family(statement, family->name);
    } else if (keyword == "model_type" || keyword == "mode") {
      constexpr std::array kinds{"", "dipole", "polarizability", "temperature-dependent"};
      if (const std::size_t kind = option_of(statement, 3); kind != 0) refuse_family(statement, kinds.at(kind));
    } else if (keyword == "version") {
      check_version(statement);
    } else if (keyword == "use_typewise_cutoff") {
      statement.refuse("use_typewise_cutoff is the scaled cutoff of GPUMD 4.0; give cutoff a pair for each type");
    } else if (std::ranges::find(idle_keywords, keyword) != idle_keywords.end()) {
      if (!line_of_.contains(keyword)) idle_.push_back(keyword);
    } else {
      statement.refuse(
          fmt::format("unknown keyword {}{}", cite(keyword), internal::suggestion(keyword, all_keywords())));
    }
  }

  void check_version(const Statement& statement) {
    const std::size_t version = option_of(statement, 5);
    if (version < 3) statement.refuse(fmt::format("NEP{} is another model family; write version 4", version));
    if (version != 4) {
      notices_.push_back(fmt::format("{}: version {} is ignored; the model is NEP4", origin_of(statement), version));
    }
  }

  [[nodiscard]] bool has_zbl_file() const {
    return !predicts_ && line_of_.contains("zbl") && is_present(file_.parent_path() / "zbl.in");
  }

  /// GPUMD predicts from the deck that it trained with, and the model is that of nep.txt.
  void drop_training_keywords() {
    for (const auto& [keyword, line] : line_of_) {
      if (find_keyword(plain_keywords, keyword) != nullptr || keyword == "use_typewise_cutoff_zbl")
        lines_[line].clear();
    }
  }

  void add_defaults() {
    if (predicts_ || line_of_.contains("fine_tune")) return;
    for (const Plain& plain : plain_keywords) {
      if (plain.gpumd_default.empty() || line_of_.contains(std::string(plain.keyword))) continue;
      lines_.push_back(fmt::format("{} = {}", plain.key, plain.gpumd_default));
    }
  }

  /// The name of the data set beside the deck, which may be compressed. Empty if there is none.
  [[nodiscard]] std::string data_set(const std::string& name) const {
    for (const char* ending : {"", ".gz", ".xz"}) {
      if (is_present(file_.parent_path() / (name + ending))) return name + ending;
    }
    return {};
  }

  void add_files() {
    const auto add = [&](std::string_view key, const std::string& name) {
      if (!name.empty()) lines_.push_back(fmt::format("{} = {}", key, toml_string(name)));
    };
    const std::string train = data_set("train.xyz");
    add("data.train", train.empty() ? "train.xyz" : train);
    add("data.test", data_set("test.xyz"));
    add("output.reports", ".");
    if (predicts_ && line_of_.contains("fine_tune")) lines_[line_of_["fine_tune"]].clear();
    add(predicts_ ? "model.initial" : "output.model", "nep.txt");
    if (has_zbl_file()) add("model.zbl_file", "zbl.in");
  }

  const fs::path& file_;
  std::vector<std::string> lines_;
  std::map<std::string, std::size_t> line_of_;
  std::vector<std::string> idle_;
  std::vector<std::string> notices_;
  bool predicts_ = false;
};

}  // namespace

bool is_nep_in(std::string_view contents, const fs::path& file) { return is_deck(contents, file, "type"); }

TranslatedDeck translate_nep_in(std::string_view contents, const fs::path& file) {
  Translator translator(file);
  for (const Statement& statement : statements_of(contents, file)) translator.take(statement);
  return translator.finish();
}

}  // namespace millrace::potential::detail
