#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/config/config.hpp"

namespace millrace::test {

/// A key of every kind.
inline Schema example_schema() {
  Schema schema;
  schema.real("kappa", 1.0, "diffusivity").unit("m2/s").positive();
  schema.real("offset", 0.0, "any number");
  schema.integer("seed", 0, "any integer");
  schema.integer("grid.truncation", 42, "largest wavenumber").range(10, 2047);
  schema.integer("grid.levels", 20, "even layers").at_least(1);
  schema.reals("grid.sigma_interfaces", std::nullopt, "given layers").range(0, 1);
  schema.alternatives("grid.levels", "grid.sigma_interfaces");
  schema.reals("reference_temperature", 288.0, "one, or one per layer");
  schema.choice("equations", "primitive", {"primitive", "shallow_water"}, "what is solved");
  schema.duration("time.dt", std::nullopt, "step").positive().default_note("stable for the grid");
  schema.duration("time.duration", 864000, "length").operational();
  schema.integer("time.steps", std::nullopt, "length").operational();
  schema.alternatives("time.duration", "time.steps");
  schema.duration("md.dt", 1, "step").unit("fs");
  schema.path("initial.file", std::nullopt, "where to start");
  schema.path("output.file", std::nullopt, "where to write").operational();
  schema.text("title", "", "free text");
  schema.boolean("overwrite", false, "replace files").per_job();
  schema.integers("parallel.mesh", std::nullopt, "ranks").at_least(1).per_job();
  return schema;
}

inline Config configure(std::string_view case_text, const std::vector<std::string>& assignments = {}) {
  Config config(example_schema());
  config.read_case(case_text, "/cases/case.toml");
  config.read_assignments(assignments);
  return config;
}

}  // namespace millrace::test
