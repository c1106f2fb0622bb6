#include "core/io/detail/line_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.hpp"
#include "core/io/detail/byte_source.hpp"
#include "core/io/detail/posix_file.hpp"
#include "core/io/detail/text_decoder.hpp"

namespace millrace::detail {

LineReader::LineReader(const std::filesystem::path& path) : LineReader(path, input_encoding()) {}

LineReader::LineReader(const std::filesystem::path& path, const std::string& encoding) : name_(path.string()) {
  try {
    source_ = open_text(path, encoding);
  } catch (const StorageFault& fault) {
    throw InputError(fmt::format("cannot read {}: {}", name_, fault.what()));
  }
}

LineReader::~LineReader() = default;

bool LineReader::refill() {
  buffer_.erase(0, position_);
  position_ = 0;
  try {
    return source_->append_to(buffer_);
  } catch (const StorageFault& fault) {
    throw InputError(fmt::format("cannot read {} beyond line {}: {}", name_, line_number_, fault.what()));
  }
}

std::optional<std::string_view> LineReader::next() {
  if (position_ == buffer_.size() && !refill()) return std::nullopt;
  if (after_carriage_return_ && buffer_[position_] == '\n') {
    if (++position_ == buffer_.size() && !refill()) return std::nullopt;
  }
  ++line_number_;
  std::size_t length = 0;
  do {
    const char* const start = buffer_.data() + position_;
    const char* const limit = buffer_.data() + buffer_.size();
    constexpr std::array<char, 4> stops{'\n', '\r', undecodable, 0};
    length += std::strcspn(start + length, stops.data());
    const char* const end = start + length;
    if (end != limit) {
      if (*end == undecodable) refuse(undecodable_advice);
      if (*end == 0) refuse("a zero byte; this is not a text file, or it needs encoding=UTF-16LE or UTF-16BE");
      after_carriage_return_ = *end == '\r';
      position_ += length + 1;
      return std::string_view(start, length);
    }
    if (length > longest_line) refuse(fmt::format("the line is longer than {} bytes", longest_line));
  } while (refill());
  position_ = length;
  return std::string_view(buffer_);
}

void LineReader::refuse(std::string_view why) const {
  throw InputError(fmt::format("{}:{}: {}", name_, std::max<std::int64_t>(line_number_, 1), why));
}

}  // namespace millrace::detail
