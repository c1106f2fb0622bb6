#include "physics/potential/md/observables.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "physics/potential/structures/elements.hpp"

namespace millrace::potential::detail::md {

double Thermo::pressure(int component) const {
  return gigapascals * (motion.at(component) + virial.at(component)) / cell.volume();
}

std::string thermo_heading(const System& system) {
  std::string text =
      "# millrace thermo 1\nstep,stage,time_fs,temperature_K,kinetic_energy_eV,potential_energy_eV,total_energy_eV";
  if (system.has_volume()) {
    text += ",pressure_GPa,pxx_GPa,pyy_GPa,pzz_GPa,pxy_GPa,pyz_GPa,pzx_GPa,volume_A3,density_g_cm3,a_A,b_A,c_A";
  }
  return text + (system.models.size() > 1 ? ",force_spread_eV_A\n" : "\n");
}

std::string thermo_row(const System& system, const Thermo& thermo) {
  std::vector<double> numbers{thermo.temperature, thermo.kinetic_energy, thermo.potential_energy,
                              thermo.total_energy()};
  if (system.has_volume()) {
    numbers.push_back(thermo.pressure());
    for (int component = 0; component < 6; ++component) numbers.push_back(thermo.pressure(component));
    numbers.push_back(thermo.cell.volume());
    numbers.push_back(grams_per_cubic_centimetre * system.facts.mass / thermo.cell.volume());
    for (const Vector3& vector : thermo.cell.vectors) numbers.push_back(std::sqrt(internal::dot(vector, vector)));
  }
  if (system.models.size() > 1) numbers.push_back(thermo.force_spread);
  return fmt::format("{},{},{:.15g},{}\n", thermo.step, thermo.stage + 1, thermo.time, fmt::join(numbers, ","));
}

std::string distribution_table(const System& system, std::span<const double> weighted_pairs, double samples,
                               double radius, bool as_gpumd) {
  const char separator = as_gpumd ? ' ' : ',';
  const std::size_t types = system.elements.size();
  const std::size_t bins = weighted_pairs.size() / (types * types);
  std::vector<std::size_t> order(types);
  std::iota(order.begin(), order.end(), 0);
  if (as_gpumd) {
    const std::vector<int>& of_model = system.models.front().architecture.elements;
    std::ranges::sort(order, {}, [&](std::size_t type) { return std::ranges::find(of_model, system.elements[type]); });
  }
  std::string text = as_gpumd ? "#radius total" : "# millrace rdf 1\ndistance_A,g";
  for (std::size_t a = 0; a < types; ++a) {
    for (std::size_t b = a; b < types; ++b) {
      text += fmt::format("{}{}-{}", as_gpumd ? " " : ",g_", element_symbol(system.elements[order[a]]),
                          element_symbol(system.elements[order[b]]));
    }
  }
  text += '\n';
  const double width = radius / static_cast<double>(bins);
  for (std::size_t bin = 0; bin < bins; ++bin) {
    const double inner = width * static_cast<double>(bin);
    const double shell = 4 * std::numbers::pi / 3 * (std::pow(inner + width, 3) - std::pow(inner, 3));
    double all = 0;
    std::string partials;
    for (std::size_t a = 0; a < types; ++a) {
      for (std::size_t b = 0; b < types; ++b) {
        const double pairs = weighted_pairs[(order[a] * types + order[b]) * bins + bin] / (samples * shell);
        all += pairs;
        if (b < a) continue;
        partials +=
            fmt::format("{}{:.8g}", separator,
                        pairs / static_cast<double>(system.atoms_of_type[order[a]] * system.atoms_of_type[order[b]]));
      }
    }
    const auto atoms = static_cast<double>(system.facts.atoms);
    text += fmt::format("{:.10g}{}{:.8g}{}\n", inner + width / 2, separator, all / (atoms * atoms), partials);
  }
  return text;
}

std::vector<double> material_positions(const Communicator& comm, FixedAtoms fixed, const HostParticles& particles,
                                       std::span<const double, 3> stretch) {
  std::vector<double> positions = unwrapped_positions(particles);
  Vector3 centre = weighted_mean(comm, particles, positions);
  for (int k = 0; k < 3; ++k) centre[k] = fixed.count_along(k) > 0 ? 0 : centre[k];
  for (std::size_t i = 0; i < positions.size(); ++i) positions[i] = (positions[i] - centre[i % 3]) / stretch[i % 3];
  return positions;
}

std::string displacement_heading(const System& system) {
  std::string text = "# millrace msd 1\nstep,time_fs,msd_A2,msd_x_A2,msd_y_A2,msd_z_A2";
  for (const int element : system.elements) text += fmt::format(",msd_{}_A2", element_symbol(element));
  return text + '\n';
}

std::string displacement_row(const Communicator& comm, const System& system, const Thermo& thermo,
                             const HostParticles& particles, std::span<const double, 3> stretch,
                             std::span<const double> now, std::span<const double> origin, double origin_time) {
  const auto add = [&](std::int64_t atom, double* sums) {
    const int type = particles.types[atom];
    for (int k = 0; k < 3; ++k) {
      const double move = (now[3 * atom + k] - origin[3 * atom + k]) * stretch[k];
      sums[k] += move * move / static_cast<double>(system.facts.atoms);
      sums[3 + type] += move * move / static_cast<double>(system.atoms_of_type[type]);
    }
  };
  const std::vector<double> sums = internal::sum_over(comm, particles, 3 + system.elements.size(), add);
  const auto by_axis = std::span(sums).first(3), by_type = std::span(sums).subspan(3);
  return fmt::format("{},{:.15g},{:.10g},{:.10g},{:.10g}\n", thermo.step, thermo.time - origin_time,
                     by_axis[0] + by_axis[1] + by_axis[2], fmt::join(by_axis, ","), fmt::join(by_type, ","));
}

std::string heat_heading() {
  return "# millrace heat_current "
         "1\nstep,stage,time_fs,jx_potential,jy_potential,jz_potential,jx_convective,jy_convective,"
         "jz_convective\n";
}

std::string heat_row(const Thermo& thermo, const FlowSums& sums) {
  return fmt::format("{},{},{:.15g},{},{}\n", thermo.step, thermo.stage + 1, thermo.time,
                     fmt::join(sums.heat_current(), ","), fmt::join(sums.convection, ","));
}

}  // namespace millrace::potential::detail::md
