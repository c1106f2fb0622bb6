#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/profile/detail/recording.hpp"

namespace millrace::detail {

struct StreamSpan;

/// An entry of the calling thread's stack of regions.
struct OpenRegion {
  int region;
  int track;
  Activity activity;
  const void* stream;  ///< Of this region or the nearest around it that has one.
  std::int64_t begin;  ///< If it times the thread.
  StreamSpan* span;    ///< If it times a stream.
};

/// The steady clock, on which all times of a recording are.
std::int64_t now_nanoseconds();

void announce_push(const char* label);
void announce_pop();

/// Adds up the regions of all threads for as long as it lives. There is one at a time, and it outlives its regions.
class RegionRecorder {
 public:
  RegionRecorder(const TraceLimits& limits, bool kernels_run_in_caller);
  ~RegionRecorder();
  RegionRecorder(const RegionRecorder&) = delete;
  RegionRecorder& operator=(const RegionRecorder&) = delete;

  /// Null unless one lives.
  static RegionRecorder* active();

  /// Pushes on the calling thread's stack; null if that is full. A stream is told by the address of its name.
  OpenRegion* enter(const char* label, const Work& work, const std::string* stream_name);
  static void leave();
  void add_time(int region, int track, std::int64_t begin, std::int64_t end);

  /// Hands the slices over, and copies the rest.
  RankRecording take();

 private:
  int find_region(int parent, std::string_view label, Activity activity, Arithmetic arithmetic);
  int find_track(const void* owner, bool is_stream, std::string_view name);

  const std::int64_t origin_ = now_nanoseconds();
  const TraceLimits limits_;
  const bool kernels_run_in_caller_;
  std::mutex mutex_;  // guards the rest
  RankRecording recording_;
  std::vector<std::vector<int>> children_{1};  // of each parent + 1
  std::vector<const void*> track_owners_;
};

}  // namespace millrace::detail
