#include "core/io/detail/hdf5_handle.hpp"

#include <cstdlib>
#include <string>

#include "core/io/detail/posix_file.hpp"

namespace millrace::detail::hdf5 {
namespace {

/// Visits the stack from the deepest entry upwards.
herr_t note_reason(unsigned /*position*/, const H5E_error2_t* entry, void* result) {
  auto& reason = *static_cast<std::string*>(result);
  if (!reason.empty()) return 0;
  const std::string description = entry->desc != nullptr ? entry->desc : "unknown error";
  if (entry->min_num == H5E_TRUNCATED) {
    reason = "it is truncated";
  } else if (entry->min_num == H5E_NOTHDF5) {
    reason = "it is not an HDF5 or netCDF-4 file";
  } else if (description.find("checksum") != std::string::npos) {
    reason = "it is corrupt (a checksum does not match)";
  } else {
    reason = "it is corrupt or unusable (HDF5: " + description + ")";
  }
  return 0;
}

}  // namespace

void silence() { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

void fail() {
  std::string reason;
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_reason, &reason);
  H5Eclear2(H5E_DEFAULT);
  // HDF5 1.10 leaks on corrupt metadata, and complains of that at exit unless the exiting thread is silenced too.
  [[maybe_unused]] static const int registered = std::atexit(silence);
  throw StorageFault(reason.empty() ? "HDF5 failed and gave no reason" : reason);
}

Handle::~Handle() {
  if (id_ < 0) return;
  silence();
  H5Idec_ref(id_);
}

Handle ordered_creation(hid_t property_class) {
  constexpr unsigned ordered = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;
  Handle properties(H5Pcreate(property_class));
  checked(H5Pset_obj_track_times(properties.id(), false));
  checked(H5Pset_attr_creation_order(properties.id(), ordered));
  if (property_class != H5P_DATASET_CREATE) checked(H5Pset_link_creation_order(properties.id(), ordered));
  return properties;
}

}  // namespace millrace::detail::hdf5
