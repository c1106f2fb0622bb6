#pragma once

#include <hdf5.h>

#include <utility>

namespace millrace::detail::hdf5 {

/// Keeps HDF5 from printing errors on this thread.
void silence();

/// Throws a StorageFault with the deepest reason on HDF5's error stack.
[[noreturn]] void fail();

template <class Status>
Status checked(Status status) {
  if (status < 0) fail();
  return status;
}

/// Owns an identifier of any kind. Fails if given the result of a failed call.
class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle();

  [[nodiscard]] hid_t id() const { return id_; }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

/// Creation properties, of a file, group or dataset, that keep members in order (as netCDF needs) and store no times.
Handle ordered_creation(hid_t property_class);

}  // namespace millrace::detail::hdf5
