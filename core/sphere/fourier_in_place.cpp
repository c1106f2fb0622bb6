#include <algorithm>
#include <atomic>

#include "core/comm/detail/host.hpp"
#include "core/comm/detail/settings.hpp"
#include "core/comm/detail/shared_window.hpp"
#include "core/exec/memory.hpp"
#include "core/profile/profile.hpp"
#include "core/sphere/detail/fourier_store.hpp"

namespace millrace::detail {
namespace {

/// Outputs replace inputs in the same slots, which halves what the cache must hold.
template <class Real>
class FourierInPlace final : public FourierStore<Real> {
 public:
  static std::int64_t numbers(const SphereLayout& layout, int lanes) {
    std::int64_t largest_set = 0;
    for (int rank = 0; rank < layout.horizontal().size(); ++rank)
      largest_set = std::max(largest_set, layout.set_size(rank));
    return layout.all_pairs() * largest_set * 4 * lanes;
  }

  /// Without a window there is one rank.
  FourierInPlace(Stream& stream, const SphereLayout& layout, int input_lanes, int output_lanes,
                 std::unique_ptr<SharedWindow> window)
      : stream_(stream), comm_(layout.horizontal()), window_(std::move(window)) {
    const int lanes = std::max(input_lanes, output_lanes);
    const std::int64_t slot = 4 * std::int64_t{lanes};
    if (!window_) own_slots_ = zeros<Real*>("millrace::sphere::fourier", numbers(layout, lanes));
    std::vector<FourierPlace<Real>> places(layout.grid.truncation() + 1);
    for (int rank = 0; rank < comm_.size(); ++rank) {
      layout.place_set(rank, slots_of(rank) + layout.first_pair() * layout.set_size(rank) * slot, slot, places);
      // A Legendre product strides through the whole array, which small pages cannot map at once.
      if (!on_gpu) move_to_huge_pages(slots_of(rank), numbers(layout, lanes) * sizeof(Real));
    }
    places_ = to_device(stream, "millrace::sphere::fourier_places", places);
    this->inputs = {slots_of(comm_.rank()), layout.set_size(comm_.rank()) * slot, places_.data(), input_lanes,
                    2 * lanes};
    this->outputs = this->inputs;
    this->outputs.lanes = output_lanes;
    this->chunks = {{0, layout.own_pairs()}};
  }

  void start_to_latitudes() override {}
  void finish_to_latitudes(int /*chunk*/) override { meet("the other ranks' Legendre transforms"); }
  void start_to_wavenumbers(int /*chunk*/) override {}
  void finish_to_wavenumbers() override { meet("the other ranks' FFTs"); }

 private:
  Real* slots_of(int rank) const {
    return window_ ? reinterpret_cast<Real*>(window_->segment(rank)) : own_slots_.data();
  }

  void meet(const char* what) {
    if (!window_) return;
    const Region region(this->region_label, stream_, Work::communication());
    stream_.fence();
    std::atomic_thread_fence(std::memory_order_release);
    comm_.barrier(what);
    std::atomic_thread_fence(std::memory_order_acquire);
  }

  Stream& stream_;
  Communicator comm_;
  std::unique_ptr<SharedWindow> window_;
  DeviceView<Real*> own_slots_;
  DeviceView<FourierPlace<Real>*> places_;
};

}  // namespace

template <class Real>
std::unique_ptr<FourierStore<Real>> make_fourier_in_place(Stream& stream, const SphereLayout& layout, int input_lanes,
                                                          int output_lanes) {
  const Communicator& comm = layout.horizontal();
  std::unique_ptr<SharedWindow> window;
  if (comm.size() > 1) {
    const bool may_share = !on_gpu && comm_settings().route == Route::automatic && layout.vertical().size() == 1;
    const std::size_t bytes = FourierInPlace<Real>::numbers(layout, std::max(input_lanes, output_lanes)) * sizeof(Real);
    if (may_share) window = SharedWindow::allocate(comm, bytes, comm.size());
    if (!window) return nullptr;
  }
  return std::make_unique<FourierInPlace<Real>>(stream, layout, input_lanes, output_lanes, std::move(window));
}

template std::unique_ptr<FourierStore<float>> make_fourier_in_place(Stream&, const SphereLayout&, int, int);
template std::unique_ptr<FourierStore<double>> make_fourier_in_place(Stream&, const SphereLayout&, int, int);

}  // namespace millrace::detail
