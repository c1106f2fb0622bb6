#include "physics/potential/table/csv_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/config/detail/words.hpp"
#include "core/driver/detail/memory.hpp"
#include "core/error.hpp"
#include "physics/potential/table/cells.hpp"
#include "physics/potential/table/records.hpp"

namespace millrace::potential::detail {
namespace {

using millrace::detail::cite;
using millrace::detail::lower_case;

bool is_one_of(const std::string& cell, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), lower_case(cell)) != words.end();
}

bool is_missing(const std::string& cell) { return is_one_of(cell, {"", "na", "n/a", "#n/a", "nan", "null", "-"}); }

bool is_units_row(const Record& record) {
  return std::all_of(record.cells.begin(), record.cells.end(), [](const std::string& cell) {
    return is_missing(cell) || (cell.starts_with('(') && cell.ends_with(')')) ||
           (cell.starts_with('[') && cell.ends_with(']')) || cell.find_first_not_of("-=:") == std::string::npos;
  });
}

bool is_totals_row(const Record& record) {
  std::string label = *std::find_if(record.cells.begin(), record.cells.end(), [](auto& cell) { return !cell.empty(); });
  if (label.ends_with(':')) label.pop_back();
  return is_one_of(label, {"total", "totals", "grand total", "subtotal", "sum", "mean", "average"});
}

/// Finds the header among the first records: the last one before the data that is all names, and about as wide.
std::optional<std::size_t> find_header(const std::vector<Record>& records, std::size_t& first_data) {
  std::map<std::pair<int, int>, int> shapes;
  for (const Record& record : records) {
    if (!record.comment && record.numbers() > 0) ++shapes[{record.numbers(), record.filled()}];
  }
  first_data = records.size();
  if (shapes.empty()) return std::nullopt;
  const auto rarer = [](const auto& a, const auto& b) { return a.second < b.second; };
  const auto [numbers, filled] = std::max_element(shapes.rbegin(), shapes.rend(), rarer)->first;
  for (first_data = 0; records[first_data].comment || records[first_data].numbers() < numbers;) ++first_data;

  const auto is_wide = [width = filled](const Record& record) {
    const int cells = static_cast<int>(record.cells.size());
    return record.comment ? cells == width : cells >= width && record.filled() >= width - 1 && !is_units_row(record);
  };
  for (const bool in_comment : {false, true}) {
    for (std::size_t index = first_data; index-- > 0;) {
      const Record& record = records[index];
      if (record.comment == in_comment && is_wide(record) && record.numbers() == 0) return index;
    }
  }
  // Some of the names may be numbers, such as years, or there may be too few of them.
  for (std::size_t index = 0; index < first_data; ++index) {
    const Record& record = records[index];
    if (record.comment || record.filled() < 2 || is_units_row(record)) continue;
    if (is_wide(record) || index + 1 == first_data) return index;
  }
  return std::nullopt;
}

/// Gathers a column's numbers before the decimal mark is known. 1,234 and 1.234 are doubtful until then.
class ColumnBuilder {
 public:
  ColumnBuilder(std::string name, DecimalMark mark) : column_{std::move(name), {}, {}, false}, mark_(mark) {}

  void add(const std::string& cell, std::int64_t line, const Records& records) {
    const double with_point = parse_number(cell, '.').value_or(NAN);
    const double with_comma = parse_number(cell, ',').value_or(NAN);
    const bool point = mark_ != DecimalMark::comma && !std::isnan(with_point);
    const bool comma = mark_ != DecimalMark::point && !std::isnan(with_comma);
    const auto citation = [&] {
      return fmt::format("{}{} in column {}", records.place(line), cite(cell), cite(name()));
    };
    column_.has_numbers = column_.has_numbers || point || comma;
    if (point && comma && with_point != with_comma) {
      if (doubtful_.empty()) first_doubt_ = citation();
      doubtful_.emplace_back(column_.values.size(), with_comma);
      doubts_a_comma_ = doubts_a_comma_ || std::abs(with_comma) < std::abs(with_point);
    } else if (point != comma) {
      (point ? shows_point : shows_comma) = true;
      if (shows_point && shows_comma && sound())
        column_.fault = citation() + " has another decimal mark than those above";
    } else if (!point && sound()) {
      column_.fault = cell.empty() ? fmt::format("{}column {} has no value; fill it in or remove the row",
                                                 records.place(line), cite(name()))
                                   : citation() + " is not a finite number";
    }
    column_.values.push_back(point ? with_point : with_comma);
  }

  /// `of_file` is what the other columns show, if they agree. Without any evidence, a point is a decimal point unless
  /// the file is of the kind that decimal commas come in.
  Column finish(DecimalMark of_file, bool commas_likely) {
    const DecimalMark mark = shows_comma ? DecimalMark::comma : shows_point ? DecimalMark::point : of_file;
    if (mark == DecimalMark::comma) {
      for (const auto& [row, value] : doubtful_) column_.values[row] = value;
    } else if (mark == DecimalMark::automatic && !doubtful_.empty() && (doubts_a_comma_ || commas_likely) && sound()) {
      column_.fault = first_doubt_ + " may have a decimal mark or a mark of thousands; set data.decimal=point or comma";
    }
    return std::move(column_);
  }

