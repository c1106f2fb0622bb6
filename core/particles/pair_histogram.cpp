#include "core/particles/detail/pair_histogram.hpp"

#include "core/particles/detail/neighbor_list.hpp"
#include "core/particles/detail/primitives.hpp"
#include "core/profile/profile.hpp"

namespace millrace::detail {
namespace {

void count_pairs(Stream& stream, const HaloView& halo, const BinView& sorted, int types, double radius, int bins,
                 int copies, std::int64_t* counts) {
  parallel_for(
      "millrace::particles::count_pairs", stream, halo.owned, KOKKOS_LAMBDA(std::int64_t i) {
        const Site center = halo.sites[i];
        std::int64_t* const own = counts + (i * copies / halo.owned * types + center.type) * types * bins;
        sorted.for_each_candidate(center, types, [&](int candidate) {
          const Site other = sorted.sorted[candidate];
          const double square = squared_distance(center, other);
          if (square >= radius * radius || sorted.index[candidate] == i) return;
          const int bin = static_cast<int>(::sqrt(square) * (bins / radius));
          if (bin < bins) count_up(own + other.type * bins + bin);
        });
      });
}

}  // namespace

struct PairHistogram::Impl {
  double radius = 0;
  int bins = 0;
  Halo halo;
  Bins sorter;
  DeviceArray<std::int64_t> counts{"millrace::particles::pair_counts"};
};

PairHistogram::PairHistogram(double radius, int bins) : impl_(std::make_unique<Impl>()) {
  impl_->radius = radius;
  impl_->bins = bins;
}
PairHistogram::~PairHistogram() = default;

std::vector<std::int64_t> PairHistogram::count(const Domain& domain) {
  Stream& stream = domain.stream();
  const Region region("millrace::particles::pair_histogram", stream);
  const int types = domain.shape().types;
  const std::int64_t size = std::int64_t{types} * types * impl_->bins;
  // Threads that count in different copies do not fight over cache lines.
  const auto copies = static_cast<int>(std::clamp<std::int64_t>((1 << 17) / size, 1, 64));
  domain.surround(impl_->halo, impl_->radius);
  const HaloView& halo = impl_->halo.view();
  domain.communicator().fail_together([&] {
    const BinView sorted =
        impl_->sorter.sort(stream, halo.sites, halo.site_count, types, impl_->radius, search_reach(types));
    fill<std::int64_t>(stream, impl_->counts.reserve(copies * size), copies * size, 0);
    count_pairs(stream, halo, sorted, types, impl_->radius, impl_->bins, copies, impl_->counts.data());
  });
  std::vector<std::int64_t> counts = impl_->counts.download(stream, copies * size);
  for (std::int64_t i = size; i < copies * size; ++i) counts[i % size] += counts[i];
  counts.resize(size);
  domain.communicator().all_reduce(std::span(counts), ReduceOp::sum, "the counts of pairs");
  return counts;
}

}  // namespace millrace::detail
