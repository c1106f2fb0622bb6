#pragma once

#include <string>
#include <vector>

#include "core/io/detail/array_shape.hpp"
#include "core/io/detail/hdf5_handle.hpp"

namespace millrace::detail::hdf5 {

struct DatasetPlan {
  ElementType type = ElementType::float64;
  Shape shape{};
  Shape chunk{};           ///< None: contiguous.
  bool growing = false;    ///< Whether the first axis is unlimited. Needs chunks.
  bool checksums = false;  ///< Needs chunks.
  int compression = 0;     ///< The level of deflate, after shuffling. Needs chunks.
};

/// An array in a file. It has no fill values, and without filters data go from the caller's memory straight to disk.
class Dataset {
 public:
  static Dataset create(hid_t group, const std::string& name, const DatasetPlan& plan);
  static Dataset open(hid_t group, const std::string& name);

  [[nodiscard]] hid_t id() const { return handle_.id(); }
  [[nodiscard]] ElementType type() const { return type_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// Sets netCDF's _FillValue, which has the type of the array.
  void mark_missing(double value) const;

  /// Sets the length of the first axis.
  void set_length(std::int64_t length);

  /// `start` is padded with zeros to the rank of the dataset; `count` has that rank, or any if there are no axes.
  void write(const Shape& start, const Shape& count, ElementType type, const void* data) const;
  void read(const Shape& start, const Shape& count, ElementType type, void* data) const;

  /// Fails, before allocating, if there are more than `most` elements.
  template <class T>
  [[nodiscard]] std::vector<T> read_all(std::int64_t most) const {
    std::vector<T> values(bounded_count(most));
    read({}, shape_, element_type_of<T>(), values.data());
    return values;
  }

 private:
  explicit Dataset(Handle handle);
  [[nodiscard]] std::size_t bounded_count(std::int64_t most) const;
  [[nodiscard]] Handle select(const Shape& start, const Shape& count) const;

  Handle handle_;
  ElementType type_;
  Shape shape_;
};

/// In order of creation.
std::vector<std::string> member_names(hid_t group);

}  // namespace millrace::detail::hdf5
