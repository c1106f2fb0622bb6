#include "core/io/detail/hdf5_attributes.hpp"

#include <algorithm>

namespace millrace::detail::hdf5 {
namespace {

constexpr std::size_t largest_attribute = 256 << 20;

Handle list_space(hsize_t count) {
  return Handle(count == 0 ? H5Screate(H5S_NULL) : H5Screate_simple(1, &count, nullptr));
}

void put(hid_t object, const std::string& name, hid_t stored_type, hid_t type, const Handle& space, const void* data) {
  if (checked(H5Aexists(object, name.c_str())) > 0) checked(H5Adelete(object, name.c_str()));
  const Handle attribute(H5Acreate2(object, name.c_str(), stored_type, space.id(), H5P_DEFAULT, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(space.id()) > 0) checked(H5Awrite(attribute.id(), type, data));
}

void put(hid_t object, const std::string& name, const std::string& text) {
  const Handle type(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type.id(), std::max<std::size_t>(text.size(), 1)));
  checked(H5Tset_cset(type.id(), H5T_CSET_UTF8));
  put(object, name, type.id(), type.id(), Handle(H5Screate(H5S_SCALAR)), text.c_str());
}

void put(hid_t object, const std::string& name, const std::vector<double>& numbers) {
  put(object, name, H5T_IEEE_F64LE, H5T_NATIVE_DOUBLE, list_space(numbers.size()), numbers.data());
}

void put(hid_t object, const std::string& name, double number) { put(object, name, std::vector{number}); }

void put(hid_t object, const std::string& name, std::int64_t number) {
  write_integers(object, name, H5T_STD_I64LE, {number});
}

std::size_t count_of(const Handle& attribute, std::size_t bytes_each) {
  const Handle space(H5Aget_space(attribute.id()));
  const auto count = static_cast<std::size_t>(checked(H5Sget_simple_extent_npoints(space.id())));
  if (count > largest_attribute / std::max<std::size_t>(bytes_each, 1)) {
    throw StorageFault("it has an attribute of more than 256 MiB");
  }
  return count;
}

template <class T>
std::vector<T> numbers_of(const Handle& attribute, hid_t type) {
  std::vector<T> numbers(count_of(attribute, sizeof(T)));
  if (!numbers.empty()) checked(H5Aread(attribute.id(), type, numbers.data()));
  return numbers;
}

std::optional<AttributeValue> text_of(const Handle& attribute, const Handle& type) {
  const std::size_t size = H5Tget_size(type.id());
  if (checked(H5Tis_variable_str(type.id())) > 0 || count_of(attribute, size) != 1) return std::nullopt;
  std::string text(size, '\0');
  checked(H5Aread(attribute.id(), type.id(), text.data()));
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

herr_t note_name(hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

}  // namespace

void write_attributes(hid_t object, const Attributes& attributes) {
  for (const Attribute& attribute : attributes) {
    // Replacing one leaves a gap in the file and uses up one of an object's 65,535 places in the order of creation.
    if (read_attribute(object, attribute.name) == attribute.value) continue;
    std::visit([&](const auto& value) { put(object, attribute.name, value); }, attribute.value);
  }
}

std::optional<AttributeValue> read_attribute(hid_t object, const std::string& name) {
  if (checked(H5Aexists(object, name.c_str())) == 0) return std::nullopt;
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute.id()));
  const H5T_class_t kind = H5Tget_class(type.id());
  if (kind == H5T_STRING) return text_of(attribute, type);
  if (kind == H5T_FLOAT) {
    const auto numbers = numbers_of<double>(attribute, H5T_NATIVE_DOUBLE);
    return numbers.size() == 1 ? AttributeValue(numbers.front()) : AttributeValue(numbers);
  }
  if (kind == H5T_INTEGER) {
    const auto numbers = numbers_of<std::int64_t>(attribute, H5T_NATIVE_INT64);
    if (numbers.size() == 1) return numbers.front();
  }
  return std::nullopt;
}

Attributes read_attributes(hid_t object) {
  std::vector<std::string> names;
  checked(H5Aiterate2(object, H5_INDEX_CRT_ORDER, H5_ITER_INC, nullptr, note_name, &names));
  Attributes attributes;
  for (const std::string& name : names) {
    if (auto value = read_attribute(object, name)) attributes.push_back({name, std::move(*value)});
  }
  return attributes;
}

void write_integers(hid_t object, const std::string& name, hid_t stored_type, const std::vector<std::int64_t>& values) {
  put(object, name, stored_type, H5T_NATIVE_INT64, list_space(values.size()), values.data());
}

std::vector<std::int64_t> read_integers(hid_t object, const std::string& name) {
  return numbers_of<std::int64_t>(Handle(H5Aopen(object, name.c_str(), H5P_DEFAULT)), H5T_NATIVE_INT64);
}

}  // namespace millrace::detail::hdf5
