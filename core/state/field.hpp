#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/io/description.hpp"

namespace millrace {

/// The entries of one dimension that this rank holds. There may be none.
struct Axis {
  enum class Kind { whole, block, indexed };

  static Axis whole(std::string dimension) { return {std::move(dimension), Kind::whole}; }
  static Axis block(std::string dimension, std::int64_t begin, std::int64_t count) {
    return {std::move(dimension), Kind::block, begin, count};
  }
  /// `indices` are global and ascending.
  template <class Indices>
  static Axis indexed(std::string dimension, const Indices& indices) {
    return {std::move(dimension), Kind::indexed, 0, 0, {indices.begin(), indices.end()}};
  }

  std::string dimension;
  Kind kind = Kind::whole;
  std::int64_t begin = 0;
  std::int64_t count = 0;
  std::vector<std::int64_t> indices{};
};

enum class Output {
  none,
  every_record,
  once  ///< Constant in time, like orography: stored without a time axis.
};

/// What a module says about one array. Each entry needs an owner; ranks that hold the same entries hold equal values.
struct FieldInfo {
  std::string name;
  std::string units{};
  std::string long_name{};
  std::string standard_name{};
  std::vector<Axis> axes{};  ///< Slowest first. With whole axes only, the field is replicated.
  Output output = Output::none;
  bool checkpoint = true;
  /// Per axis, the entries at each end of the View that are not part of the field. They are not stored.
  std::vector<std::int64_t> halo{};
  /// Only Module::prepare_output writes to the field. It is not checkpointed, and steps go on while it is copied out.
  bool diagnostic = false;
  Attributes attributes{};
};

}  // namespace millrace
