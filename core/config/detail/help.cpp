#include "core/config/detail/help.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "core/config/detail/duration.hpp"
#include "core/config/detail/values.hpp"

namespace millrace::detail {
namespace {

constexpr std::size_t page_width = 110;
constexpr std::size_t text_column = 34;

/// A term, and beside it a text that is wrapped to the page.
std::string definition(std::string_view term, const std::string& text) {
  std::string result;
  std::string line = fmt::format("  {:{}}", term, text_column - 3);
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (line.size() >= text_column && line.size() + 1 + word.size() > page_width) {
      result += line + '\n';
      line.assign(text_column - 1, ' ');
    }
    line += ' ' + word;
  }
  return result + line + '\n';
}

std::string type_name(const KeySpec& key) {
  switch (key.type) {
    case KeyType::boolean:
      return "boolean";
    case KeyType::integer:
      return "integer";
    case KeyType::real:
      return "real";
    case KeyType::duration:
      return "time";
    case KeyType::choice:
      return fmt::format("one of {}", fmt::join(key.choices, " | "));
    case KeyType::path:
      return "path";
    case KeyType::reals:
      return "real or list of reals";
    case KeyType::integers:
      return "list of integers";
    case KeyType::texts:
      return key.choices.empty() ? "list of words" : fmt::format("list of {}", fmt::join(key.choices, " | "));
    case KeyType::paths:
      return "list of paths";
    default:
      return "text";
  }
}

std::string default_text(const KeySpec& key) {
  if (!key.default_note.empty()) return key.default_note;
  if (!key.fallback) return "none";
  if (key.type == KeyType::duration) return format_duration(std::get<double>(*key.fallback), key.unit);
  if (key.type == KeyType::choice) return std::get<std::string>(*key.fallback);
  return format_value(*key.fallback);
}

std::string describe_key(const KeySpec& key) {
  std::string facts = type_name(key);
  if (!key.unit.empty()) facts += fmt::format(" [{}]", key.unit);
  if (const std::string bounds = describe_bounds(key); !bounds.empty()) facts += ", " + bounds;
  facts += "; default: " + default_text(key);
  if (!key.alternative.empty()) facts += "; instead of " + key.alternative;
  return definition(key.name + (key.operational ? " *" : ""), facts) + definition("", key.doc);
}

std::string describe_verb(std::string_view app, const VerbHelp& verb) {
  std::string text = fmt::format("\n{} {}: {}\n", app, verb.name, verb.description);
  for (const KeySpec& key : verb.schema.keys()) text += describe_key(key);
  if (std::ranges::any_of(verb.schema.keys(), &KeySpec::operational)) text += "  * may change on restart\n";
  return text;
}

}  // namespace

std::string help_text(std::string_view app, std::string_view description, const std::vector<VerbHelp>& verbs) {
  std::string text = fmt::format(
      "{0}: {1}\n\n"
      "Usage: [mpirun -n N] {0} {2} [CASE.toml] [key=value ...] [--restart FILE|auto] [--profile]\n\n"
      "A key may stand in the case file, on the command line (which wins), or both. Values are TOML, and a bare\n"
      "word is a string. A time is a number in the unit shown, or has its own: \"20 min\", 6h, \"10 days\", 01:30:00.\n"
      "Relative paths in a case file start from that file.\n"
      "Exit status: 0 done, 2 bad input, 1 failed while running, 3 stopped early with a checkpoint written.\n\n"
      "Options:\n",
      app, description, verbs.size() == 1 ? verbs.front().name : "VERB");
  text += definition("--restart FILE|auto", "continue from a checkpoint; auto starts, resumes or reports the run done");
  text += definition("--profile", "print each region's time, rate and fraction of the roof");
  text += definition("--version", "print the version, back end and libraries");
  text += definition("--help, -h", "print this text");
  for (const VerbHelp& verb : verbs) text += describe_verb(app, verb);
  return text;
}

}  // namespace millrace::detail
