#pragma once

#include <gtest/gtest.h>

#include <iostream>

#include "core/comm/communicator.hpp"
#include "core/text.hpp"

namespace millrace::test {

/// Prints failures only, with the rank that met them.
class RankPrinter : public testing::EmptyTestEventListener {
 public:
  explicit RankPrinter(int rank) : rank_(rank) {}

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.failed()) std::cerr << concat("[ rank ", rank_, " ] ", result);
  }

 private:
  int rank_;
};

/// Leaves the full report to rank 0. The launcher fails the job when any rank returns a failure.
inline void report_from_first_rank() {
  const int rank = Communicator::world().rank();
  if (rank == 0) return;
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new RankPrinter(rank));
}

}  // namespace millrace::test
