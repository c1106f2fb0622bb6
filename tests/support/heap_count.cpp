// Apart from the tests, because nvcc would compile a replaced operator new for the device too.

#include "tests/support/heap_count.hpp"

#include <cstdlib>
#include <new>

namespace {
thread_local int allocations = 0;
}

int millrace::test::heap_allocations() { return allocations; }

// Replaced too, or a sanitizer's own version would be paired with the free below.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes > 0 ? bytes : 1);
}

void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
