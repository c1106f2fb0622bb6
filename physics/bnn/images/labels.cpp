#include "physics/bnn/images/labels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/config/detail/words.hpp"
#include "core/error.hpp"
#include "core/io/detail/line_reader.hpp"
#include "core/text.hpp"
#include "physics/bnn/images/array_file.hpp"
#include "physics/bnn/images/catalog.hpp"

namespace millrace::bnn::detail {
namespace {

using millrace::detail::cite;
using millrace::detail::LineReader;

class ArrayLabels final : public Labels {
 public:
  explicit ArrayLabels(const std::filesystem::path& path) : name_(path.string()), file_(path) {
    if (file_.header().axes.size() > 2) {
      file_.refuse(concat("its shape ", file_.header().axes_text(), " is not that of labels"));
    }
  }

  std::optional<std::int64_t> next() override {
    const ArrayHeader& header = file_.header();
    if (given_ == header.items()) return std::nullopt;
    const std::int64_t size = header.item_size(), at_once = std::max<std::int64_t>(65536 / size, 1);
    if (given_ % at_once == 0) file_.read(given_, std::min(at_once, header.items() - given_), items_);
    const char* item = &items_[given_++ % at_once * size * header.element_bytes];
    if (size > 1) return hot_entry(item);
    const double value = header.number(item);
    if (!(std::abs(value) < 0x1p53) || value != std::floor(value)) {
      throw InputError(concat(place(), ": ", value, " is not a class number"));
    }
    return static_cast<std::int64_t>(value);
  }

  std::string place() const override { return concat(name_, ": entry ", given_ - 1); }

 private:
  std::int64_t hot_entry(const char* item) const {
    const ArrayHeader& header = file_.header();
    std::int64_t hot = -1, zeros = 0;
    for (std::int64_t entry = 0; entry < header.item_size(); ++entry) {
      const double value = header.number(item + entry * header.element_bytes);
      if (value == 1) hot = entry;
      if (value == 0) ++zeros;
    }
    if (hot < 0 || zeros + 1 != header.item_size()) {
      throw InputError(concat(place(), ": a row of labels must hold one 1 among zeros"));
    }
    return hot;
  }

  std::string name_;
  ArrayFile file_;
  std::string items_;
  std::int64_t given_ = 0;
};

/// Without quotes, and in lower case.
std::vector<std::string> cells_of(std::string_view line) {
  const std::string_view separators = line.find_first_of("\t,;") != std::string_view::npos ? "\t,;" : " ";
  std::vector<std::string> cells;
  for (std::size_t start = 0, end = 0; start < line.size(); start = end + 1) {
    end = std::min(line.find_first_of(separators, start), line.size());
    std::string cell = millrace::detail::lower_case(millrace::detail::trim(line.substr(start, end - start)));
    std::erase(cell, '"');
    cells.push_back(std::move(cell));
  }
  return cells;
}

class TextLabels final : public Labels {
 public:
  explicit TextLabels(const std::filesystem::path& path) : lines_(path) {}

  std::optional<std::int64_t> next() override {
    while (const std::optional<std::string_view> line = lines_.next()) {
      const std::optional<CatalogEntry> entry = parse_list_line(*line);
      if (!entry) continue;
      // Titles and headings, or the heading that pandas gives a series. The count of labels shows a wrong guess.
      if (at_start_ && (!entry->label || *line == ",0")) {
        heading_ = *line;
        ++headings_;
        continue;
      }
      if (at_start_) require_label_last(*line);
      if (!entry->label) lines_.refuse(cite(*line) + " does not end in a class number");
      require_row_number(*line, entry->name);
      at_start_ = false;
      return entry->label;
    }
    if (at_start_ && headings_ > 1)
      lines_.refuse(cite(heading_) + " does not end in a class number, nor does any line");
    return std::nullopt;
  }

  std::string place() const override { return concat(lines_.name(), ':', lines_.line_number()); }

 private:
  /// Under a heading such as "id,label,fold", the last number would pass for the label.
  void require_label_last(std::string_view line) const {
    const std::vector<std::string> names = cells_of(heading_), cells = cells_of(line);
    if (names.empty() || names.size() != cells.size()) return;
    constexpr std::array<std::string_view, 4> words{"label", "class", "target", "category"};
    const auto ends_heading = [&](std::string_view word) { return names.back().find(word) != std::string::npos; };
    if (std::ranges::any_of(words, ends_heading)) return;
    for (std::size_t column = 0; column + 1 < names.size(); ++column) {
      if (std::ranges::count(words, names[column]) == 0 || !parse_label(cells[column]) || cells.back().empty())
        continue;
      lines_.refuse(concat("the label must be the last column, but the heading has ", cite(names.back()), " after it"));
    }
  }

  /// Any other number at the start may be the label itself, as in "7,0" or in a table of labels and pixels.
  void require_row_number(std::string_view line, std::string_view before_label) {
    const std::optional<std::int64_t> row = parse_label(before_label.substr(0, before_label.find_first_of(" \t,;")));
    const bool follows = row && row_ ? *row == *row_ + 1 : row == row_;
    if (!at_start_ && !follows) {
      lines_.refuse(cite(line) + " leaves open which number is the label; write it alone, or last in lines that " +
                    "begin with a name or with consecutive row numbers");
    }
    row_ = row;
  }

  LineReader lines_;
  bool at_start_ = true;
  std::string heading_;  // The last of the lines that were passed over at the start.
  std::int64_t headings_ = 0;
  std::optional<std::int64_t> row_;
};

}  // namespace

std::unique_ptr<Labels> open_labels(const std::filesystem::path& file) {
  if (holds_array(file)) return std::make_unique<ArrayLabels>(file);
  return std::make_unique<TextLabels>(file);
}

bool lists_paths(const std::filesystem::path& file) {
  if (holds_array(file)) return false;
  LineReader lines(file);
  while (const std::optional<std::string_view> line = lines.next()) {
    const std::optional<CatalogEntry> entry = parse_list_line(*line);
    if (entry && entry->label) return !entry->name.empty() && !parse_label(entry->name);
  }
  return false;
}

}  // namespace millrace::bnn::detail
