#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <sstream>

#include "core/base/messages.hpp"
#include "core/base/text_decoder.hpp"
#include "core/config/toml.hpp"
#include "core/error.hpp"
#include "core/linalg/eigenvalues.hpp"
#include "core/results/named_files.hpp"
#include "physics/potential/measure/measurement.hpp"
#include "physics/potential/structures/fields.hpp"

// The structure file is the unit cell and its copies are the supercell. Force constants are central differences of the
// forces as each atom of the first copy is displaced.

namespace millrace::potential::detail::md {
namespace {

using internal::add_scaled;
using internal::dot;

constexpr int most_atoms_of_cell = 256, most_corners = 1000, points_of_segment = 100;

struct Corner {
  Vector3 fractions;
  std::string name;
};

/// An empty line ends a path.
std::vector<std::vector<Corner>> read_paths(const std::string& text, const std::filesystem::path& file) {
  std::vector<std::vector<Corner>> paths(1);
  std::istringstream lines(text);
  int number = 0, corners = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const auto refuse = [&](const char* why) {
      throw InputError(fmt::format("{}:{}: {}", file.string(), number, why));
    };
    const std::vector<std::string> words = words_of(line);
    if (words.empty() && !paths.back().empty()) paths.emplace_back();
    if (words.empty() || words[0].starts_with('#')) continue;
    if (++corners > most_corners) refuse("there are more than 1000 points");
    Corner& corner = paths.back().emplace_back();
    for (std::size_t k = 0; k < 3; ++k) {
      const std::optional<double> fraction = words.size() >= 4 ? finite_number(words[k]) : std::nullopt;
      if (!fraction) refuse("a point is three fractions of the reciprocal vectors and a name");
      corner.fractions.at(k) = fraction.value_or(0);
    }
    corner.name = words[3];
  }
  if (paths.back().empty()) paths.pop_back();
  if (paths.empty() || std::ranges::any_of(paths, [](const auto& path) { return path.size() < 2; })) {
    throw InputError(
        fmt::format("{}: each path needs two points or more, and an empty line ends a path", file.string()));
  }
  return paths;
}

/// The shortest images of a vector. Where several are as short, they share its force constant.
std::vector<Vector3> shortest_images(const Vector3& apart, const internal::CellBasis& reduced) {
  std::vector<Vector3> images;
  for (int image = 0; image < 27; ++image) {
    Vector3 shifted = apart;
    bool exists = true;
    for (int k = 0, rest = image; k < 3; ++k, rest /= 3) {
      exists = exists && (reduced.periodic[k] || rest % 3 == 1);
      const double cells = reduced.periodic[k] ? rest % 3 - 1 - std::round(reduced.fraction(apart.data(), k)) : 0;
      shifted = add_scaled(shifted, cells, std::to_array(reduced.vectors[k]));
    }
    if (exists) images.push_back(shifted);
  }
  const auto length = [](const Vector3& vector) { return std::sqrt(dot(vector, vector)); };
  const double least = length(std::ranges::min(images, {}, length));
  std::erase_if(images, [&](const Vector3& image) { return length(image) > least + 1e-4; });
  return images;
}

class PhononDispersion final : public Measurement {
 public:
  PhononDispersion(Scene& scene, const Statement& statement)
      : Measurement(scene, statement), atoms_(static_cast<int>(scene.system.elements_of_copy.size())) {
    statement.require_count(1, 1);
    require_volume();
    displacement_ = statement.number(0, "the displacement in Å", 1e-6, 0.2);
    if (atoms_ > most_atoms_of_cell) {
      statement.refuse(fmt::format("the structure must be a unit cell of at most {} atoms, which replicate repeats",
                                   most_atoms_of_cell));
    }
    const std::filesystem::path& file = scene.settings.start.kpoints;
    if (file.empty()) statement.refuse("this needs the file of the key kpoints");
    std::string text;
    scene.context.comm.on_root([&] {
      if (!internal::is_present(file))
        statement.refuse(fmt::format("this needs a path of k-points in {}, which does not exist", file.string()));
      text =
          internal::decode_text(internal::read_case_file(file), file.string(), scene.context.config.text("encoding"));
    });
    scene.context.comm.broadcast(text);
    paths_ = read_paths(text, file);
    if (scene.system.copies() == 1 && !scene.system.is_open())
      statement.refuse("this needs a supercell; set replicate");
    files = {{"omega2.out"}, {"D.out"}};
  }

  void sample(std::int64_t /*step*/) override {
    const HostParticles particles = scene_.probe->particles();
    note_reach(particles.cell);
    const std::vector<Spring> springs = find_springs(particles);
    const internal::CellBasis basis = internal::basis_of({particles.cell.vectors, {true, true, true}});
    const auto wave_vector = [&](const Corner& corner) {
      Vector3 k{};
      for (int i = 0; i < 3; ++i) {
        const auto copies = static_cast<double>(scene_.settings.start.replicate[i]);
        k = add_scaled(k, 2 * std::numbers::pi * copies * corner.fractions.at(i), std::to_array(basis.reciprocal[i]));
      }
      return k;
    };
    std::string rows = solve(springs, wave_vector(paths_[0][0]), 0), distances = "# 0.000000", names;
    double distance = 0;
    for (const std::vector<Corner>& path : paths_) {
      names += (names.empty() ? " " : "|") + path[0].name;
      for (std::size_t i = 1; i < path.size(); ++i) {
        const Vector3 start = wave_vector(path[i - 1]), way = add_scaled(wave_vector(path[i]), -1, start);
        const double length = std::sqrt(dot(way, way));
        for (int point = 1; point <= points_of_segment; ++point) {
          const double share = 1.0 * point / points_of_segment;
          rows += solve(springs, add_scaled(start, share, way), distance + share * length);
        }
        distances += fmt::format(" {:.6f}", distance += length);
        names += " " + path[i].name;
      }
    }
    scene_.append("omega2.out", distances + names + "\n" + rows);
  }

