#include <algorithm>
#include <numeric>

#include "core/exec/device_array.hpp"
#include "core/exec/region.hpp"
#include "core/particles/primitives.hpp"
#include "physics/potential/measure/device_probe.hpp"

// An atom's history stays with its id while the atom moves among the ranks. It is a row of [channel][slot], in which
// each sample takes the slot of the oldest.

namespace millrace::potential::detail::md {
namespace {

using internal::DeviceArray;

/// The slots of one thread, and the atoms that it sums in single precision.
constexpr int lanes = on_gpu ? 1 : 16, atoms_of_chunk = 64;

struct Shape {
  Signal::Kind kind;
  int channels, series, lags, slots;
  int newest;
};

struct TakeSample {
  Shape shape;
  int axis;
  internal::ParticleView atoms;
  const double* virials;
  double* sample;  ///< [atom][channel]

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    double* const own = sample + i * shape.channels;
    for (int k = 0; k < 3; ++k) {
      const double weight = shape.kind == Signal::momentum ? ::sqrt(atoms.mass[i]) : 1;
      own[k] = shape.kind == Signal::displacement ? unwrapped(atoms, i, k) : weight * atoms.velocity[3 * i + k];
      if (shape.kind == Signal::flux) own[3 + k] = virials[9 * i + 3 * axis + k];
    }
  }
};

struct StoreSample {
  Shape shape;
  const double* sample;
  const std::int64_t* ids;  ///< Of the sample's atoms; null if it is in the order of this rank's.
  const int* row_of;
  bool is_first;
  internal::Deformation since_last;
  double* anchors;  ///< [row]: the last position, and the way so far without what the cell has done.
  float* history;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t row = row_of[ids != nullptr ? ids[i] : i];
    if (row < 0) return;
    const double* values = sample + i * shape.channels;
    if (shape.kind == Signal::displacement) {
      double *const last = anchors + 6 * row, *const way = last + 3;
      for (int k = 0; k < 3; ++k) {
        const double* const carried = since_last.matrix[k];
        way[k] =
            is_first ? 0 : way[k] + values[k] - (carried[0] * last[0] + carried[1] * last[1] + carried[2] * last[2]);
      }
      for (int k = 0; k < 3; ++k) last[k] = values[k];
      values = way;
    }
    for (int k = 0; k < shape.channels; ++k) {
      history[(row * shape.channels + k) * shape.slots + shape.newest] = static_cast<float>(values[k]);
    }
  }
};

struct SumChunk {
  Shape shape;
  const int *rows, *chunk_begin;
  const float* history;
  float* partial;  ///< [chunk][series][slot]

  KOKKOS_FUNCTION void operator()(int chunk, int column) const {
    const std::int64_t slots = shape.slots, first = std::int64_t{column} * lanes;
    float sums[4][lanes] = {};
    for (int i = chunk_begin[chunk]; i < chunk_begin[chunk + 1]; ++i) {
      const float* const own = history + slots * shape.channels * rows[i];
      for (int k = 0; k < 3; ++k) {
        const float now = own[k * slots + shape.newest], *const past = own + k * slots + first;
        if (shape.kind == Signal::flux) {
          const float virial = own[(3 + k) * slots + shape.newest];
          for (int lane = 0; lane < lanes; ++lane) {
            sums[k / 2][lane] += virial * past[lane];
            sums[2 + k / 2][lane] += now * past[3 * slots + lane];
          }
        } else if (shape.kind == Signal::displacement) {
          for (int lane = 0; lane < lanes; ++lane) sums[k][lane] += (now - past[lane]) * (now - past[lane]);
        } else {
          for (int lane = 0; lane < lanes; ++lane) sums[k][lane] += now * past[lane];
        }
      }
    }
    for (int k = 0; k < 4; ++k) {
      for (int lane = 0; lane < lanes && k < shape.series; ++lane) {
        partial[(std::int64_t{chunk} * shape.series + k) * slots + first + lane] = sums[k][lane];
      }
    }
  }
};

struct SumGroup {
  Shape shape;
  const int* group_begin;  ///< In chunks.
  const float* partial;
  double* sums;

  KOKKOS_FUNCTION void operator()(int row, int lag) const {
    const int group = row / shape.series, slot = (shape.newest - lag + shape.lags) % shape.lags;
    double sum = 0;
    for (std::int64_t chunk = group_begin[group]; chunk < group_begin[group + 1]; ++chunk) {
      sum += partial[(chunk * shape.series + row % shape.series) * shape.slots + slot];
    }
    sums[std::int64_t{row} * shape.lags + lag] = sum;
  }
};

