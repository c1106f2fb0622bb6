#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/sphere/sphere.hpp"
#include "core/state/state.hpp"
#include "physics/atmosphere/detail/settings.hpp"

namespace millrace::atmosphere::detail {

/// Some places of a stack, as one variable of a file.
struct StoredPart {
  FieldInfo info;
  int first;
  int count;
};

/// Names, units and axes of what the atmosphere keeps in output files and checkpoints. They are part of both formats.
class StoredFields {
 public:
  StoredFields(Sphere sphere, Settings settings) : sphere_(std::move(sphere)), settings_(std::move(settings)) {}

  /// Declares the dimensions and the global attributes.
  void describe_file(State& state, const Config& config) const;

  /// In the order of GridInputs::for_diagnostics.
  std::vector<StoredPart> output() const;

 private:
  void add_dimensions(State& state) const;
  StoredPart gridded(FieldInfo info, int first, bool layered) const;

  Sphere sphere_;
  Settings settings_;
};

}  // namespace millrace::atmosphere::detail
