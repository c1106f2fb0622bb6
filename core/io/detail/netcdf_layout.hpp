#pragma once

#include "core/io/detail/array_shape.hpp"
#include "core/io/detail/hdf5_handle.hpp"
#include "core/io/detail/record_file.hpp"

namespace millrace::detail {

/// Without time.
Shape shape_in(const RecordLayout& layout, const RecordVariable& variable);

/// Creates the dimensions, coordinates and empty variables, as netCDF-4 represents them in HDF5.
void define_netcdf_layout(hid_t file, const RecordLayout& layout);

/// Throws a StorageFault that names the first difference between the layout and a file of `records` records.
void verify_netcdf_layout(hid_t file, const RecordLayout& layout, std::int64_t records);

}  // namespace millrace::detail
