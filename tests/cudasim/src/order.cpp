#include "order.hpp"

#include <unistd.h>

#include <fstream>

namespace cudasim {

void write_order(std::string_view kind, const Mark& at, std::string_view detail) {
  if (options().order_folder.empty() || !at.stream) return;
  static auto& file = *new std::ofstream(text(options().order_folder, '/', getpid(), ".tsv"));
  file << gettid() << '\t' << kind << '\t' << at.stream->number << '\t' << at.count << '\t' << detail << '\n'
       << std::flush;
}

}  // namespace cudasim
