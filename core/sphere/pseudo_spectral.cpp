#include "core/sphere/pseudo_spectral.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "core/comm/transpose.hpp"
#include "core/exec/region.hpp"
#include "core/sphere/detail/fourier.hpp"
#include "core/sphere/gaussian_grid.hpp"
#include "core/sphere/legendre.hpp"
#include "core/sphere/sphere_layout.hpp"

namespace millrace::internal {
namespace {

/// The least work of each phase of a transform on this rank, for a number of real fields.
template <class Real>
class TransformWork {
 public:
  TransformWork(const SphereLayout& layout, const std::vector<int>& polar_pairs)
      : all_pairs_(layout.all_pairs()),
        longitudes_(layout.grid.longitudes()),
        own_longitudes_(static_cast<double>(layout.longitude_parts.size(layout.vertical().rank()))),
        row_coefficients_(2.0 * layout.grid.truncation() + 1) {
    for (const WavenumberRows& wavenumber : layout.wavenumbers) {
      const int parts = wavenumber.m == 0 ? 1 : 2;
      const int degrees = layout.grid.truncation() + 2 - wavenumber.m;
      for (int n = wavenumber.m; n < wavenumber.m + degrees; ++n) {
        const double entries = all_pairs_ - polar_pairs[wavenumber.row(n)];
        table_entries_ += entries;
        products_ += parts * entries;
      }
      spectral_reals_ += parts * degrees;
      own_coefficients_ += parts;
    }
  }

  /// On the triangle, with one product for both hemispheres, and none with the zeros near the poles.
  Work legendre(int fields) const {
    const double numbers = table_entries_ + fields * (spectral_reals_ + 2 * all_pairs_ * own_coefficients_);
    return Work::flops<Real>(2 * products_ * fields, numbers * sizeof(Real));
  }

  /// One complex FFT for each pair of latitudes, by the count of split radix. The customary 5 n log2(n) is more than
  /// a good FFT executes.
  Work fourier(int pairs, int fields) const {
    const double ffts = static_cast<double>(pairs) * fields;
    return Work::flops<Real>(ffts * (longitudes_ * (4 * std::log2(longitudes_) - 6) + 8),
                             ffts * 2 * (row_coefficients_ + longitudes_) * sizeof(Real));
  }

  Work columns(int pairs, int fields, double operations_of_one) const {
    const double count = 2 * pairs * own_longitudes_;
    return Work::flops<Real>(count * operations_of_one, count * fields * sizeof(Real));
  }

  /// FFTs and columns in one, where only Fourier coefficients are read and written.
  Work fused(int pairs, int fields, const Work& of_columns) const {
    return Work::flops<Real>(fourier(pairs, fields).operations + of_columns.operations,
                             2 * row_coefficients_ * pairs * fields * sizeof(Real));
  }