 private:
  /// From an atom of the first copy to an image of one of this rank's, over the roots of their masses.
  struct Spring {
    int from, to;
    Vector3 vector;
    std::array<double, 9> constants;
  };

  void note_reach(const Cell& cell) const {
    const double needed = 4 * scene_.system.models.front().architecture.radial.largest_cutoff();
    const internal::CellBasis basis = internal::basis_of(cell.reduced());
    for (int k = 0; k < 3 && scene_.is_root(); ++k) {
      if (!basis.periodic[k] || basis.inverse_heights[k] * needed <= 1) continue;
      return notice(
          fmt::format("the supercell is thinner than four cutoffs, {:g} Å, so the phonons are exact only at the "
                      "wave vectors that fit it",
                      needed));
    }
  }

  std::vector<Spring> find_springs(const HostParticles& particles) {
    const internal::CellBasis reduced = internal::basis_of(particles.cell.reduced());
    std::vector<Spring> springs;
    for (int from = 0; from < atoms_; ++from) {
      const std::int64_t own = from - particles.first_id;
      const bool is_here = own >= 0 && own < particles.count();
      std::array<double, 4> origin{};  // With the mass.
      for (int k = 0; k < 4 && is_here; ++k)
        origin.at(k) = k < 3 ? particles.positions[3 * own + k] : particles.masses[own];
      scene_.context.comm.all_reduce(std::span(origin), ReduceOp::sum);
      std::vector<std::array<double, 9>> constants(particles.count());
      for (int k = 0; k < 6; ++k) {
        const double move = k % 2 == 0 ? displacement_ : -displacement_;
        HostParticles moved = particles;
        if (is_here) moved.positions[3 * own + k / 2] += move;
        const std::vector<double> forces = scene_.probe->evaluate(std::move(moved), false).forces;
        for (std::size_t i = 0; i < forces.size(); ++i)
          constants[i / 3].at(std::size_t{3} * (k / 2) + i % 3) -= forces[i] / (2 * move);
      }
      for (std::int64_t atom = 0; atom < particles.count(); ++atom) {
        if (std::ranges::all_of(constants[atom], [](double value) { return std::abs(value) < 1e-11; })) continue;
        Vector3 apart{};
        for (int k = 0; k < 3; ++k) apart.at(k) = particles.positions[3 * atom + k] - origin.at(k);
        const std::vector<Vector3> images = shortest_images(apart, reduced);
        for (double& value : constants[atom])
          value /= static_cast<double>(images.size()) * std::sqrt(origin[3] * particles.masses[atom]);
        const auto to = static_cast<int>((particles.first_id + atom) % atoms_);
        for (const Vector3& image : images) springs.push_back({from, to, image, constants[atom]});
      }
    }
    return springs;
  }

  /// Writes the dynamical matrix, and returns the row of its eigenvalues on rank 0.
  std::string solve(const std::vector<Spring>& springs, const Vector3& k, double distance) {
    const std::size_t size = std::size_t{3} * atoms_;
    std::vector<std::complex<double>> matrix(size * size);
    for (const Spring& spring : springs) {
      const std::complex<double> phase = std::polar(0.5, dot(k, spring.vector));
      for (std::size_t i = 0; i < 9; ++i) {
        const std::size_t row = std::size_t{3} * spring.from + i / 3, column = std::size_t{3} * spring.to + i % 3;
        matrix[row * size + column] += spring.constants.at(i) * phase;
        matrix[column * size + row] += spring.constants.at(i) * std::conj(phase);
      }
    }
    scene_.context.comm.all_reduce(std::span(reinterpret_cast<double*>(matrix.data()), 2 * matrix.size()),
                                   ReduceOp::sum);
    std::vector<double> squares;
    scene_.context.comm.on_root([&] {
      std::string text;
      for (std::size_t row = 0; row < size; ++row) {
        std::vector<double> parts(2 * size);
        for (std::size_t i = 0; i < size; ++i)
          std::tie(parts[i], parts[size + i]) = std::pair(matrix[row * size + i].real(), matrix[row * size + i].imag());
        text += row_of(parts);
      }
      scene_.append("D.out", std::move(text));
      squares = internal::eigenvalues(std::move(matrix), static_cast<int>(size));
    });
    for (double& square : squares) square *= 1e6 / kinetic_unit;
    return fmt::format("{:.6f}", distance) + row_of(squares);
  }

  int atoms_;
  double displacement_ = 0;
  std::vector<std::vector<Corner>> paths_;
};

}  // namespace

std::unique_ptr<Measurement> make_phonons(Scene& scene, const Statement& statement) {
  return statement.keyword == "compute_phonon" ? std::make_unique<PhononDispersion>(scene, statement) : nullptr;
}

}  // namespace millrace::potential::detail::md
