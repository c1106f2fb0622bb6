#include "core/io/detail/line_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/io/detail/byte_source.hpp"
#include "core/io/detail/posix_file.hpp"

namespace millrace::detail {

LineReader::LineReader(const std::filesystem::path& path) : name_(path.string()) {
  try {
    source_ = open_text(path);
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
    const char* const end =
        std::find_if(start + length, limit, [](char c) { return c == '\n' || c == '\r' || c == 0; });
    length = static_cast<std::size_t>(end - start);
    if (end != limit) {
      if (*end == 0) refuse("a zero byte; this is not a text file");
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
