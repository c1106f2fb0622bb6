#include <fmt/format.h>

#include "core/base/messages.hpp"
#include "physics/potential/measure/measurement.hpp"

// The response of a solid at rest to a strain, with its atoms relaxed in each strained cell.

namespace millrace::potential::detail::md {
namespace {

using Matrix3 = std::array<Vector3, 3>;

class Strained : public Measurement {
 public:
  Strained(Scene& scene, const Statement& statement) : Measurement(scene, statement) { require_volume(); }

  void end() override {
    if (std::exchange(unrelaxed_, 0) == 0 || !scene_.is_root()) return;
    notice(statement_.keyword +
           ": the atoms of some strained cells have not come to rest; minimise the structure first");
  }

 protected:
  Evaluation relaxed(HostParticles particles, const Matrix3& matrix) {
    deform(particles, matrix);
    Evaluation evaluation = scene_.probe->evaluate(std::move(particles), true);
    unrelaxed_ += evaluation.is_relaxed ? 0 : 1;
    return evaluation;
  }

 private:
  int unrelaxed_ = 0;
};

class CohesiveCurve final : public Strained {
 public:
  CohesiveCurve(Scene& scene, const Statement& statement) : Strained(scene, statement) {
    statement.require_count(3, 3);
    first_ = statement.number(0, "the first factor", 0.1, 10);
    const double last = statement.number(1, "the last factor", first_, 10);
    // Before it had directions, GPUMD took the number of points here.
    const std::int64_t choice = statement.whole(2, "the direction or the number of points", 0, 1e5);
    points_ = choice > 6 ? choice : std::llround((last - first_) / step_) + 1;
    if (choice > 6) step_ = (last - first_) / static_cast<double>(choice - 1);
    for (int k = 0; k < 3; ++k)
      scaled_.at(k) = choice >= 6 || k == choice % 3 || (choice >= 3 && k == (choice + 1) % 3);
    files = {{"cohesive.out"}};
  }

  void sample(std::int64_t /*step*/) override {
    const HostParticles particles = scene_.probe->particles();
    const internal::CellBasis basis = internal::basis_of({particles.cell.vectors, {true, true, true}});
    for (std::int64_t point = 0; point < points_; ++point) {
      const double factor = first_ + static_cast<double>(point) * step_;
      Matrix3 matrix{};
      for (int k = 0; k < 27; ++k) {
        const int vector = k / 9, i = k / 3 % 3, j = k % 3;
        matrix.at(i).at(j) +=
            (scaled_.at(vector) ? factor : 1) * basis.vectors[vector][i] * basis.reciprocal[vector][j];
      }
      scene_.append("cohesive.out", row_of(std::array{factor, relaxed(particles, matrix).energy}, 11));
    }
  }

 private:
  double first_ = 1, step_ = 0.001;
  std::int64_t points_ = 1;
  std::array<bool, 3> scaled_{};
};

/// The second derivatives of the energy by the symmetric strain, as central differences of the first.
class ElasticConstants final : public Strained {
 public:
  ElasticConstants(Scene& scene, const Statement& statement) : Strained(scene, statement) {
    statement.require_count(1, 2);
    strain_ = statement.number(0, "the strain", 1e-6, 0.1);
    is_cubic_ = statement.values.size() == 2;
    if (is_cubic_ && statement.word(1) != "cubic") statement.refuse("leave the symmetry out, or give cubic");
    files = {{"elastic.out"}};
  }

  void sample(std::int64_t /*step*/) override {
    const HostParticles particles = scene_.probe->particles();
    std::array<std::array<double, 6>, 6> c{};
    for (int a = 0; a < 6; ++a) {
      for (const double strain : {strain_, -strain_}) {
        const std::array<double, 6> slopes = slopes_at(particles, a, strain);
        for (int b = 0; b < 6; ++b) {
          const double share = gigapascals * slopes.at(b) / (4 * strain * particles.cell.volume());
          c.at(a).at(b) += share;
          c.at(b).at(a) += share;
        }
      }
    }
    const std::array<std::pair<const char*, double>, 3> cubic{{{"C11", (c[0][0] + c[1][1] + c[2][2]) / 3},
                                                               {"C12", (c[0][1] + c[0][2] + c[1][2]) / 3},
                                                               {"C44", (c[3][3] + c[4][4] + c[5][5]) / 3}}};
    std::string text = is_cubic_ ? "" : "# Elastic Constants Matrix (GPa):\n";
    for (const auto& [name, value] : cubic) {
      if (is_cubic_) text += fmt::format("{} = {:g} GPa\n", name, value);
      if (is_cubic_) scene_.report(name, value, std::nullopt, "GPa");
    }
    for (int k = 0; k < 36 && !is_cubic_; ++k)
      text += fmt::format("{:8.3f}{}", c.at(k / 6).at(k % 6), k % 6 < 5 ? ' ' : '\n');
    scene_.append("elastic.out", text);
    scene_.report("bulk_modulus_voigt", (cubic[0].second + 2 * cubic[1].second) / 3, std::nullopt, "GPa");
  }

 private:
  static constexpr std::array<std::pair<int, int>, 6> axes{{{0, 0}, {1, 1}, {2, 2}, {1, 2}, {0, 2}, {0, 1}}};

  /// The derivative of the energy by the deformation F is minus the virial times the inverse of F.
  std::array<double, 6> slopes_at(const HostParticles& particles, int component, double strain) {
    Matrix3 matrix{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    matrix.at(axes.at(component).first).at(axes.at(component).second) += strain / 2;
    matrix.at(axes.at(component).second).at(axes.at(component).first) += strain / 2;
    const std::array<double, 6> w = relaxed(particles, matrix).virial;
    const Matrix3 virial{{{w[0], w[3], w[5]}, {w[3], w[1], w[4]}, {w[5], w[4], w[2]}}};
    const internal::CellBasis basis = internal::basis_of({matrix, {true, true, true}});
    const auto slope = [&](int i, int j) { return -internal::dot(virial.at(i), std::to_array(basis.reciprocal[j])); };
    std::array<double, 6> slopes{};
    std::ranges::transform(axes, slopes.begin(), [&](auto pair) {
      return (slope(pair.first, pair.second) + slope(pair.second, pair.first)) / 2;
    });
    return slopes;
  }

  double strain_ = 0;
  bool is_cubic_ = false;
};

}  // namespace

std::unique_ptr<Measurement> make_static(Scene& scene, const Statement& statement) {
  if (statement.keyword == "compute_cohesive") return std::make_unique<CohesiveCurve>(scene, statement);
  if (statement.keyword == "compute_elastic") return std::make_unique<ElasticConstants>(scene, statement);
  return nullptr;
}

}  // namespace millrace::potential::detail::md
