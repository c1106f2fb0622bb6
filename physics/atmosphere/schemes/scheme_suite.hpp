#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "physics/atmosphere/forcing/forcing_setup.hpp"
#include "physics/atmosphere/schemes/physics_column.hpp"

namespace millrace::atmosphere::detail {

/// Where the surface of forcing.kind=frierson is, among what has been declared. Any of these may be absent.
struct SurfaceHandles {
  SurfaceField temperature{absent};
  SurfaceField soil_water{absent};
  InputField land{};
  InputField co2{};
  InputField ocean_heating{};
};

/// All that acts on a column once a step, in its order: the schemes of forcing.kind=frierson, nudging, and users' own.
template <class Real>
class SchemeSuite {
 public:
  struct Entry {
    std::optional<PhysicsScheme> role;
    std::unique_ptr<SchemePart<Real>> part;
  };

  /// Collective. `declared` is that of the setup.
  SchemeSuite(ForcingSetup& setup, const ForcingDeclarations& declared, const Settings& settings,
              const SurfaceHandles& surface, const ForcingKinds<Real>& kinds);

  const std::vector<Entry>& entries() const { return entries_; }
  /// For increments over that interval.
  PhysicsFrame<Real> frame(double interval, const PhysicsMoment<Real>* moment) const;
  int places() const { return frame_.places; }
  /// The least that the built-in schemes do in a column.
  double operations() const { return operations_; }

 private:
  template <class Scheme>
  void add(const char* label, const Scheme& scheme, std::optional<PhysicsScheme> role = std::nullopt);
  /// The users' schemes that replace that one, or else that one unless it is switched off.
  template <class Scheme>
  void add_or_replace(PhysicsScheme role, const char* label, const Scheme& scheme, bool applies = true);
  bool add_users(std::optional<PhysicsScheme> role);
  void add_above_surface(const SurfaceHandles& surface);
  void add_nudging();
  void add_at_surface(const SurfaceHandles& surface);

  ForcingSetup& setup_;  // This and the kinds serve the constructor alone.
  const Settings& settings_;
  const ForcingKinds<Real>& kinds_;
  std::vector<Entry> entries_;
  PhysicsFrame<Real> frame_{};
  double operations_ = 0;
};

}  // namespace millrace::atmosphere::detail
