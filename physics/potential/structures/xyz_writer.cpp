#include "physics/potential/structures/xyz_writer.hpp"

#include <algorithm>
#include <charconv>
#include <vector>

#include "physics/potential/structures/elements.hpp"

namespace millrace::potential::detail {
namespace {

void append_numbers(std::string& text, std::span<const double> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i > 0) text += ' ';
    char digits[32];
    char* const end = std::to_chars(digits, digits + sizeof digits, values[i]).ptr;
    text.append(digits, end);
    // Readers take a bare 3 for an integer.
    if (std::all_of(digits, end, [](char c) { return c == '-' || (c >= '0' && c <= '9'); })) text += ".0";
  }
}

void append_pair(std::string& text, const char* key, std::span<const double> values) {
  const char* const quote = values.size() > 1 ? "\"" : "";
  text.append(key).append("=").append(quote);
  append_numbers(text, values);
  text.append(quote).append(" ");
}

void append_comment(std::string& text, const Frame& frame, const std::vector<XyzColumn>& columns) {
  if (frame.cell.vectors != Cell{}.vectors) {
    Tensor3 lattice{};
    for (int i = 0; i < 9; ++i) lattice[i] = frame.cell.vectors[i / 3][i % 3];
    append_pair(text, "Lattice", lattice);
  }
  text += "Properties=species:S:1";
  for (const XyzColumn& column : columns) text += ":" + column.name + ":R:" + std::to_string(column.width);
  text += ' ';
  if (frame.energy) append_pair(text, "energy", {&*frame.energy, 1});
  if (frame.virial) append_pair(text, "virial", *frame.virial);
  if (frame.weight != 1) append_pair(text, "weight", {&frame.weight, 1});
  if (frame.energy_weight != 1) append_pair(text, "energy_weight", {&frame.energy_weight, 1});
  text += frame.other_keys + "pbc=\"";
  for (const bool periodic : frame.cell.periodic) text += periodic ? "T " : "F ";
  text.back() = '"';
  text += '\n';
}

}  // namespace

void append_xyz(std::string& text, const Frame& frame, std::span<const XyzColumn> columns) {
  std::vector<XyzColumn> all{{"pos", 3, frame.positions}};
  if (!frame.forces.empty()) all.push_back({"forces", 3, frame.forces});
  all.insert(all.end(), columns.begin(), columns.end());
  text += std::to_string(frame.atoms()) + '\n';
  append_comment(text, frame, all);
  for (std::size_t atom = 0; atom < frame.elements.size(); ++atom) {
    text += element_symbol(frame.elements[atom]);
    for (const XyzColumn& column : all) {
      text += ' ';
      append_numbers(text, column.values.subspan(atom * column.width, column.width));
    }
    text += '\n';
  }
}

}  // namespace millrace::potential::detail
