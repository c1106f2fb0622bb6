#pragma once

namespace millrace::test {

/// Calls of operator new by the calling thread so far.
int heap_allocations();

}  // namespace millrace::test
