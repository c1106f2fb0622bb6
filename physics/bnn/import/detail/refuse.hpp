#pragma once

#include "core/config/detail/words.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace millrace::bnn::detail {

using millrace::detail::cite;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw InputError(concat(parts...));
}

}  // namespace millrace::bnn::detail
