#include "physics/bnn/import/detail/readers.hpp"
#include "physics/bnn/import/detail/refuse.hpp"

namespace millrace::bnn::detail {

Network read_onnx(std::string_view /*bytes*/, const FileReader& /*read_beside*/,
                  std::vector<std::string>& /*warnings*/) {
  refuse("this build cannot read ONNX; install protozero (libprotozero-dev) and build again");
}

}  // namespace millrace::bnn::detail
