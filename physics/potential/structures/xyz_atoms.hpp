#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "physics/potential/structures/motion.hpp"
#include "physics/potential/structures/xyz_comment.hpp"
#include "physics/potential/structures/xyz_properties.hpp"

namespace millrace::potential::detail {

/// Reads the atoms' lines of one frame. Where several columns give one quantity, they must agree. Failures are
/// InputErrors that name no file.
class XyzAtoms {
 public:
  /// With `motion`, that is read in place of the forces. All arguments must outlive it.
  XyzAtoms(const XyzComment& comment, const LabelKeys& keys, Frame& frame, Kinematics* motion);

  void read(std::string_view line);

 private:
  using Property = XyzProperties::Property;
  using Sources = std::vector<Property>;

  void keep_others(const Sources& rest);
  template <class Read>
  Vector3 agreed(const Sources& sources, const char* what, double tolerance, const Read& value_of) const;
  [[nodiscard]] Vector3 vector_at(const Property& property, std::string_view what) const;
  [[nodiscard]] double mass_at(const Property& property) const;
  [[nodiscard]] Vector3 fixed_at(const Property& property) const;
  void read_motion(int element);

  Frame& frame_;
  Kinematics* motion_;
  bool cross_checks_;
  std::optional<std::size_t> total_;  // Unknown in plain XYZ, which may have further columns.
  Sources species_, positions_, forces_, masses_, velocities_, masks_, others_;
  std::vector<std::string_view> fields_;
};

}  // namespace millrace::potential::detail