  bool shows_point = false;
  bool shows_comma = false;

 private:
  const std::string& name() const { return column_.name; }
  bool sound() const { return column_.fault.empty(); }

  Column column_;
  DecimalMark mark_;
  /// Rows, and their values if the mark is a comma.
  std::vector<std::pair<std::size_t, double>> doubtful_;
  std::string first_doubt_;
  bool doubts_a_comma_ = false;
};

class TableBuilder {
 public:
  TableBuilder(const Records& records, std::vector<std::string> names, DecimalMark mark)
      : records_(records), names_(std::move(names)) {
    for (const std::string& name : names_) columns_.emplace_back(name, mark);
  }

  void add(const Record& record) {
    if (record.comment || record.cells == names_) return;
    if (is_totals_row(record)) return leave_out(record, "it sums up others");
    if (record.numbers() == 0) {
      // Remarks may stand above and below the data. Between rows, they are more likely a row gone wrong.
      if (rows_ == 0) return leave_out(record, "it has no numbers");
      if (!remark_) remark_ = record;
      return;
    }
    if (remark_) throw InputError(records_.place(remark_->line) + "a row without numbers stands among the data");
    if (record.cells.size() > columns_.size()) {
      throw InputError(fmt::format("{}{} cells in a table of {} columns", records_.place(record.line),
                                   record.cells.size(), columns_.size()));
    }
    if (++rows_ > most_rows_) {
      throw InputError(
          fmt::format("{}there is no room in memory for more than {} rows", records_.place(record.line), most_rows_));
    }
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      columns_[i].add(i < record.cells.size() ? record.cells[i] : std::string(), record.line, records_);
    }
  }

  Table finish(std::string source) {
    if (remark_) leave_out(*remark_, "from here on there are no numbers");
    const bool point = std::any_of(columns_.begin(), columns_.end(), [](const auto& c) { return c.shows_point; });
    const bool comma = std::any_of(columns_.begin(), columns_.end(), [](const auto& c) { return c.shows_comma; });
    const DecimalMark mark = point == comma ? DecimalMark::automatic : comma ? DecimalMark::comma : DecimalMark::point;
    Table table{std::move(source), {}, std::move(notes_)};
    for (ColumnBuilder& column : columns_) {
      table.columns.push_back(column.finish(mark, comma || records_.separator() == ';'));
    }
    return table;
  }

 private:
  void leave_out(const Record& record, std::string_view why) {
    constexpr std::size_t most_notes = 5;
    if (notes_.size() < most_notes) notes_.push_back(fmt::format("{}left out: {}", records_.place(record.line), why));
  }

  const Records& records_;
  std::vector<std::string> names_;
  std::vector<ColumnBuilder> columns_;
  std::vector<std::string> notes_;
  std::optional<Record> remark_;
  std::int64_t rows_ = 0;
  // A cell is held several times over: as read, standardised, and on the device.
  std::int64_t most_rows_ = static_cast<std::int64_t>(
      std::min(2e9, millrace::detail::allocatable_host_memory() / (40.0 * static_cast<double>(names_.size()))));
};

}  // namespace

Table read_csv(const std::filesystem::path& path, DecimalMark mark) {
  Records records(path);
  std::vector<Record> first;
  std::optional<Record> record = records.next();
  for (std::size_t bytes = 0; record && first.size() < Records::lines_examined && bytes < Records::bytes_examined;
       record = records.next()) {
    bytes += record->cells.capacity() * sizeof(std::string);
    for (const std::string& cell : record->cells) bytes += cell.size();
    first.push_back(std::move(*record));
  }
  std::size_t first_data = 0;
  const std::optional<std::size_t> header = find_header(first, first_data);
  if (first_data == first.size()) throw InputError(fmt::format("{}: found no rows of numbers", path.string()));

  const Record& model = first[header.value_or(first_data)];
  std::vector<std::string> names = model.cells;
  for (std::size_t i = 0; !header && i < names.size(); ++i) names[i] = fmt::format("column_{}", i + 1);
  TableBuilder builder(records, names, mark);
  for (std::size_t index = header ? *header + 1 : first_data; index < first.size(); ++index) builder.add(first[index]);
  for (; record; record = records.next()) builder.add(*record);
  Table table = builder.finish(path.string());
  if (table.rows() == 0) throw InputError(fmt::format("{}: found no rows of numbers", path.string()));
  if (!header)
    table.notes.push_back(records.place(model.line) + "there is no header, so the columns are column_1, ...");
  return table;
}

}  // namespace millrace::potential::detail
