#include "physics/atmosphere/detail/mesh_choice.hpp"

#include <algorithm>
#include <string>

#include "core/text.hpp"
#include "physics/atmosphere/detail/settings.hpp"

namespace millrace::atmosphere::detail {

std::vector<MeshShape> possible_meshes(int ranks, int latitude_pairs, int layers) {
  std::vector<MeshShape> meshes;
  for (int vertical = 1; vertical <= std::min(ranks, layers); ++vertical) {
    if (ranks % vertical == 0) meshes.push_back({ranks / vertical, vertical});
  }
  const auto has_idle_ranks = [&](const MeshShape& mesh) { return mesh.horizontal > latitude_pairs; };
  if (!std::all_of(meshes.begin(), meshes.end(), has_idle_ranks)) std::erase_if(meshes, has_idle_ranks);

  // The busiest rank sets the pace. Splitting layers more than doubles the data that travels, and does not shrink the
  // Legendre tables.
  const auto cost = [&](const MeshShape& mesh) {
    const int most_pairs = (latitude_pairs + mesh.horizontal - 1) / mesh.horizontal;
    return most_pairs * (mesh.vertical > 1 ? 2.0 : 1.0) / mesh.vertical;
  };
  std::stable_sort(meshes.begin(), meshes.end(),
                   [&](const MeshShape& a, const MeshShape& b) { return cost(a) < cost(b); });
  return meshes;
}

void resolve_mesh(Config& config, int ranks) {
  const auto pairs = static_cast<int>(config.integer("grid.longitudes") / 4);
  const int layers = static_cast<int>(read_sigma_interfaces(config).size()) - 1;
  const std::vector<MeshShape> meshes = possible_meshes(ranks, pairs, layers);
  const auto as_list = [](const MeshShape& mesh) { return std::vector<std::int64_t>{mesh.horizontal, mesh.vertical}; };
  config.set_default("parallel.mesh", as_list(meshes.front()));

  std::string listed;
  for (const MeshShape& mesh : meshes) {
    if (as_list(mesh) == config.integers("parallel.mesh")) return;
    listed += concat(listed.empty() ? "" : ", ", '[', mesh.horizontal, ',', mesh.vertical, ']');
  }
  config.reject("parallel.mesh", concat("[horizontal, vertical] must multiply to the number of ranks (", ranks,
                                        "), with at most one horizontal rank per pair of latitudes (", pairs,
                                        ") and one vertical rank per layer (", layers, "); possible meshes: ", listed));
}

MeshShape read_mesh(const Config& config) {
  const std::vector<std::int64_t> extents = config.integers("parallel.mesh");
  return {static_cast<int>(extents.at(0)), static_cast<int>(extents.at(1))};
}

}  // namespace millrace::atmosphere::detail
