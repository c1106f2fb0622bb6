#pragma once

// Molecular dynamics works in Å, fs, amu and eV. The values are those of CODATA 2018.

namespace millrace::potential::detail::md {

/// eV/K
inline constexpr double boltzmann = 8.617333262e-5;
/// One amu Å²/fs², in eV.
inline constexpr double kinetic_unit = 103.64269652680505;
/// One eV/Å³, in GPa.
inline constexpr double gigapascals = 160.2176634;
/// One amu/Å³, in g/cm³.
inline constexpr double grams_per_cubic_centimetre = 1.6605390666;
/// One eV, in kJ/mol.
inline constexpr double kilojoules_per_mole = 96.48533212;

}  // namespace millrace::potential::detail::md
