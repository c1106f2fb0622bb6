#include "core/config/detail/command_line.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <filesystem>

#include "core/config/detail/words.hpp"
#include "core/error.hpp"

namespace millrace::detail {
namespace {

/// Fills in the options and returns the other words.
std::vector<std::string> take_options(int argc, const char* const* argv, CommandLine& line) {
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_extras();
  parser.add_flag("-h,--help", line.help);
  parser.add_flag("--version", line.version);
  parser.add_flag("--profile", line.profile);
  std::string restart;
  const CLI::Option* restart_option = parser.add_option("--restart", restart);
  constexpr const char* restart_usage = "--restart takes one checkpoint file, or the word auto";
  try {
    parser.parse(argc, argv);
  } catch (const CLI::ArgumentMismatch&) {
    throw InputError(restart_usage);
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("command line: {}", error.what()));
  }
  if (restart_option->count() > 0) {
    if (restart.empty() || restart.starts_with("--")) throw InputError(restart_usage);
    line.restart = lower_case(restart) == "auto" ? "auto" : restart;
  }
  std::vector<std::string> words = parser.remaining();
  std::erase(words, "--");
  return words;
}

[[noreturn]] void refuse_option(const std::string& word) {
  std::string advice = suggestion(word.substr(0, word.find('=')), {"--restart", "--profile", "--help", "--version"});
  if (advice.empty()) advice = "; settings are written key=value, without dashes, and --help lists them";
  throw InputError(fmt::format("unknown option {}{}", cite(word), advice));
}

/// A case file's path may hold an = too, as in dt=600/case.toml, which only the file's presence tells from a setting.
bool is_case_file(const std::string& word) {
  if (word.find('=') == std::string::npos) return true;
  const bool path_before_equals = word.find('/') < word.find('=');
  std::error_code ignored;
  return path_before_equals || (lower_case(word).ends_with(".toml") && std::filesystem::exists(word, ignored));
}

void check_verb(const std::string& verb, const std::vector<std::string>& verbs) {
  if (std::ranges::find(verbs, verb) != verbs.end()) return;
  const std::string advice = suggestion(verb, verbs);
  if (!advice.empty()) throw InputError(fmt::format("unknown verb {}{}", cite(verb), advice));
  throw InputError(fmt::format("the first word must be a verb ({}){}; see --help", fmt::join(verbs, ", "),
                               verb.empty() ? "" : ", not " + cite(verb)));
}

void take_word(const std::string& word, CommandLine& line) {
  if (word.empty() || word.starts_with('=')) {
    throw InputError(fmt::format("unexpected word {}; write key=value without spaces around the =", cite(word)));
  }
  if (!is_case_file(word)) {
    line.assignments.push_back(word);
    return;
  }
  if (line.case_file || (!line.assignments.empty() && !lower_case(word).ends_with(".toml"))) {
    throw InputError(
        fmt::format("unexpected word {}; give at most one case file, then key=value settings, and quote a value that "
                    "has spaces, as in time.dt=\"20 min\"",
                    cite(word)));
  }
  line.case_file = word;
}

}  // namespace

CommandLine parse_command_line(int argc, const char* const* argv, const std::vector<std::string>& verbs) {
  CommandLine line;
  const std::vector<std::string> words = take_options(argc, argv, line);
  const std::string first = words.empty() ? "" : words.front();
  if (line.help || line.version || first == "help") {
    line.help = line.help || first == "help";
    const auto verb = std::ranges::find_first_of(words, verbs);
    if (verb != words.end()) line.verb = *verb;
    return line;
  }
  for (const std::string& word : words) {
    if (word.starts_with('-')) refuse_option(word);
  }
  check_verb(first, verbs);
  line.verb = first;
  for (std::size_t i = 1; i < words.size(); ++i) take_word(words[i], line);
  return line;
}

}  // namespace millrace::detail
