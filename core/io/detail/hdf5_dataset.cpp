#include "core/io/detail/hdf5_dataset.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/io/detail/posix_file.hpp"

namespace millrace::detail::hdf5 {
namespace {

using Sizes = std::vector<hsize_t>;

Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

hid_t native_type(ElementType type) {
  switch (type) {
    case ElementType::float32:
      return H5T_NATIVE_FLOAT;
    case ElementType::float64:
      return H5T_NATIVE_DOUBLE;
    case ElementType::int32:
      return H5T_NATIVE_INT32;
    case ElementType::int64:
      return H5T_NATIVE_INT64;
    case ElementType::byte:
      break;
  }
  return H5T_NATIVE_UINT8;
}

ElementType type_of(const Handle& dataset) {
  const Handle type(H5Dget_type(dataset.id()));
  const H5T_class_t kind = H5Tget_class(type.id());
  const std::size_t size = H5Tget_size(type.id());
  if (kind == H5T_FLOAT && size == 4) return ElementType::float32;
  if (kind == H5T_FLOAT && size == 8) return ElementType::float64;
  if (kind == H5T_INTEGER && size == 1) return ElementType::byte;
  if (kind == H5T_INTEGER && size == 4) return ElementType::int32;
  if (kind == H5T_INTEGER && size == 8) return ElementType::int64;
  throw StorageFault("it holds an array of a type that Millrace does not write");
}

Shape shape_of(const Handle& dataset) {
  const Handle space(H5Dget_space(dataset.id()));
  Sizes sizes(static_cast<std::size_t>(checked(H5Sget_simple_extent_ndims(space.id()))));
  checked(H5Sget_simple_extent_dims(space.id(), sizes.data(), nullptr));
  return {sizes.begin(), sizes.end()};
}

Handle make_space(const Shape& shape, bool growing = false) {
  if (shape.empty()) return Handle(H5Screate(H5S_SCALAR));
  const Sizes sizes = sizes_of(shape);
  Sizes limits = sizes;
  if (growing) limits.at(0) = H5S_UNLIMITED;
  return Handle(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), limits.data()));
}

/// Without a chunk cache HDF5 skips a copy. A filter needs one, or each piece of a chunk would rewrite all of it.
Handle access_with_cache(bool cached) {
  Handle access(H5Pcreate(H5P_DATASET_ACCESS));
  if (!cached) checked(H5Pset_chunk_cache(access.id(), 0, 0, 1.0));
  return access;
}

void require_valid_name(const std::string& name) {
  if (name.empty() || name == "." || name.find('/') != std::string::npos) {
    throw std::invalid_argument("\"" + name + "\" cannot name an array in a file");
  }
}

}  // namespace

Dataset::Dataset(Handle handle) : handle_(std::move(handle)), type_(type_of(handle_)), shape_(shape_of(handle_)) {}

Dataset Dataset::create(hid_t group, const std::string& name, const DatasetPlan& plan) {
  require_valid_name(name);
  if (checked(H5Lexists(group, name.c_str(), H5P_DEFAULT)) > 0) {
    throw std::invalid_argument("two arrays of one file are named \"" + name + "\"");
  }
  const Handle creation = ordered_creation(H5P_DATASET_CREATE);
  checked(H5Pset_fill_time(creation.id(), H5D_FILL_TIME_NEVER));
  if (!plan.chunk.empty()) {
    checked(H5Pset_chunk(creation.id(), static_cast<int>(plan.chunk.size()), sizes_of(plan.chunk).data()));
  }
  if (plan.compression > 0) {
    checked(H5Pset_shuffle(creation.id()));
    checked(H5Pset_deflate(creation.id(), static_cast<unsigned>(plan.compression)));
  }
  if (plan.checksums) checked(H5Pset_fletcher32(creation.id()));
  return Dataset(
      Handle(H5Dcreate2(group, name.c_str(), native_type(plan.type), make_space(plan.shape, plan.growing).id(),
                        H5P_DEFAULT, creation.id(), access_with_cache(plan.checksums || plan.compression > 0).id())));
}

Dataset Dataset::open(hid_t group, const std::string& name) {
  const auto open_with_cache = [&](bool cached) {
    return Handle(H5Dopen2(group, name.c_str(), access_with_cache(cached).id()));
  };
  Handle handle = open_with_cache(false);
  if (checked(H5Pget_nfilters(Handle(H5Dget_create_plist(handle.id())).id())) > 0) {
    handle = Handle();  // While it is open, a second handle would share its settings.
    handle = open_with_cache(true);
  }
  return Dataset(std::move(handle));
}

void Dataset::mark_missing(double value) const {
  const Handle attribute(
      H5Acreate2(id(), "_FillValue", native_type(type_), make_space({1}).id(), H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Awrite(attribute.id(), H5T_NATIVE_DOUBLE, &value));
}

void Dataset::set_length(std::int64_t length) {
  if (shape_.at(0) == length) return;
  shape_.front() = length;
  checked(H5Dset_extent(id(), sizes_of(shape_).data()));
}

Handle Dataset::select(const Shape& start, const Shape& count) const {
  Handle space(H5Dget_space(id()));
  if (shape_.empty()) return space;
  if (count.size() != shape_.size()) throw std::invalid_argument("a selection must have the rank of its array");
  Sizes first = sizes_of(start);
  first.resize(shape_.size());
  checked(H5Sselect_hyperslab(space.id(), H5S_SELECT_SET, first.data(), nullptr, sizes_of(count).data(), nullptr));
  return space;
}

void Dataset::write(const Shape& start, const Shape& count, ElementType type, const void* data) const {
  if (element_count(count) == 0) return;
  checked(H5Dwrite(id(), native_type(type), make_space(count).id(), select(start, count).id(), H5P_DEFAULT, data));
}

void Dataset::read(const Shape& start, const Shape& count, ElementType type, void* data) const {
  if (element_count(count) == 0) return;
  checked(H5Dread(id(), native_type(type), make_space(count).id(), select(start, count).id(), H5P_DEFAULT, data));
}

std::size_t Dataset::bounded_count(std::int64_t most) const {
  const std::int64_t count = element_count(shape_);
  if (count > most) throw StorageFault("it is corrupt (an array claims an impossible size)");
  return static_cast<std::size_t>(count);
}

std::vector<std::string> member_names(hid_t group) {
  H5G_info_t info;
  checked(H5Gget_info(group, &info));
  std::vector<std::string> names;
  for (hsize_t i = 0; i < info.nlinks; ++i) {
    const auto fetch = [&](char* name, std::size_t size) {
      return checked(H5Lget_name_by_idx(group, ".", H5_INDEX_CRT_ORDER, H5_ITER_INC, i, name, size, H5P_DEFAULT));
    };
    std::string& name = names.emplace_back(static_cast<std::size_t>(fetch(nullptr, 0)), '\0');
    fetch(name.data(), name.size() + 1);
  }
  return names;
}

}  // namespace millrace::detail::hdf5
