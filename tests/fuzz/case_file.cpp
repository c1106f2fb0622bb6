// Case files, and one line also as a word of a command line. Settings that are taken must read back as written.
#include "tests/core/config/example_schema.hpp"
#include "tests/fuzz/target.hpp"

namespace millrace::fuzz {
namespace {

Schema schema() {
  Schema keys = test::example_schema();
  keys.texts("variables", {}, "words");
  keys.paths("models", "files");
  keys.duration("tracers.NAME.decay", 1, "a key of named tables");
  return keys;
}

void require_round_trip(const Config& config) {
  Config again(schema());
  const std::string text = config.to_toml();
  read_back([&] { again.read_case(text, "/elsewhere/case.toml"); });
  require(again.to_toml() == text, "the settings read back differently");
}

}  // namespace

void parse(std::string_view bytes) {
  static const Config blank(schema());
  Config config = blank;
  const std::string word(bytes);
  const bool is_word = word.find_first_of(std::string("\n\0", 2)) == std::string::npos;
  if (is_word && accepts([&] { config.read_assignments({word}); })) require_round_trip(config);
  config = blank;
  config.read_case(bytes, "/cases/case.toml");
  require_round_trip(config);
}

}  // namespace millrace::fuzz
