#include "physics/atmosphere/detail/finite_check.hpp"

#include <limits>
#include <span>
#include <utility>

#include "core/exec/parallel.hpp"

namespace millrace::atmosphere::detail {

template <class Real>
struct MarkFaults {
  const Real* values;
  std::int64_t run_length;
  int fields;
  int* faults;
  Real largest = std::numeric_limits<Real>::max();

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    if (values[i] >= -largest && values[i] <= largest) return;
    Kokkos::atomic_exchange(&faults[i / run_length % fields], 1);
  }
};

template <class Real>
FiniteCheck<Real>::FiniteCheck(Stream& stream, Communicator comm, DeviceView<Real***> values, std::int64_t run_length,
                               std::vector<std::string> names)
    : stream_(stream),
      comm_(std::move(comm)),
      values_(std::move(values)),
      run_length_(run_length),
      names_(std::move(names)),
      faults_(zeros<int*>("millrace::atmosphere::faults", names_.size())),
      host_faults_(Kokkos::view_alloc(Kokkos::WithoutInitializing, "millrace::atmosphere::host_faults"),
                   names_.size()) {}

template <class Real>
const std::string* FiniteCheck<Real>::first_fault() {
  if (names_.empty()) return nullptr;
  parallel_for("millrace::atmosphere::mark_faults", stream_, static_cast<std::int64_t>(values_.size()),
               MarkFaults<Real>{values_.data(), run_length_, faults_.extent_int(0), faults_.data()});
  deep_copy(stream_, host_faults_, faults_);
  stream_.fence();
  comm_.all_reduce(std::span(host_faults_.data(), names_.size()), ReduceOp::max, "the check for a blow-up");
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (host_faults_(i) != 0) return &names_[i];
  }
  return nullptr;
}

template class FiniteCheck<float>;
template class FiniteCheck<double>;

}  // namespace millrace::atmosphere::detail
