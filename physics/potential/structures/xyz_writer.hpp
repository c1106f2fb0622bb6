#pragma once

#include <span>
#include <string>
#include <string_view>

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

/// For a frame too large to hold twice: its first two lines, of which `frame` gives all but the atoms and their
/// columns, and then each atom, whose `values` are those of all `columns` in turn.
void append_xyz_head(std::string& text, const Frame& frame, std::size_t atoms, std::span<const XyzColumn> columns,
                     const OtherColumns& others);
void append_xyz_atom(std::string& text, int element, std::span<const double> values, std::string_view other_cells);

}  // namespace millrace::potential::detail
