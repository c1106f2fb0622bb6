#pragma once

#include "core/driver/program.hpp"

namespace millrace::bnn {

/// Classifies images with an ensemble of models.
Verb infer_verb();
/// Times an ensemble of synthetic ResNet-18s.
Verb bench_verb();

}  // namespace millrace::bnn
