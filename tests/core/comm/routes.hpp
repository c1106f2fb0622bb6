#pragma once

#include <gtest/gtest.h>

#include <string>

#include "core/comm/communicator.hpp"
#include "core/comm/detail/settings.hpp"
#include "core/exec/stream.hpp"

namespace millrace::test {

/// Runs a test on the route that this machine chooses, and staged in chunks so small that messages take many.
class OnEachRoute : public testing::TestWithParam<detail::Route> {
 public:
  const Communicator comm = Communicator::world();
  Stream stream{"test"};

 protected:
  void SetUp() override { detail::comm_settings() = {.route = GetParam(), .chunk_bytes = 1024}; }
  void TearDown() override { detail::comm_settings() = {}; }
};

inline auto all_routes() { return testing::Values(detail::Route::automatic, detail::Route::staged); }

inline std::string route_name(const testing::TestParamInfo<detail::Route>& info) {
  return info.param == detail::Route::staged ? "staged" : "automatic";
}

}  // namespace millrace::test