class DeviceCorrelator final : public Correlator {
 public:
  DeviceCorrelator(const Context& context, const System& system, Dynamics& dynamics, const Signal& signal)
      : comm_(context.comm), stream_(context.stream), dynamics_(dynamics), signal_(signal) {
    const Partition ids = internal::id_shares(system.facts.atoms, comm_.size());
    std::vector<int> row_of(ids.size(comm_.rank()), -1), rows, chunk_begin, group_begin{0};
    std::vector<std::vector<int>> members(signal.selection.count);
    int count = 0;
    for (std::size_t i = 0; i < row_of.size(); ++i) {
      const int group = system.groups.place(ids.begin(comm_.rank()) + static_cast<std::int64_t>(i), signal.selection);
      if (group >= 0) members[group].push_back(row_of[i] = count++);
    }
    for (const std::vector<int>& group : members) {
      for (std::size_t i = 0; i < group.size(); i += atoms_of_chunk)
        chunk_begin.push_back(static_cast<int>(rows.size() + i));
      rows.insert(rows.end(), group.begin(), group.end());
      group_begin.push_back(static_cast<int>(chunk_begin.size()));
    }
    chunks_ = group_begin.back();
    chunk_begin.push_back(count);
    row_of_.upload(stream_, row_of);
    rows_.upload(stream_, rows);
    chunk_begin_.upload(stream_, chunk_begin);
    group_begin_.upload(stream_, group_begin);
    const std::int64_t atoms = count, numbers = atoms * signal.channels() * signal.slots();
    internal::fill(stream_, history_.reserve(numbers), numbers, 0.0F);
    internal::fill(stream_, anchors_.reserve(atoms * signal.anchors()), atoms * signal.anchors(), 0.0);
    partial_.reserve(std::int64_t{chunks_} * signal.series() * signal.slots());
    stream_.fence();
  }

  std::vector<double> add(std::int64_t sample, const Cell& cell_before) override {
    const Region region("millrace::md::correlate", stream_);
    const Shape shape{signal_.kind, signal_.channels(), signal_.series(),
                      signal_.lags, signal_.slots(),    static_cast<int>(sample % signal_.lags)};
    store(shape, sample == 0, cell_before);
    const int rows = signal_.selection.count * shape.series;
    parallel_for("millrace::md::correlate", stream_, chunks_, shape.slots / lanes,
                 SumChunk{shape, rows_.data(), chunk_begin_.data(), history_.data(), partial_.data()});
    const std::int64_t count = std::int64_t{rows} * shape.lags;
    parallel_for("millrace::md::fold_correlations", stream_, rows, shape.lags,
                 SumGroup{shape, group_begin_.data(), partial_.data(), sums_.reserve(count)});
    std::vector<double> sums = sums_.download(stream_, count);
    comm_.all_reduce(std::span(sums), ReduceOp::sum);
    return sums;
  }

  void save(std::span<float> history, std::span<double> anchors) override {
    copy(history.data(), history_.data(), history.size_bytes());
    copy(anchors.data(), anchors_.data(), anchors.size_bytes());
  }

  void load(std::span<const float> history, std::span<const double> anchors) override {
    copy(history_.data(), history.data(), history.size_bytes());
    copy(anchors_.data(), anchors.data(), anchors.size_bytes());
  }

 private:
  void copy(void* target, const void* source, std::size_t bytes) {
    if (bytes > 0) stream_.copy_bytes(target, source, bytes);
    stream_.fence();
  }

  void store(const Shape& shape, bool is_first, const Cell& cell_before) {
    const internal::Domain& domain = dynamics_.field().domain();
    const internal::ParticleView atoms = domain.view();
    std::int64_t count = atoms.count;
    parallel_for("millrace::md::take_sample", stream_, count,
                 TakeSample{shape, signal_.axis, atoms, dynamics_.field().forces().virials,
                            sample_.reserve(count * shape.channels)});
    if (comm_.size() > 1) {
      const std::vector<double> by_id = domain.gather(sample_.data(), shape.channels);
      count = std::ssize(by_id) / shape.channels;
      sample_.upload(stream_, by_id);
      stream_.fence();
    }
    const Cell now = shape.kind == Signal::displacement ? domain.cell() : cell_before;
    const internal::Deformation since_last(internal::basis_of(cell_before),
                                           reinterpret_cast<const double*>(&now.vectors));
    parallel_for("millrace::md::store_sample", stream_, count,
                 StoreSample{shape, sample_.data(), comm_.size() > 1 ? nullptr : atoms.id, row_of_.data(), is_first,
                             since_last, anchors_.data(), history_.data()});
  }

  const Communicator& comm_;
  Stream& stream_;
  Dynamics& dynamics_;
  Signal signal_;
  int chunks_ = 0;
  DeviceArray<int> row_of_{"millrace::md::history_rows"}, rows_{"millrace::md::rows_by_group"};
  DeviceArray<int> chunk_begin_{"millrace::md::history_chunks"}, group_begin_{"millrace::md::history_groups"};
  DeviceArray<float> history_{"millrace::md::history"}, partial_{"millrace::md::chunk_sums"};
  DeviceArray<double> sample_{"millrace::md::sample"}, anchors_{"millrace::md::anchors"};
  DeviceArray<double> sums_{"millrace::md::correlations"};
};

}  // namespace

std::unique_ptr<Correlator> make_correlator(const Context& context, const System& system, Dynamics& dynamics,
                                            const Signal& signal) {
  return std::make_unique<DeviceCorrelator>(context, system, dynamics, signal);
}

}  // namespace millrace::potential::detail::md
