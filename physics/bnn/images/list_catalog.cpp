#include <algorithm>
#include <cmath>
#include <utility>

#include "core/config/detail/numbers.hpp"
#include "core/config/detail/words.hpp"
#include "core/io/detail/line_reader.hpp"
#include "core/text.hpp"
#include "physics/bnn/images/catalog.hpp"

namespace millrace::bnn::detail {
namespace {

namespace fs = std::filesystem;
using millrace::detail::cite;
using millrace::detail::trim;

constexpr std::string_view separators = " \t,;";
constexpr std::size_t longest_path = 4096;

std::string unquoted(std::string_view text) {
  if (text.size() < 2 || !text.starts_with('"') || !text.ends_with('"')) return std::string(text);
  std::string inner;
  for (std::size_t at = 1; at + 1 < text.size(); at += text.substr(at, 2) == "\"\"" ? 2 : 1) inner += text[at];
  return inner;
}

std::string_view without_trailing_separators(std::string_view text) {
  return text.substr(0, text.find_last_not_of(separators) + 1);
}

class ListCatalog final : public Catalog {
 public:
  ListCatalog(const fs::path& list, fs::path root) : lines_(list), root_(std::move(root)) {}

  std::optional<CatalogEntry> next() override {
    while (const std::optional<std::string_view> line = lines_.next()) {
      std::optional<CatalogEntry> entry = parse_list_line(*line);
      if (!entry) continue;
      // After a title, only a line of several words can be the heading.
      const bool may_head =
          std::exchange(at_start_, false) || line->find_first_of(separators) != std::string_view::npos;
      if (!labelled_.has_value() && may_head && is_heading(*entry)) continue;
      if (entry->name.empty()) lines_.refuse("a label without a path; each line is `path label`");
      if (entry->name.size() > longest_path) lines_.refuse(concat("a path is limited to ", longest_path, " bytes"));
      if (!labelled_) labelled_ = entry->label.has_value();
      if (*labelled_ != entry->label.has_value()) {
        lines_.refuse(cite(*line) + (*labelled_ ? " does not end in a class number, as the lines before it do"
                                                : " ends in a class number, unlike the lines before it"));
      }
      entry->file = locate(entry->name);
      return entry;
    }
    return std::nullopt;
  }

  std::string place() const override { return concat(lines_.name(), ':', lines_.line_number()); }

 private:
  bool is_heading(const CatalogEntry& first) const {
    std::error_code absent;
    return !first.label && first.name.find_first_of("./\\") == std::string::npos &&
           !fs::exists(root_ / first.name, absent);
  }

  /// A list made on Windows has backslashes.
  fs::path locate(std::string name) const {
    std::error_code absent;
    if (name.find('\\') != std::string::npos && !fs::exists(root_ / name, absent))
      std::ranges::replace(name, '\\', '/');
    return root_ / name;
  }

  millrace::detail::LineReader lines_;
  fs::path root_;
  bool at_start_ = true;
  std::optional<bool> labelled_;
};

}  // namespace

std::optional<std::int64_t> parse_label(std::string_view word) {
  const std::optional<double> value = millrace::detail::signed_number_in<double>(word);
  if (!value || !(std::abs(*value) < 0x1p53) || *value != std::floor(*value)) return std::nullopt;
  return static_cast<std::int64_t>(*value);
}

std::optional<CatalogEntry> parse_list_line(std::string_view line) {
  line = without_trailing_separators(trim(line));
  if (line.empty()) return std::nullopt;
  const std::size_t last_word = line.find_last_of(separators) + 1;
  const std::string word = unquoted(line.substr(last_word));
  const std::string path = unquoted(without_trailing_separators(line.substr(0, last_word)));
  const std::optional<std::int64_t> label = parse_label(word);
  // A file's name may begin with #, but is then not followed by a blank.
  const bool names_a_file = label && line.find_first_of("# \t", 1) > 1 && path.find('.') != std::string::npos;
  if (line.starts_with('#') && !names_a_file) return std::nullopt;
  return CatalogEntry{.name = label ? path : unquoted(line), .label = label};
}

std::unique_ptr<Catalog> open_list(const fs::path& list, const fs::path& root) {
  return std::make_unique<ListCatalog>(list, root);
}

}  // namespace millrace::bnn::detail
