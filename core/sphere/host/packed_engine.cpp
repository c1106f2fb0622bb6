#include <algorithm>
#include <vector>

#include "core/exec/host/tasks.hpp"
#include "core/sphere/host/packed_legendre.hpp"
#include "core/sphere/host/pair_workspace.hpp"

namespace millrace::internal {
namespace {

template <class Real>
class PackedEngine final : public TransformEngine<Real> {
 public:
  PackedEngine(Stream& stream, const EngineSetup<Real>& setup)
      : stream_(stream),
        setup_(setup),
        layout_(setup_.tables.sphere.layout()),
        fft_(layout_.grid.longitudes(), layout_.grid.truncation()),
        synthesis_(setup_.tables, setup_.inputs, !knows_all_poles()),
        analysis_(setup_.tables, setup_.outputs, false),
        inputs_(cell_sets(setup_.inputs.fourier)),
        outputs_(cell_sets(setup_.outputs.fourier)) {
    for (int worker = 0; worker < thread_count(); ++worker) workspaces_.emplace_back(setup_, fft_);
  }

  void legendre_synthesis() override { for_each_wavenumber("millrace::sphere::legendre_synthesis", synthesis_); }
  void legendre_analysis() override { for_each_wavenumber("millrace::sphere::legendre_analysis", analysis_); }

  void fourier_synthesis(int chunk) override {
    for_each_pair("millrace::sphere::fourier_synthesis", chunk, [&](PairWorkspace<Real>& workspace, int pair) {
      workspace.synthesize(inputs_, pair);
      workspace.store_grid(pair);
    });
  }

  void fourier_analysis(int chunk) override {
    for_each_pair("millrace::sphere::fourier_analysis", chunk, [&](PairWorkspace<Real>& workspace, int pair) {
      workspace.load_grid(pair);
      workspace.analyze(outputs_, pair);
    });
  }

  void through_grid(int chunk, const ColumnKernel<Real>& kernel) override {
    for_each_pair("millrace::sphere::through_grid", chunk, [&](PairWorkspace<Real>& workspace, int pair) {
      workspace.synthesize(inputs_, pair);
      workspace.compute_columns(pair, kernel);
      workspace.analyze(outputs_, pair);
    });
  }

 private:
  /// A rank has the table of its own wavenumbers only.
  bool knows_all_poles() const { return layout_.horizontal().size() == 1; }

  std::vector<CellSet<Real>> cell_sets(const FourierBuffers<Real>& fourier) const {
    std::vector<CellSet<Real>> sets;
    for (const std::vector<int>& wavenumbers : layout_.wavenumber_sets) {
      if (wavenumbers.empty()) continue;
      const FourierPlace<Real>& slots = fourier.row_side[wavenumbers.front()];
      sets.push_back({slots.first_pair, slots.pair_stride, wavenumbers,
                      std::vector<int>(layout_.own_pairs(), static_cast<int>(wavenumbers.size()))});
    }
    if (!knows_all_poles()) return sets;
    for (const WavenumberRows& wavenumber : layout_.wavenumbers) {
      // Higher wavenumbers keep further from the pole.
      const int polar = setup_.tables.polar_pairs[wavenumber.row(layout_.grid.truncation() + 1)];
      for (int pair = 0; pair < polar; ++pair) --sets.front().used[pair];
    }
    return sets;
  }

  /// A task has several wavenumbers, so that it can fetch for the next.
  template <class Products>
  void for_each_wavenumber(const char* label, const Products& products) {
    const auto count = static_cast<int>(layout_.wavenumbers.size());
    const int at_once = std::max(count / (6 * thread_count()), 1);
    for_each_task(label, stream_, (count + at_once - 1) / at_once, [&](int task, int /*worker*/) {
      products.run(task * at_once, std::min((task + 1) * at_once, count));
    });
  }

  template <class Body>
  void for_each_pair(const char* label, int chunk, const Body& body) {
    const PairRange pairs = setup_.chunks[chunk];
    for_each_task(label, stream_, pairs.count,
                  [&](int index, int worker) { body(workspaces_[worker], pairs.first + index); });
  }

  Stream& stream_;
  EngineSetup<Real> setup_;
  const SphereLayout& layout_;
  PackedFft<Real> fft_;
  PackedLegendre<Real, false> synthesis_;
  PackedLegendre<Real, true> analysis_;
  std::vector<CellSet<Real>> inputs_;
  std::vector<CellSet<Real>> outputs_;
  std::vector<PairWorkspace<Real>> workspaces_;
};

}  // namespace

template <class Real>
std::unique_ptr<TransformEngine<Real>> make_packed_engine(Stream& stream, const EngineSetup<Real>& setup) {
  return std::make_unique<PackedEngine<Real>>(stream, setup);
}

template std::unique_ptr<TransformEngine<float>> make_packed_engine(Stream&, const EngineSetup<float>&);
template std::unique_ptr<TransformEngine<double>> make_packed_engine(Stream&, const EngineSetup<double>&);

}  // namespace millrace::internal
