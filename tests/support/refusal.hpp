#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "core/error.hpp"

namespace millrace::test {

/// Succeeds if `action` throws an InputError whose message contains `expected`.
template <class Action>
testing::AssertionResult refuses(const Action& action, std::string_view expected) {
  try {
    action();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find(expected) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message lacks <" << expected << ">: " << error.what();
  }
  return testing::AssertionFailure() << "accepted, instead of <" << expected << ">";
}

}  // namespace millrace::test
