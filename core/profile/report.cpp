#include "core/profile/detail/report.hpp"

#include <algorithm>
#include <cmath>

namespace millrace::detail {
namespace {

bool declares_work(const RegionTotal& region) { return region.operations > 0 || region.bytes > 0; }

/// What follows for a region from those inside it.
struct Derived {
  double own_seconds = 0;
  double other_activities_seconds = 0;
  Work work;
  Bound bound;
};

void add_work(Work& sum, const Work& part) {
  const auto is_bits = [](const Work& work) { return work.arithmetic == Arithmetic::bits; };
  if (sum.operations == 0) sum.arithmetic = part.arithmetic;
  sum.operations += part.operations != 0 && is_bits(sum) != is_bits(part) ? std::nan("") : part.operations;
  sum.bytes += part.bytes;
}

std::vector<Derived> derive(const std::vector<RegionTotal>& regions, const Roofs& roofs) {
  std::vector<Derived> derived(regions.size());
  for (std::size_t i = regions.size(); i-- > 0;) {
    const RegionTotal& region = regions[i];
    Derived& mine = derived[i];
    // A GPU's time and the host's overlap, so what is inside a region can exceed it.
    mine.own_seconds = std::max(mine.own_seconds + region.seconds, 0.0);
    if (mine.other_activities_seconds >= region.seconds) mine.other_activities_seconds = 0;
    if (declares_work(region)) {
      mine.work = {region.operations, region.bytes, region.arithmetic};
      if (region.activity == Activity::compute) mine.bound = roofs.bound(mine.work, region.calls);
    }
    if (region.parent == no_parent || region.beside_parent) continue;
    Derived& parent = derived[region.parent];
    const bool alike = regions[region.parent].activity == region.activity;
    parent.own_seconds -= region.seconds;
    parent.other_activities_seconds += alike ? mine.other_activities_seconds : region.seconds;
    if (!alike) continue;
    add_work(parent.work, mine.work);
    parent.bound.seconds += mine.bound.seconds;
  }
  return derived;
}

/// The regions of all ranks as one tree.
class Tree {
 public:
  void add(const RankRecording& rank, const std::vector<Derived>& derived) {
    std::vector<std::size_t> node_of;
    for (std::size_t i = 0; i < rank.regions.size(); ++i) {
      const RegionTotal& region = rank.regions[i];
      node_of.push_back(find(region.parent == no_parent ? root : node_of[region.parent], rank.labels[i], region));
      Node& node = nodes_[node_of.back()];
      ProfileRow& row = node.row;
      row.declares_work = row.declares_work || declares_work(region);
      row.calls += region.calls;
      row.seconds.add(region.seconds);
      row.active_seconds += region.seconds - derived[i].other_activities_seconds;
      add_work(node.work, derived[i].work);
      row.bound.seconds += derived[i].bound.seconds;
      if (row.bound.roof.empty()) row.bound.roof = derived[i].bound.roof;
    }
  }

  void append_rows(std::vector<ProfileRow>& rows, std::size_t parent = root) const {
    for (const std::size_t child : nodes_[parent].children) {
      const Node& node = nodes_[child];
      ProfileRow& row = rows.emplace_back(node.row);
      row.operations = node.work.operations;
      row.bytes = node.work.bytes;
      row.arithmetic = node.work.arithmetic;
      append_rows(rows, child);
    }
  }

 private:
  struct Node {
    ProfileRow row;
    Work work{};
    std::vector<std::size_t> children{};
  };
  static constexpr std::size_t root = 0;

  std::size_t find(std::size_t parent, const std::string& label, const RegionTotal& region) {
    for (const std::size_t child : nodes_[parent].children) {
      const ProfileRow& row = nodes_[child].row;
      if (row.label == label && row.activity == region.activity && row.arithmetic == region.arithmetic) return child;
    }
    nodes_[parent].children.push_back(nodes_.size());
    nodes_.push_back({{label, nodes_[parent].row.depth + 1, region.activity, region.arithmetic}});
    return nodes_.size() - 1;
  }

  std::vector<Node> nodes_{{{.label = "", .depth = -1}}};
};

void add_spread(Summary::Row& row, const Spread& seconds, double wall_seconds) {
  row.insert(row.end(), {{"seconds", seconds.mean()},
                         {"min_seconds", seconds.min},
                         {"max_seconds", seconds.max},
                         {"share", seconds.mean() / wall_seconds}});
}

Summary::Row summary_row(const ProfileRow& row, double wall_seconds) {
  const double ranks = row.seconds.ranks;
  Summary::Row members{{"region", row.label},
                       {"depth", row.depth},
                       {"activity", name_of(row.activity)},
                       {"ranks", row.seconds.ranks},
                       {"calls", static_cast<double>(row.calls) / ranks}};
  add_spread(members, row.seconds, wall_seconds);
  members.insert(members.end(), {{"declares_work", row.declares_work},
                                 {"arithmetic", name_of(row.arithmetic)},
                                 {"operations", row.operations / ranks},
                                 {"bytes", row.bytes / ranks},
                                 {"operations_per_second", row.operations_per_second()},
                                 {"bytes_per_second", row.bytes_per_second()},
                                 {"intensity", row.intensity()},
                                 {"roof", row.bound.roof},
                                 {"roof_fraction", row.bound.seconds > 0 ? row.roof_fraction() : std::nan("")}});
  return members;
}

}  // namespace

void Spread::add(double seconds) {
  ++ranks;
  sum += seconds;
  min = std::min(min, seconds);
  max = std::max(max, seconds);
}

ProfileReport make_report(const std::vector<RankRecording>& ranks, const Roofs& roofs, double wall_seconds) {
  ProfileReport report{{}, {}, roofs, static_cast<int>(ranks.size()), wall_seconds};
  Tree tree;
  for (const RankRecording& rank : ranks) {
    const std::vector<Derived> derived = derive(rank.regions, roofs);
    tree.add(rank, derived);
    std::array<double, activity_names.size()> seconds{};
    for (std::size_t i = 0; i < derived.size(); ++i) {
      seconds.at(static_cast<std::size_t>(rank.regions[i].activity)) += derived[i].own_seconds;
    }
    for (std::size_t i = 0; i < seconds.size(); ++i) report.activities[i].add(seconds[i]);
  }
  tree.append_rows(report.rows);
  return report;
}

void add_to_summary(const ProfileReport& report, Summary& summary) {
  for (const ProfileRow& row : report.rows) summary.add_row("profile", summary_row(row, report.wall_seconds));
  for (std::size_t i = 0; i < activity_names.size(); ++i) {
    Summary::Row row{{"activity", activity_names[i]}};
    add_spread(row, report.activities[i], report.wall_seconds);
    summary.add_row("activities", row);
  }
  add_to_summary(report.roofs, summary);
}

void add_to_summary(const Roofs& roofs, Summary& summary) {
  for (std::size_t i = 0; i < arithmetic_names.size(); ++i) {
    summary.add_row("roofs",
                    {{"roof", arithmetic_names[i]}, {"operations_per_second", roofs.operations_per_second[i]}});
  }
  for (const MemoryLevel& level : roofs.levels) {
    Summary::Row row{{"roof", level.name}, {"bytes_per_second", level.bytes_per_second}};
    if (level.capacity_bytes > 0) row.emplace_back("capacity_bytes", level.capacity_bytes);
    summary.add_row("roofs", row);
  }
}

}  // namespace millrace::detail
