#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/io/description.hpp"
#include "core/state/detail/stored_field.hpp"
#include "core/state/field.hpp"

namespace millrace {

/// The fields of a module. Output, checkpoints and restarts on other rank counts follow from these declarations.
/// Every rank declares the same dimensions and fields in the same order. Mistakes throw std::invalid_argument.
class State {
 public:
  void add_dimension(Dimension dimension);

  /// Sets a global attribute of the output file: text, a double, a 64-bit integer or a vector of doubles.
  void set_attribute(const std::string& name, AttributeValue value);

  /// Declares a field that lives in a device View of float, double or integers, and keeps the View alive.
  /// The View has one index per axis, with any strides; or it is row-major and contiguous, with the part's size.
  template <class View>
  void add(FieldInfo info, const View& view) {
    using Element = std::remove_const_t<typename View::value_type>;
    detail::ArrayRef array;
    array.owner = std::make_shared<View>(view);
    array.data = const_cast<Element*>(view.data());  // NOLINT(*-const-cast): only a restart writes
    array.type = element_type_of<Element>();
    const auto rank = static_cast<std::size_t>(View::rank);
    for (std::size_t axis = 0; axis != rank; ++axis) {
      array.extents.push_back(static_cast<std::int64_t>(view.extent(axis)));
      array.strides.push_back(static_cast<std::int64_t>(view.stride(axis)));
    }
    add_array(std::move(info), array);
  }

  [[nodiscard]] const std::vector<Dimension>& dimensions() const { return dimensions_; }
  [[nodiscard]] const Attributes& attributes() const { return attributes_; }
  [[nodiscard]] const std::vector<detail::StoredField>& fields() const { return fields_; }

 private:
  void add_array(FieldInfo info, const detail::ArrayRef& array);

  std::vector<Dimension> dimensions_;
  Attributes attributes_;
  std::vector<detail::StoredField> fields_;
};

}  // namespace millrace