 private:
  double all_pairs_;
  double longitudes_;
  double own_longitudes_;
  double row_coefficients_;
  double table_entries_ = 0;
  double products_ = 0;
  double spectral_reals_ = 0;
  double own_coefficients_ = 0;
};

/// Whole Packs on the host, whole memory sectors on a GPU.
template <class Real>
int padded_lanes(std::int64_t fields) {
  constexpr int multiple = on_gpu ? 8 : pack_width<Real>;
  return static_cast<int>((fields + multiple - 1) / multiple * multiple);
}

enum class Way { to_grid, to_spectral };

/// The buffers of the fields that go one way. With several vertical ranks, a rank has all fields of some harmonics
/// and columns, but transforms only its share of the fields.
template <class Real>
class FieldFlow {
 public:
  FieldFlow(const SphereLayout& layout, int fields, Way way, bool stores_grid)
      : shares_(Partition::even(fields, layout.vertical().size())),
        share_(static_cast<int>(shares_.size(layout.vertical().rank()))) {
    const Communicator& comm = layout.vertical();
    shared_spectral_ = zeros<Real***>("millrace::sphere::spectral_stack", layout.row_parts.total(), 2, lanes());
    shared_grid_ = zeros<Real***>("millrace::sphere::grid_rows", stores_grid ? layout.own_pairs() : 0, share_,
                                  2 * layout.grid.longitudes());
    if (comm.size() == 1) {
      spectral_ = shared_spectral_;
      grid_ = shared_grid_;
      return;
    }
    std::vector<std::int64_t> points(comm.size());
    for (int rank = 0; rank < comm.size(); ++rank) points[rank] = 2 * layout.longitude_parts.size(rank);
    const Partition point_parts = Partition::from_sizes(points);
    spectral_ = zeros<Real***>("millrace::sphere::own_harmonics", layout.row_parts.size(comm.rank()), 2,
                               padded_lanes<Real>(fields));
    grid_ = zeros<Real***>("millrace::sphere::own_columns", layout.own_pairs(), fields, points[comm.rank()]);
    if (fields == 0) return;
    const auto all_fields = Kokkos::subview(spectral_, Kokkos::ALL, Kokkos::ALL, std::pair(0, fields));
    const auto own_fields = Kokkos::subview(shared_spectral_, Kokkos::ALL, Kokkos::ALL, std::pair(0, share_));
    if (way == Way::to_grid) {
      spectral_move_.emplace(comm, all_fields, 0, layout.row_parts, own_fields, 2, shares_,
                             "the transpose of harmonics to levels");
      grid_move_.emplace(comm, shared_grid_, 1, shares_, grid_, 2, point_parts, "the transpose of levels to columns");
    } else {
      grid_move_.emplace(comm, grid_, 2, point_parts, shared_grid_, 1, shares_, "the transpose of columns to levels");
      spectral_move_.emplace(comm, own_fields, 2, shares_, all_fields, 0, layout.row_parts,
                             "the transpose of levels to harmonics");
    }
  }

  int fields() const { return static_cast<int>(shares_.total()); }
  int share() const { return share_; }
  int lanes() const { return padded_lanes<Real>(share_); }
  SpectralStack<Real> stack() const { return {spectral_.data(), spectral_.extent_int(2)}; }
  PairedGrid<Real> columns() const { return paired(grid_); }
  TransformSide<Real> side(const FourierBuffers<Real>& fourier) const {
    return {share_, shared_spectral_.data(), fourier, paired(shared_grid_)};
  }

  void move_spectral(Stream& stream) { move(stream, spectral_move_); }
  void move_grid(Stream& stream) { move(stream, grid_move_); }

 private:
  static PairedGrid<Real> paired(const DeviceView<Real***>& grid) {
    return {grid.data(), grid.extent_int(1), grid.extent_int(2)};
  }

  static void move(Stream& stream, std::optional<Transpose<Real>>& transpose) {
    if (!transpose) return;
    const Region region("millrace::sphere::vertical_transposes", stream, Work::communication());
    transpose->start(stream);
    transpose->finish(stream);
  }

