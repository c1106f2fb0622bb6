#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/io/description.hpp"
#include "core/io/detail/hdf5_handle.hpp"
#include "core/io/detail/posix_file.hpp"

namespace millrace::detail::hdf5 {

/// Adds or replaces them, in the types that netCDF reads as char, double and int64.
void write_attributes(hid_t object, const Attributes& attributes);

/// Nothing if it is absent or of a kind that write_attributes() does not write.
std::optional<AttributeValue> read_attribute(hid_t object, const std::string& name);

/// In order of creation.
Attributes read_attributes(hid_t object);

template <class T>
T required_attribute(hid_t object, const std::string& name) {
  const std::optional<AttributeValue> value = read_attribute(object, name);
  if (!value || !std::holds_alternative<T>(*value)) throw StorageFault("it lacks the attribute \"" + name + "\"");
  return std::get<T>(*value);
}

void write_integers(hid_t object, const std::string& name, hid_t stored_type, const std::vector<std::int64_t>& values);
std::vector<std::int64_t> read_integers(hid_t object, const std::string& name);

}  // namespace millrace::detail::hdf5
