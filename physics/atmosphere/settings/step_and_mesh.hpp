#pragma once

#include <vector>

#include "physics/atmosphere/settings/settings.hpp"

// The time step and the mesh of ranks that suit a grid.

namespace millrace::atmosphere::detail {

/// A step in seconds that is stable for Earth-like winds, with room for whatever else acts.
double stable_step(int truncation, const std::vector<double>& sigma_interfaces, const Planet& planet, bool leapfrog);
/// A longer one for the dry dynamics, which the strongest of those winds divide.
double long_step(int truncation, const std::vector<double>& sigma_interfaces, const Planet& planet, bool leapfrog);

/// The longest step up to `seconds` that divides six hours, so that output falls on round times.
double round_step_down(double seconds);

/// Radians of the smallest wave that a wind covers in one step.
double courant_number(double speed, const Settings& settings);

/// Unless time.dt is given, chooses a step up to `stable` on which the records and samples of all files fall.
void resolve_step(Config& config, double stable);

struct MeshShape {
  int horizontal;
  int vertical;
  bool operator==(const MeshShape&) const = default;
};

/// The meshes that give every rank a pair of latitudes and a layer, the fastest first. If there is none, the meshes
/// that leave ranks without latitudes.
std::vector<MeshShape> possible_meshes(int ranks, int latitude_pairs, int layers);

/// Defaults parallel.mesh to the fastest, and rejects one that is not possible.
void resolve_mesh(Config& config, int ranks);
MeshShape read_mesh(const Config& config);

}  // namespace millrace::atmosphere::detail