  Partition shares_;
  int share_;
  DeviceView<Real***> spectral_;
  DeviceView<Real***> shared_spectral_;
  DeviceView<Real***> shared_grid_;
  DeviceView<Real***> grid_;
  std::optional<Transpose<Real>> spectral_move_;
  std::optional<Transpose<Real>> grid_move_;
};

template <class Real>
std::unique_ptr<TransformEngine<Real>> make_engine(Stream& stream, const EngineSetup<Real>& setup,
                                                   TransformMethod method) {
  if (method == TransformMethod::staged) return make_staged_engine(stream, setup);
  if (method == TransformMethod::tiled) return make_tiled_engine(stream, setup);
  if constexpr (on_gpu) {
    throw std::invalid_argument("the packed transform runs on the host back end only");
  } else {
    return make_packed_engine(stream, setup);
  }
}

template <class Real>
std::unique_ptr<FourierStore<Real>> make_store(Stream& stream, const SphereLayout& layout, int input_lanes,
                                               int output_lanes) {
  auto store = make_fourier_in_place<Real>(stream, layout, input_lanes, output_lanes);
  return store ? std::move(store) : make_fourier_messages<Real>(stream, layout, input_lanes, output_lanes);
}

bool stores_grid(TransformMethod method, int vertical_ranks) {
  return method != TransformMethod::packed || vertical_ranks > 1;
}

}  // namespace

template <class Real>
HarmonicTables<Real>::HarmonicTables(Stream& stream, Sphere on) : sphere(std::move(on)) {
  const SphereLayout& layout = sphere.layout();
  const GaussianGrid& grid = layout.grid;
  const std::size_t pairs = layout.all_pairs();
  const std::vector<double> northern(grid.sin_latitudes().rbegin(), grid.sin_latitudes().rbegin() + layout.all_pairs());

  // The functions are of order 1, so smaller values lie far below the round-off of a sum. Engines skip them.
  const double negligible = sizeof(Real) == 4 ? 1e-9 : 1e-19;
  polar_pairs.assign(layout.row_parts.total(), layout.all_pairs());
  legendre = zeros<Real**>("millrace::sphere::legendre", layout.row_parts.total(), pairs);
  for (const WavenumberRows& wavenumber : layout.wavenumbers) {
    const std::vector<double> values = legendre_functions(wavenumber.m, grid.truncation() + 1, northern);
    std::vector<Real> block(2 * pairs * wavenumber.half);
    int polar = layout.all_pairs();
    for (int n = wavenumber.m; n <= grid.truncation() + 1; ++n) {
      const double* row = &values[(n - wavenumber.m) * pairs];
      const auto matters = [&](double value) { return std::abs(value) >= negligible; };
      polar = static_cast<int>(std::find_if(row, row + polar, matters) - row);
      polar_pairs[wavenumber.row(n)] = polar;
      std::transform(row + polar, row + pairs,
                     block.data() + (wavenumber.row(n) - wavenumber.first_row) * pairs + polar,
                     [](double value) { return static_cast<Real>(value); });
    }
    stream.copy_bytes(legendre.data() + wavenumber.first_row * pairs, block.data(), block.size() * sizeof(Real));
    stream.fence();
  }

  std::vector<LatitudePair<Real>> own;
  for (int pair = layout.first_pair(); pair < layout.first_pair() + layout.own_pairs(); ++pair) {
    const double mu = northern[pair];
    own.push_back({static_cast<Real>(mu), static_cast<Real>((1 - mu) * (1 + mu)),
                   static_cast<Real>(grid.weights()[pair] / (2 * grid.longitudes()))});
  }
  latitudes = to_device(stream, "millrace::sphere::latitudes", own);
}

template <class Real>
struct PseudoSpectral<Real>::Impl {
  Impl(Stream& on, const HarmonicTables<Real>& shared, int input_fields, int output_fields, TransformMethod method)
      : stream(on),
        tables(shared),
        layout(tables.sphere.layout()),
        work(layout, tables.polar_pairs),
        fused(!stores_grid(method, layout.vertical().size())),
        inputs(layout, input_fields, Way::to_grid, !fused),
        outputs(layout, output_fields, Way::to_spectral, !fused),
        fourier(make_store<Real>(stream, layout, inputs.lanes(), outputs.lanes())),
        engine(make_engine<Real>(
            stream, {tables, inputs.side(fourier->inputs), outputs.side(fourier->outputs), fourier->chunks}, method)) {}

  void through_grid(int chunk, const ColumnKernel<Real>& kernel, double column_operations) {
    const PairRange pairs = fourier->chunks[chunk];
    const Work columns = work.columns(pairs.count, inputs.fields() + outputs.fields(), column_operations);
    const char* label = "millrace::sphere::ffts_and_columns";
    if (fused) {
      const Region region(label, stream, work.fused(pairs.count, inputs.share() + outputs.share(), columns));
      return engine->through_grid(chunk, kernel);
    }
    const Region region(label, stream);
    {
      const Region part("millrace::sphere::fourier_synthesis", stream, work.fourier(pairs.count, inputs.share()));
      engine->fourier_synthesis(chunk);
    }
    inputs.move_grid(stream);
    {
      const Region part("millrace::sphere::columns", stream, columns);
      kernel.launch(stream, {inputs.columns(), outputs.columns(), tables.latitudes.data(), pairs});
    }
    outputs.move_grid(stream);
    const Region part("millrace::sphere::fourier_analysis", stream, work.fourier(pairs.count, outputs.share()));
    engine->fourier_analysis(chunk);
  }

