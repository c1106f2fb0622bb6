#pragma once

#include <array>
#include <string_view>
#include <vector>

// The keys of a stage that have the name of a keyword of GPUMD, and its values as their text.

namespace millrace::potential::detail::md {

struct Keyword {
  const char* name;
  const char* doc;
};

inline constexpr std::array acting_keywords{
    Keyword{"fix", "[METHOD] GROUP: holds those atoms still"},
    Keyword{"move", "[METHOD] GROUP VX VY VZ: tows those atoms, in Å/fs"},
    Keyword{"deform", "RATE X Y Z, or three rates and the three switches: lengthens the cell, in Å a step"},
    Keyword{"change_box", "D, or DX DY DZ [EYZ EXZ EXY]: lengthens the cell in Å and shears it, as the stage begins"}};

/// In the order in which they are taken after a step.
inline constexpr std::array measuring_keywords{
    Keyword{"dump_thermo", "EVERY: thermo.out"},
    Keyword{"dump_xyz", "EVERY FILE [group METHOD GROUP] [precision double] [QUANTITY ...]: frames"},
    Keyword{"dump_exyz", "EVERY [VELOCITY [FORCE [POTENTIAL [SEPARATE]]]]: dump.xyz"},
    Keyword{"dump_position", "EVERY [group METHOD GROUP] [precision double]: movie.xyz"},
    Keyword{"dump_velocity", "EVERY [group METHOD GROUP]: velocity.out"},
    Keyword{"dump_force", "EVERY [group METHOD GROUP]: force.out"},
    Keyword{"dump_restart", "EVERY: restart.xyz"},
    Keyword{"dump_observer", "observe|average ROWS FRAMES VELOCITY FORCE: each model's view, or a run on their mean"},
    Keyword{"active", "EVERY VELOCITY FORCE UNCERTAINTY THRESHOLD: the frames on which the models disagree"},
    Keyword{"compute", "METHOD EVERY SAMPLES QUANTITY ...: means for each group"},
    Keyword{"compute_hac", "EVERY LAGS MERGED: thermal conductivity by Green-Kubo"},
    Keyword{"compute_hnemd", "EVERY FX FY FZ: thermal conductivity under that driving force, in 1/Å"},
    Keyword{"compute_shc", "EVERY LAGS AXIS POINTS OMEGA [group METHOD GROUP]: spectral heat current"},
    Keyword{"compute_viscosity", "EVERY LAGS: viscosity by Green-Kubo"},
    Keyword{"compute_dos", "EVERY LAGS OMEGA [group METHOD GROUP] [num_dos_points N]: vibrational density of states"},
    Keyword{"compute_sdc", "EVERY LAGS [group METHOD GROUP]: diffusion from the velocities"},
    Keyword{"compute_msd", "EVERY LAGS [group METHOD GROUP] [all_groups METHOD] [save_every N]: diffusion"},
    Keyword{"compute_rdf", "RADIUS BINS EVERY: radial distribution"},
    Keyword{"correct_velocity", "EVERY [METHOD]: removes the momentum and the angular momentum, of each group"}};

/// For ensemble=static.
inline constexpr std::array static_keywords{
    Keyword{"compute_cohesive", "FIRST LAST DIRECTION, or FIRST LAST POINTS above 6: energy against the cell's scale"},
    Keyword{"compute_elastic", "STRAIN [cubic]: elastic constants"},
    Keyword{"compute_phonon", "DISPLACEMENT: phonon dispersion of the replicated cell, along kpoints"}};

inline std::vector<Keyword> all_keywords() {
  std::vector<Keyword> all(acting_keywords.begin(), acting_keywords.end());
  all.insert(all.end(), measuring_keywords.begin(), measuring_keywords.end());
  all.insert(all.end(), static_keywords.begin(), static_keywords.end());
  return all;
}

/// The key of such a keyword is a list.
inline bool may_repeat(std::string_view keyword) { return keyword == "dump_xyz" || keyword == "change_box"; }

}  // namespace millrace::potential::detail::md
