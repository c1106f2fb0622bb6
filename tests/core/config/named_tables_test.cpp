#include <gtest/gtest.h>

#include "core/config/config.hpp"
#include "tests/support/refusal.hpp"

namespace millrace::test {
namespace {

using Names = std::vector<std::string>;

Config with_tables(std::string_view text, const Names& assignments = {}) {
  Schema schema;
  schema.real("tracers.floor", 0, "a plain key of the family");
  schema.real("tracers.NAME.decay", 0, "rate").at_least(0);
  schema.integer("tracers.NAME.steps", std::nullopt, "length");
  schema.real("tracers.NAME.days", std::nullopt, "length");
  schema.alternatives("tracers.NAME.steps", "tracers.NAME.days");
  schema.texts("variables", {"u"}, "what to write", {"u", "v"});
  schema.paths("models", "files");
  Config config(schema);
  config.read_case(text, "/cases/case.toml");
  config.read_assignments(assignments);
  return config;
}

TEST(NamedTables, ComeInTheOrderOfMentionWithTheirDefaults) {
  const Config config = with_tables("[tracers.smoke]\ndecay = 2\n[tracers.CO2]\n", {"tracers.ash.steps=3"});
  EXPECT_EQ(config.tables("tracers"), (Names{"smoke", "CO2", "ash"}));
  EXPECT_EQ(config.real("tracers.smoke.decay"), 2);
  EXPECT_EQ(config.real("tracers.CO2.decay"), 0);
  EXPECT_FALSE(config.has("tracers.CO2.steps"));
  EXPECT_EQ(config.to_toml().find("NAME"), std::string::npos);
}

TEST(NamedTables, RefuseMistakes) {
  EXPECT_TRUE(refuses([] { with_tables("tracers.a.decoy = 1"); }, "tracers.a.decay"));
  EXPECT_TRUE(refuses([] { with_tables("tracers.a.decay = -1"); }, "case.toml:1: tracers.a.decay must be at least 0"));
  EXPECT_TRUE(refuses([] { with_tables("tracers.a = {steps = 1, days = 2}"); }, "not both"));
  EXPECT_TRUE(refuses([] { with_tables("", {"tracers.NAME.decay=1"}); }, "a name of your own"));
  EXPECT_TRUE(refuses([] { with_tables("", {"tracers.a b.decay=1"}); }, "a name of your own"));
  EXPECT_TRUE(refuses([] { with_tables("", {"tracers.floor.decay=1"}); }, "unknown key"));
}

TEST(NamedTables, KeepTheirOrderOnRestartAndNewOnesAreChanges) {
  const std::string stored = with_tables("[tracers.b]\n[tracers.a]\n").to_toml();
  Config config = with_tables("", {"tracers.c.decay=0", "tracers.a.decay=0"});
  const auto changes = config.inherit(stored, "run.ckpt");
  ASSERT_EQ(changes.size(), 1U);
  EXPECT_EQ(changes[0].key, "tracers.c.decay");
  EXPECT_EQ(with_tables(config.to_toml()).tables("tracers"), (Names{"b", "a", "c"}));
}

TEST(ListsOfWords, ReadBackFromTheirText) {
  const Config first = with_tables("variables = ['V', 'u']\nmodels = ['a \"1\".onnx', '/b.onnx']");
  const Config config = with_tables(first.to_toml());
  EXPECT_EQ(config.texts("variables"), (Names{"v", "u"}));
  EXPECT_EQ(config.paths("models"), (std::vector<std::filesystem::path>{"/cases/a \"1\".onnx", "/b.onnx"}));
  EXPECT_EQ(with_tables("", {"variables=v"}).texts("variables"), Names{"v"});
  EXPECT_EQ(with_tables("", {"variables=[v,u]"}).texts("variables"), (Names{"v", "u"}));
  EXPECT_TRUE(refuses([] { with_tables("variables = ['w']"); }, "one of u, v"));
}

}  // namespace
}  // namespace millrace::test
