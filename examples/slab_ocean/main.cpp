// A slab ocean under the atmosphere: the sun warms it, it radiates to space, and it shares heat with the lowest layer.

#include <cmath>
#include <numbers>

#include "physics/atmosphere/forcing.hpp"

using millrace::atmosphere::Column;
using millrace::atmosphere::Diagnostic;
using millrace::atmosphere::ForcingSetup;
using millrace::atmosphere::SurfaceField;

template <class Real>
struct SlabOcean {
  static void describe(millrace::Schema& keys) {
    keys.real("forcing.slab.depth", 10, "of the mixed layer").unit("m").positive();
    keys.real("forcing.slab.exchange", 10, "heat flux into the air per degree").unit("W/(m2 K)").at_least(0);
    keys.real("forcing.slab.sunlight", 240, "absorbed, in the global mean").unit("W/m2").at_least(0);
    keys.real("forcing.slab.emission", 210, "radiation to space at 0 C").unit("W/m2");
    keys.real("forcing.slab.feedback", 2, "its rise per degree").unit("W/(m2 K)");
    keys.duration("forcing.slab.year", 360 * 86400.0, "period of the seasons").positive();
  }

  explicit SlabOcean(ForcingSetup& setup) {
    const millrace::Config& keys = setup.config();
    capacity = 4.0e6 * keys.real("forcing.slab.depth");  // of sea water, in J/(m2 K)
    exchange = keys.real("forcing.slab.exchange");
    sunlight = keys.real("forcing.slab.sunlight");
    emission = keys.real("forcing.slab.emission");
    feedback = keys.real("forcing.slab.feedback");
    frequency = 2 * std::numbers::pi / keys.duration("forcing.slab.year");
    air_capacity = keys.real("planet.gas_constant") / keys.real("planet.kappa") / keys.real("planet.gravity");
    sea = setup.surface_field({"sst", "K", "sea surface temperature", "sea_surface_temperature"},
                              [](double latitude, double) { return 302 - 30 * std::pow(std::sin(latitude), 2); });
    flux = setup.surface_diagnostic({"sensible_heat_flux", "W m-2", "heat flux from the sea into the air"});
  }

  KOKKOS_FUNCTION void operator()(Column<Real>& column) const {
    const int lowest = column.layers() - 1;
    const Real mu = column.sin_latitude();
    const Real season = sin(frequency * column.time());
    const Real absorbed = sunlight * (1 - Real(0.24) * (3 * mu * mu - 1) + Real(0.4) * season * mu);
    const Real emitted = emission + feedback * (column.value(sea) - Real(273.15));
    const Real sensible = exchange * (column.value(sea) - column.temperature(lowest));

    column.add(sea, (absorbed - emitted - sensible) / capacity);
    column.add_temperature(lowest, sensible / (air_capacity * column.thickness(lowest) * column.surface_pressure()));
    column.set(flux, sensible);
  }

  Real capacity, exchange, sunlight, emission, feedback, air_capacity;
  double frequency;
  SurfaceField sea;
  Diagnostic flux;
};

int main(int argc, char** argv) {
  return millrace::atmosphere::run_with_forcings<SlabOcean>(
      argc, argv, {"millrace-slab-ocean", "The spectral atmosphere over a slab ocean"});
}
