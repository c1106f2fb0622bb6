// ONNX, and TCBNN's weight file.
#include "physics/bnn/import/import_model.hpp"
#include "tests/fuzz/target.hpp"

void millrace::fuzz::parse(std::string_view bytes) {
  // Stands in for every data file, so nothing on disk is read. As floats, these bytes are about 0.01.
  const auto read_file = [](const std::string& /*path*/) { return std::string(8192, '\x3C'); };
  std::vector<std::string> warnings;
  bnn::import_model(bytes, "model", read_file, &warnings);
}
