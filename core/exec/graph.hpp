#pragma once

#include <memory>

#include "core/exec/stream.hpp"

namespace millrace {

/// Replays a fixed sequence of launches as CUDA graphs. On the host, and while profiling, it just calls the body.
class Graph {
 public:
  Graph();
  ~Graph();
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;

  /// Enqueues what `body` enqueues. The first call runs it, the second records it and later ones replay the record,
  /// so it must launch the same kernels with the same arguments each time, on `stream` alone.
  template <class Body>
  void run(Stream& stream, const Body& body) {
    run(stream, &body, [](const void* erased) { (*static_cast<const Body*>(erased))(); });
  }

  /// Forgets the record, for when an argument has changed.
  void reset();

 private:
  void run(Stream& stream, const void* body, void (*call)(const void*));

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace
