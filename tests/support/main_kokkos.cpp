#include <gtest/gtest.h>

#include "core/exec/runtime.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const millrace::Runtime runtime;
  return RUN_ALL_TESTS();
}
