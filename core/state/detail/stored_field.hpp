#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/io/description.hpp"
#include "core/state/detail/part.hpp"
#include "core/state/field.hpp"

namespace millrace::detail {

/// A device View without its type. Strides are in elements.
struct ArrayRef {
  std::shared_ptr<void> owner;
  void* data = nullptr;
  ElementType type = ElementType::float64;
  std::vector<std::int64_t> extents;
  std::vector<std::int64_t> strides;
};

struct StoredField {
  FieldInfo info;
  std::vector<std::int64_t> shape;  ///< Global. A scalar has the shape {1}.
  Part part;
  ArrayRef array;  ///< The part alone: without halo, and with one extent per entry of `shape`.

  [[nodiscard]] std::size_t element_bytes() const { return element_size(array.type); }
  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(part.size()) * element_bytes(); }
  /// Whether the part lies in memory in its packed form.
  [[nodiscard]] bool is_packed() const;
};

}  // namespace millrace::detail
