#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// GPUMD's input files, nep.in and run.in: a keyword and its values on each line, and comments after #.

namespace millrace::potential::detail {

/// Whatever is wrong with it is an InputError that says where it stands.
struct Statement {
  std::string keyword;  ///< In lower case.
  std::vector<std::string> values;
  std::function<void(std::string_view why)> reject;  ///< Throws.
  std::size_t line = 0;

  [[noreturn]] void refuse(std::string_view why) const;
  void require_count(std::size_t fewest, std::size_t most) const;

  [[nodiscard]] const std::string& value(std::size_t index) const;
  /// In lower case.
  [[nodiscard]] std::string word(std::size_t index) const;
  [[nodiscard]] double number(std::size_t index) const;
  /// `what` names the value in a refusal.
  [[nodiscard]] double number(std::size_t index, std::string_view what, double lowest, double highest) const;
  [[nodiscard]] std::int64_t whole(std::size_t index, std::string_view what, double lowest, double highest) const;
  /// False if the statement ends before it.
  [[nodiscard]] bool flag(std::size_t index) const {
    return index < values.size() && whole(index, "a switch", 0, 1) == 1;
  }
  [[nodiscard]] std::string text() const;
};

std::vector<std::string> words_of(std::string_view text);

std::vector<Statement> statements_of(std::string_view contents, const std::filesystem::path& file);

/// Whether the case file is no TOML, by its ending or else by a statement with that keyword.
bool is_deck(std::string_view contents, const std::filesystem::path& file, std::string_view keyword);

}  // namespace millrace::potential::detail
