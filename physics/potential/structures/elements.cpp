#include "physics/potential/structures/elements.hpp"

#include <array>
#include <cmath>

#include "physics/potential/structures/fields.hpp"

namespace millrace::potential::detail {
namespace {

constexpr std::array<std::string_view, last_element> symbols = {
    "H",  "He", "Li", "Be", "B",  "C",  "N",  "O",  "F",  "Ne", "Na", "Mg", "Al", "Si", "P",  "S",  "Cl",
    "Ar", "K",  "Ca", "Sc", "Ti", "V",  "Cr", "Mn", "Fe", "Co", "Ni", "Cu", "Zn", "Ga", "Ge", "As", "Se",
    "Br", "Kr", "Rb", "Sr", "Y",  "Zr", "Nb", "Mo", "Tc", "Ru", "Rh", "Pd", "Ag", "Cd", "In", "Sn", "Sb",
    "Te", "I",  "Xe", "Cs", "Ba", "La", "Ce", "Pr", "Nd", "Pm", "Sm", "Eu", "Gd", "Tb", "Dy", "Ho", "Er",
    "Tm", "Yb", "Lu", "Hf", "Ta", "W",  "Re", "Os", "Ir", "Pt", "Au", "Hg", "Tl", "Pb", "Bi", "Po", "At",
    "Rn", "Fr", "Ra", "Ac", "Th", "Pa", "U",  "Np", "Pu", "Am", "Cm", "Bk", "Cf", "Es", "Fm", "Md", "No",
    "Lr", "Rf", "Db", "Sg", "Bh", "Hs", "Mt", "Ds", "Rg", "Cn", "Nh", "Fl", "Mc", "Lv", "Ts", "Og"};

/// In units of 1/75 Å.
constexpr std::array<int, last_element_with_radius> radii = {
    32,  46,  120, 94,  77,  75,  71,  63,  64,  67,  140, 125, 113, 104, 110, 102, 99,  96,  176,
    154, 133, 122, 121, 110, 107, 104, 100, 99,  101, 109, 112, 109, 115, 110, 114, 117, 189, 167,
    147, 139, 132, 124, 115, 113, 113, 108, 115, 123, 128, 126, 126, 123, 132, 131, 209, 176, 162,
    147, 158, 157, 156, 155, 151, 152, 151, 150, 149, 149, 148, 153, 146, 137, 131, 123, 118, 116,
    111, 112, 113, 132, 130, 130, 136, 131, 138, 142, 201, 181, 167, 158, 152, 153, 154, 155};

}  // namespace

std::optional<int> atomic_number(std::string_view symbol) {
  for (int z = 1; z <= last_element; ++z) {
    if (same_word(symbol, symbols[z - 1])) return z;
  }
  return std::nullopt;
}

std::string_view element_symbol(int atomic_number) { return symbols.at(atomic_number - 1); }

double covalent_radius(int atomic_number) {
  // GPUMD's table has six significant digits.
  const double radius = radii.at(atomic_number - 1) / 75.0;
  const double scale = radius < 1 ? 1e6 : 1e5;
  return std::round(radius * scale) / scale;
}

}  // namespace millrace::potential::detail
