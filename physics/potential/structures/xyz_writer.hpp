#pragma once

#include <span>
#include <string>

#include "physics/potential/structures/frame.hpp"

namespace millrace::potential::detail {

/// A further property, with `width` numbers for each atom.
struct XyzColumn {
  std::string name;
  int width;
  std::span<const double> values;
};

/// Appends a frame and the labels that it has as extended XYZ. Numbers read back exactly.
void append_xyz(std::string& text, const Frame& frame, std::span<const XyzColumn> columns = {});

}  // namespace millrace::potential::detail
