#include "core/comm/device_collectives.hpp"

#include <algorithm>
#include <array>

#include "core/comm/detail/mpi_collective.hpp"
#include "core/comm/detail/nccl.hpp"
#include "core/comm/detail/numbers.hpp"
#include "core/comm/detail/route.hpp"
#include "core/exec/buffer.hpp"
#include "core/exec/stream.hpp"
#include "core/profile/profile.hpp"

namespace millrace {
namespace {

using detail::Call;
using detail::CallKind;
using detail::Route;

CollectiveOptions for_the_host(CollectiveOptions options) {
  if (options.algorithm == CollectiveAlgorithm::nccl) options.algorithm = CollectiveAlgorithm::automatic;
  return options;
}

Route route_for(CollectiveAlgorithm algorithm, const Communicator& comm) {
  const Route wanted = detail::comm_settings().route;
  detail::RouteFacts facts = detail::route_facts(comm);
  if (algorithm == CollectiveAlgorithm::nccl) return detail::choose_route(Route::nccl, facts);
  const bool automatic = algorithm == CollectiveAlgorithm::automatic;
  // NCCL reduces on the GPUs, where most CUDA-aware MPIs go through the host.
  if (automatic && wanted == Route::automatic && facts.nccl_is_usable && comm.size() > 1) return Route::nccl;
  if (on_gpu && algorithm == CollectiveAlgorithm::hierarchical) return Route::staged;
  facts.nccl_is_usable = facts.nccl_is_usable && automatic && comm.size() > 1;
  return detail::choose_route(wanted == Route::nccl && !facts.nccl_is_usable ? Route::automatic : wanted, facts);
}

/// Three chunks in pinned memory: one comes down while the host reduces another and the third goes up.
struct Staging {
  struct Slot {
    Buffer pinned;
    Event downloaded;
    Event uploaded;
  };

  explicit Staging(std::size_t bytes) : chunk_bytes(bytes / sizeof(double) * sizeof(double)) {
    for (Slot& slot : slots) slot.pinned = Buffer::pinned("millrace::comm::staging", chunk_bytes);
  }
  Slot& slot_at(std::size_t offset) { return slots[offset / chunk_bytes % slots.size()]; }

  std::size_t chunk_bytes;
  std::array<Slot, 3> slots;
  Stream upload{"millrace::comm::upload"};
};

}  // namespace

struct DeviceCollectives::Impl {
  Impl(const Communicator& ranks, const CollectiveOptions& options)
      : comm(ranks.duplicate()),
        host(ranks, for_the_host(options)),
        route(route_for(options.algorithm, comm)),
        check(options.check || detail::comm_settings().check) {
    if (route == Route::nccl) nccl = detail::connect_nccl(comm);
    if (on_gpu || route == Route::staged) staging = std::make_unique<Staging>(detail::comm_settings().chunk_bytes);
  }

  void run(Stream& stream, Call call, std::byte* data) {
    const Region region("millrace::comm::collective", Work::communication(call.bytes()));
    if (!on_gpu && route == Route::direct) {
      stream.fence();
      host.run(call, data);
      statistics = host.statistics();
      return;
    }
    const bool by_nccl = route == Route::nccl && nccl->supports(call);
    const bool by_mpi = route == Route::direct && comm.size() > 1 && detail::is_built_into_mpi(call.type, call.op);
    // A staged call always agrees first, because ranks with different counts would run out of chunks at different
    // times.
    if (check || !(by_nccl || by_mpi)) detail::agree(comm, call, "a collective on device memory");
    call.require_valid(comm.size());
    if (by_nccl) {
      nccl->run(stream, call, data);
      statistics = {.algorithm = CollectiveAlgorithm::nccl, .transport = "nccl"};
    } else if (by_mpi) {
      stream.fence();
      statistics = detail::run_with_mpi(comm, call, data);
    } else {
      run_staged(stream, call, data);
    }
  }

  void run_staged(Stream& stream, const Call& call, std::byte* data) {
    const std::size_t total = comm.size() == 1 ? 0 : call.bytes();
    const std::size_t chunk = staging->chunk_bytes;
    const bool is_root = comm.rank() == call.root;
    const bool gives = call.kind != CallKind::broadcast || is_root;
    const bool takes = call.kind == CallKind::all_reduce || (call.kind == CallKind::reduce) == is_root;
    const auto download = [&](std::size_t offset) {
      if (offset >= total) return;
      Staging::Slot& slot = staging->slot_at(offset);
      stream.wait(slot.uploaded);
      if (gives) stream.copy_bytes(slot.pinned.data(), data + offset, std::min(chunk, total - offset));
      stream.record(slot.downloaded);
    };

    statistics = {};
    download(0);
    for (std::size_t offset = 0; offset < total; offset += chunk) {
      download(offset + chunk);
      Staging::Slot& slot = staging->slot_at(offset);
      Call part = call;
      part.count = std::min(chunk, total - offset) / detail::size_of(call.type);
      slot.downloaded.wait();
      host.run(part, slot.pinned.data());
      add_to_statistics(host.statistics());
      if (takes) staging->upload.copy_bytes(data + offset, slot.pinned.data(), part.bytes());
      staging->upload.record(slot.uploaded);
    }
    for (const Staging::Slot& slot : staging->slots) stream.wait(slot.uploaded);
  }

  void add_to_statistics(const CollectiveStatistics& chunk) {
    statistics = {chunk.algorithm, chunk.transport, statistics.steps + chunk.steps, statistics.bytes + chunk.bytes,
                  statistics.reductions + chunk.reductions};
  }

  Communicator comm;
  Collectives host;
  Route route;
  bool check;
  std::shared_ptr<detail::Nccl> nccl;
  std::unique_ptr<Staging> staging;
  CollectiveStatistics statistics;
};

DeviceCollectives::DeviceCollectives(const Communicator& comm, const CollectiveOptions& options)
    : impl_(std::make_unique<Impl>(comm, options)) {}
DeviceCollectives::DeviceCollectives(DeviceCollectives&&) noexcept = default;
DeviceCollectives& DeviceCollectives::operator=(DeviceCollectives&&) noexcept = default;
DeviceCollectives::~DeviceCollectives() = default;

const CollectiveStatistics& DeviceCollectives::statistics() const { return impl_->statistics; }

void DeviceCollectives::run(Stream& stream, const Call& call, void* data) {
  if (impl_->comm.size() == 1 && impl_->route != Route::nccl) {
    call.require_valid(1);
    return;  // and leaves a graph in one piece
  }
  stream.on_host(
      [impl = impl_.get(), on = &stream, call, data] { impl->run(*on, call, static_cast<std::byte*>(data)); });
}

}  // namespace millrace
