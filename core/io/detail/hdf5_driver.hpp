#pragma once

#include "core/io/detail/hdf5_handle.hpp"
#include "core/io/detail/transactional_file.hpp"

namespace millrace::detail::hdf5 {

/// File access properties under which HDF5 does all its I/O on `storage`, which must outlive the open file.
Handle access_through(TransactionalFile& storage);

/// Where the space that HDF5 has allocated in such a file ends.
std::uint64_t allocated_size(hid_t file);

}  // namespace millrace::detail::hdf5
