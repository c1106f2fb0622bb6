// GPUMD's run.in. One that is taken must become valid TOML.
#include "physics/potential/md/run_in.hpp"

#include "core/config/toml.hpp"
#include "tests/fuzz/target.hpp"

void millrace::fuzz::parse(std::string_view bytes) {
  const std::string toml = potential::detail::md::md_case_as_toml(std::string(bytes), "run.in");
  read_back([&] { return internal::read_toml(toml, "run.in"); });
}
