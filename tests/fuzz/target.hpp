#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "core/error.hpp"

namespace millrace::fuzz {

/// Each target defines this. It returns or throws InputError; any other outcome is a fault.
void parse(std::string_view bytes);

/// The name of a file that holds `bytes` until the next call.
std::string file_in_memory(std::string_view bytes);

/// Whether `action` got through without refusing its input.
template <class Action>
bool accepts(const Action& action) {
  try {
    action();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

inline void require(bool property, const char* what) {
  if (!property) throw std::logic_error(what);
}

/// For text that Millrace has written itself, a refusal is a fault.
template <class Read>
auto read_back(const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw std::logic_error(std::string("what was written is refused: ") + error.what());
  }
}

}  // namespace millrace::fuzz
