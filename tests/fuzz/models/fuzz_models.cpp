// libFuzzer's entry to the readers of ONNX and of TCBNN's weight file. Any outcome but a network or an InputError is a
// fault.
#include <cstdint>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "physics/bnn/import/import_model.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // The input stands in for its own data files, so nothing on disk is read.
  const auto read_file = [&](const std::string& /*path*/) { return std::string(bytes); };
  std::vector<std::string> warnings;
  try {
    millrace::bnn::import_model(bytes, "model", read_file, &warnings);
  } catch (const millrace::InputError&) {
    return 0;
  }
  return 0;
}
