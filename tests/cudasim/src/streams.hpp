// Streams put their work off until something waits for it, so that an order which the program has not asked for does
// not hold. A graph is a list of work.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "api.hpp"

namespace cudasim {

struct Stream;

struct Work {
  const char* kind = nullptr;  ///< for --order: "kernel", "copy" or "message"; null for what takes no time
  std::string name{};
  std::function<void()> run{};
};

/// The point in a stream after its first `count` pieces of work.
struct Mark {
  std::shared_ptr<Stream> stream;
  u64 count = 0;
};

struct Capture {
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  Stream* origin;
  std::vector<Work> work{};
  bool invalid = false, ended = false;
};

struct Stream : std::enable_shared_from_this<Stream> {
  struct Pending {
    std::vector<Mark> after;
    Work work;
    u64 serial;
  };

  u64 number = 0;
  int device = 0;
  bool blocking = true;  ///< towards the default stream
  bool is_default = false, destroyed = false;
  std::deque<Pending> pending;
  u64 done = 0;
  std::shared_ptr<Capture> capture;
  bool joined = true;  ///< in a capture: another stream waits for all that this has recorded

  Mark end() { return {shared_from_this(), done + pending.size()}; }
};

Stream& create_stream(bool blocking);
Stream& stream_of(cudaStream_t handle);
std::vector<std::shared_ptr<Stream>> all_streams();

/// Records the work instead if the stream is being captured.
void enqueue(Stream& stream, Work work, std::vector<Mark> after = {});
void run_until(const Mark& mark);
/// The same, where the program itself waits. `call` says why.
void host_waits(const Mark& mark, const char* call);
void synchronize(Stream& stream, const char* call);
void synchronize_device(int device);

/// Spoils the capture and throws.
[[noreturn]] void break_capture(Capture& capture, cudaError_t code, const char* why);
/// For calls such as cudaMalloc, which this thread may not make during a capture.
void forbid_in_capture();

/// Where a library's handle sends its work.
struct LibraryQueue {
  int device = current_device();
  cudaStream_t stream = nullptr;

  void enqueue(std::function<void()> run, const char* kind = "kernel", std::string name = "a library's") const;
};

}  // namespace cudasim
