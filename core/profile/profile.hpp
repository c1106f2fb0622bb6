#pragma once

#include "core/exec/stream.hpp"
#include "core/profile/work.hpp"

namespace millrace {

namespace detail {
struct OpenRegion;
}  // namespace detail

/// Names a scope for --profile and Kokkos Tools. Labels are literals that read "millrace::module::what".
class Region {
 public:
  /// Times the work that the scope enqueues on the stream.
  Region(const char* label, Stream& stream, const Work& work = {});
  /// Times the calling thread.
  explicit Region(const char* label, const Work& work = {});
  ~Region();
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

 private:
  Region(const char* label, Stream* stream, const Work& work);

  Stream* stream_;
  detail::OpenRegion* open_ = nullptr;
};

}  // namespace millrace
