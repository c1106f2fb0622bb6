// The devices' address space. Device addresses are unmapped in the process, so host code that follows one faults; the
// bytes live at a fixed distance. No address is given out twice, and allocations lie a mebibyte apart.
#pragma once

#include "support.hpp"

namespace cudasim {

enum class Memory { device, constant, pinned, managed };

struct Allocation {
  u64 begin;
  u64 size;
  u64 to_host;  ///< added to an address, gives where its byte is kept
  Memory kind;
  int device;
  bool freed = false;
  bool imported = false;  ///< from another process

  bool holds(u64 address, u64 bytes) const { return !freed && bytes <= size && address - begin <= size - bytes; }
  bool on_device() const { return kind == Memory::device || kind == Memory::constant; }
  std::byte* host(u64 address) const { return reinterpret_cast<std::byte*>(address + to_host); }
};

/// Filled with poison. Null if the device is full.
const Allocation* allocate(std::size_t bytes, Memory kind, int device);
void release(const Allocation& allocation);
/// Moves the bytes of an allocation into a file, or takes them from it. Another process can then map the same file.
void back_with_file(const Allocation& allocation, int file, bool imported);
std::size_t bytes_in_use(int device);

/// The allocation that the address is in or close to, freed or not. Null for ordinary host memory.
const Allocation* allocation_near(u64 address);

/// False if it was on already.
bool enable_peer_access(int device, int peer);
bool reachable(const Allocation& allocation, int device);

/// Why code on `device` may not touch these bytes.
std::string why_unreachable(u64 address, u64 bytes, int device);

/// Where the bytes are kept that a library's kernel would touch. Dies if it could not.
void* checked_device_bytes(const void* pointer, std::size_t bytes, int device, const char* what);

template <class T>
T* checked_device_array(T* pointer, std::size_t count, int device, const char* what) {
  return static_cast<T*>(checked_device_bytes(pointer, count * sizeof(T), device, what));
}

}  // namespace cudasim