  Stream& stream;
  HarmonicTables<Real> tables;
  const SphereLayout& layout;
  TransformWork<Real> work;
  bool fused;
  FieldFlow<Real> inputs;
  FieldFlow<Real> outputs;
  std::unique_ptr<FourierStore<Real>> fourier;
  std::unique_ptr<TransformEngine<Real>> engine;
};

template <class Real>
PseudoSpectral<Real>::PseudoSpectral(Stream& stream, const HarmonicTables<Real>& tables, int input_fields,
                                     int output_fields, TransformMethod method)
    : impl_(std::make_unique<Impl>(stream, tables, input_fields, output_fields, method)) {}

template <class Real>
PseudoSpectral<Real>::~PseudoSpectral() = default;

template <class Real>
SpectralStack<Real> PseudoSpectral<Real>::inputs() const {
  return impl_->inputs.stack();
}

template <class Real>
SpectralStack<Real> PseudoSpectral<Real>::outputs() const {
  return impl_->outputs.stack();
}

template <class Real>
void PseudoSpectral<Real>::run(const ColumnKernel<Real>& kernel, double column_operations) {
  Impl& parts = *impl_;
  Stream& stream = parts.stream;
  parts.inputs.move_spectral(stream);
  if (parts.inputs.lanes() > 0) {
    const Region region("millrace::sphere::legendre_synthesis", stream, parts.work.legendre(parts.inputs.share()));
    parts.engine->legendre_synthesis();
  }
  parts.fourier->start_to_latitudes();
  for (int chunk = 0; chunk < static_cast<int>(parts.fourier->chunks.size()); ++chunk) {
    parts.fourier->finish_to_latitudes(chunk);
    parts.through_grid(chunk, kernel, column_operations);
    parts.fourier->start_to_wavenumbers(chunk);
  }
  parts.fourier->finish_to_wavenumbers();
  if (parts.outputs.lanes() > 0) {
    const Region region("millrace::sphere::legendre_analysis", stream, parts.work.legendre(parts.outputs.share()));
    parts.engine->legendre_analysis();
  }
  parts.outputs.move_spectral(stream);
}

template struct HarmonicTables<float>;
template struct HarmonicTables<double>;
template class PseudoSpectral<float>;
template class PseudoSpectral<double>;

double SphereSize::harmonics() const { return (truncation + 1.0) * (truncation + 4.0) / 2 / horizontal / vertical; }

double SphereSize::grid_points() const { return 0.5 * longitudes * longitudes / horizontal / vertical; }

double SphereSize::tables() const {
  constexpr double padding = 1.15;
  return padding * harmonics() * vertical * longitudes / 4;
}

double SphereSize::pseudo_spectral(int input_fields, int output_fields, TransformMethod method) const {
  const double inputs = padded_lanes<float>((input_fields + vertical - 1) / vertical);
  const double outputs = padded_lanes<float>((output_fields + vertical - 1) / vertical);
  const double copies = vertical > 1 ? 4 : 1;  // Both ends of a transpose, and its messages.
  const double per_field = 2.3 * harmonics() + (stores_grid(method, vertical) ? grid_points() : 0);
  const double fourier_lanes =
      horizontal == 1 ? std::max(inputs, outputs) : (2 - 1.0 / horizontal) * (inputs + outputs);
  return copies * per_field * vertical * (inputs + outputs) +
         fourier_lanes * longitudes * (truncation + 1.0) / horizontal;
}

}  // namespace millrace::internal
