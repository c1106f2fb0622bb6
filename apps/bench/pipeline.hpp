#pragma once

#include "core/driver/program.hpp"

namespace millrace::bench {

/// Times upload, kernel and download of a series of chunks, on one stream and overlapped on several.
Verb pipeline_verb();

}  // namespace millrace::bench
