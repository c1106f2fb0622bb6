#pragma once

#include <vector>

#include "core/config/config.hpp"

namespace millrace::atmosphere::detail {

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
