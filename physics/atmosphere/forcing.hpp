#pragma once

#include <memory>
#include <utility>

#include "physics/atmosphere/atmosphere.hpp"
#include "physics/atmosphere/column/column_verb.hpp"
#include "physics/atmosphere/forcing/forcing_setup.hpp"
#include "physics/atmosphere/schemes/physics_column.hpp"

// A forcing is a class template F<Real> with
//   - `explicit F(ForcingSetup&)`, which reads its keys and declares its fields;
//   - `KOKKOS_FUNCTION void operator()(Column<Real>&) const`, which adds tendencies;
//   - optionally `static void describe(Schema&)`, which declares keys that begin with "forcing.".
// A scheme is the same, but takes a PhysicsColumn<Real>& once a step and adds increments. It may have a
// `static constexpr PhysicsScheme replaces`.
// docs/extending.md has examples.

namespace millrace::atmosphere {
namespace detail {

template <class Real, class Forcing>
std::unique_ptr<ColumnPart<Real>> make_forcing(ForcingSetup& setup) {
  using Body = ForcedColumns<Real, Forcing>;
  return std::make_unique<ColumnPartOf<Real, Body>>("millrace::atmosphere::forcing", Body{Forcing(setup)}, 0);
}

template <class Real, class Scheme>
std::unique_ptr<SchemePart<Real>> make_scheme(ForcingSetup& setup) {
  return std::make_unique<SchemePartOf<Real, Scheme>>("millrace::atmosphere::scheme", Scheme(setup));
}

/// A forcing whose operator() is a template gives tendencies, and must not be tried on a PhysicsColumn.
template <class Real, class Forcing>
constexpr bool is_scheme() {
  if constexpr (requires { &Forcing::operator(); }) {
    return std::is_invocable_v<const Forcing&, PhysicsColumn<Real>&>;
  } else {
    return false;
  }
}

template <class Real, class Forcing>
void add_kind(ForcingKinds<Real>& kinds) {
  if constexpr (!is_scheme<Real, Forcing>()) {
    kinds.tendencies.push_back(&make_forcing<Real, Forcing>);
  } else if constexpr (requires { Forcing::replaces; }) {
    kinds.schemes.push_back({&make_scheme<Real, Forcing>, Forcing::replaces});
  } else {
    kinds.schemes.push_back({&make_scheme<Real, Forcing>, std::nullopt});
  }
}

template <class Real, template <class> class... Forcings>
ForcingKinds<Real> forcing_kinds() {
  ForcingKinds<Real> kinds;
  (add_kind<Real, Forcings<Real>>(kinds), ...);
  return kinds;
}

template <class Real, template <class> class... Forcings>
std::unique_ptr<Module> make_forced_atmosphere(const Context& context, State& state) {
  return std::make_unique<Atmosphere<Real>>(context, state, forcing_kinds<Real, Forcings...>());
}

template <class Forcing>
void describe_forcing([[maybe_unused]] Schema& schema) {
  if constexpr (requires { &Forcing::describe; }) Forcing::describe(schema);
}

template <template <class> class... Forcings>
void describe_forced_atmosphere(Schema& schema) {
  (describe_forcing<Forcings<double>>(schema), ...);
  Atmosphere<double>::describe(schema);
}

}  // namespace detail

/// The whole of main() for a program like millrace-atmos in which these forcings act, on top of `forcing.kind`.
template <template <class> class... Forcings>
int run_with_forcings(int argc, char** argv, const AppInfo& app) {
  Verb verb = module_verb<Atmosphere>("run", "Start or continue a simulation");
  verb.describe = &detail::describe_forced_atmosphere<Forcings...>;
  verb.module.front().create = &detail::make_forced_atmosphere<float, Forcings...>;
  verb.module.back().create = &detail::make_forced_atmosphere<double, Forcings...>;
  for (auto& type : verb.module) type.resolve = &detail::AtmosphereKeys::resolve_with_forcings;
  Verb column = column_verb(detail::forcing_kinds<float, Forcings...>(), detail::forcing_kinds<double, Forcings...>());
  column.describe = [describe = column.describe](Schema& schema) {
    (detail::describe_forcing<Forcings<double>>(schema), ...);
    describe(schema);
  };
  return run_program(argc, argv, app, {std::move(verb), std::move(column)});
}

}  // namespace millrace::atmosphere
