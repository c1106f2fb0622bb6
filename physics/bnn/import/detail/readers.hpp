#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "physics/bnn/import/import_model.hpp"

// Their errors and warnings leave the file's name to the caller.
namespace millrace::bnn::detail {

/// `read_beside` gets paths relative to the model's folder.
Network read_onnx(std::string_view bytes, const FileReader& read_beside, std::vector<std::string>& warnings);

Network read_tcbnn_weights(std::string_view text);

}  // namespace millrace::bnn::detail
