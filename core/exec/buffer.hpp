#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace millrace {

/// Uninitialised bytes, aligned to 64, for code that does not include Kokkos. Copies share the memory.
class Buffer {
 public:
  Buffer() = default;
  /// Memory that kernels address.
  static Buffer device(const std::string& label, std::size_t bytes);
  /// Host memory that a stream copies to and from without blocking.
  static Buffer pinned(const std::string& label, std::size_t bytes);

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  template <class Space>
  static Buffer allocate(const std::string& label, std::size_t bytes);

  std::shared_ptr<void> owner_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace millrace
