#pragma once

#include <sstream>
#include <string>

namespace millrace {

/// Joins values as a stream prints them. For messages in files that nvcc compiles, where fmt is not usable.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace millrace
