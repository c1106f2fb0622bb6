#pragma once

#include "core/profile/work.hpp"

namespace millrace::detail {

struct OpenRegion;

/// A Region that times the calling thread, for code that links millrace::host alone.
class ThreadRegion {
 public:
  explicit ThreadRegion(const char* label, const Work& work = {});
  ~ThreadRegion();
  ThreadRegion(const ThreadRegion&) = delete;
  ThreadRegion& operator=(const ThreadRegion&) = delete;

 private:
  OpenRegion* open_;
};

/// Names the calling thread's track in a trace. The name is a literal.
void name_thread(const char* name);

/// Where every region is announced to outside tools, with or without --profile.
struct ToolHooks {
  void (*push)(const char* label);
  void (*pop)();
};
/// The hooks must live for ever. Null turns them off.
void set_tool_hooks(const ToolHooks* hooks);

}  // namespace millrace::detail
