#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "physics/bnn/import/detail/refuse.hpp"

namespace millrace::bnn::detail {

/// One field of a message. protozero only asserts that a field has the wire type that is read; this checks it.
class ProtoField {
 public:
  explicit ProtoField(protozero::pbf_reader& reader) : reader_(reader), number_(reader.tag()) {}

  [[nodiscard]] unsigned number() const { return number_; }

  std::string_view bytes() {
    const protozero::data_view view = as(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  std::int64_t integer() { return as(Wire::varint).get_int64(); }
  float single() { return as(Wire::fixed32).get_float(); }

  /// Repeated numbers come packed or one to a field.
  template <class Take>
  void each_integer(const Take& take) {
    if (!packed()) return take(integer());
    for (const std::int64_t value : as(Wire::length_delimited).get_packed_int64()) take(value);
  }
  template <class Take>
  void each_single(const Take& take) {
    if (!packed()) return take(single());
    for (const float value : reader_holding(sizeof(float)).get_packed_float()) take(value);
  }
  template <class Take>
  void each_double(const Take& take) {
    if (!packed()) return take(as(Wire::fixed64).get_double());
    for (const double value : reader_holding(sizeof(double)).get_packed_double()) take(value);
  }

  void skip_if_unread() {
    if (!read_) reader_.skip();
  }

 private:
  using Wire = protozero::pbf_wire_type;

  [[nodiscard]] bool packed() const { return reader_.wire_type() == Wire::length_delimited; }

  protozero::pbf_reader& as(Wire wire) {
    if (reader_.wire_type() != wire) refuse("the file is damaged or not ONNX: field ", number_, " has the wrong type");
    read_ = true;
    return reader_;
  }

  protozero::pbf_reader& reader_holding(std::size_t value_bytes) {
    if (protozero::pbf_reader(reader_).get_view().size() % value_bytes != 0) throw protozero::end_of_buffer_exception();
    return as(Wire::length_delimited);
  }

  protozero::pbf_reader& reader_;
  unsigned number_;
  bool read_ = false;
};

/// Calls visit(field) for each field of a message. Every failure is an InputError.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    while (reader.next()) {
      ProtoField field(reader);
      visit(field);
      field.skip_if_unread();
    }
  } catch (const protozero::end_of_buffer_exception&) {
    refuse("the file is truncated or damaged: it ends inside an ONNX record");
  } catch (const protozero::exception& error) {
    refuse("the file is damaged or not ONNX: ", error.what());
  }
}

}  // namespace millrace::bnn::detail
