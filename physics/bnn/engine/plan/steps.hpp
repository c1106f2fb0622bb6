#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "physics/bnn/engine/plan/plan.hpp"

namespace millrace::bnn::detail {

/// The steps of an operation that maps each number to a number; nothing for any other.
std::optional<std::vector<Step>> steps_of(const Operation& operation);

/// Whether the step, in each channel, never rises or never falls.
bool monotone(const Step& step);

/// A bit for each channel in which these monotone steps reverse the order of values.
std::vector<std::uint64_t> falling_channels(const std::vector<Step>& steps, int channels);

/// Sets thresholds and flips that give, for every finite float, the sign that it has after these monotone steps. They
/// are found by bisection on the steps themselves, so ties and rounding are those of float32.
void fold_into_thresholds(const std::vector<Step>& steps, Stage& stage);

/// Makes a stage that only thresholds write its pixels as one vector, which wastes no bits on few channels.
void flatten_thresholds(Stage& stage);

}  // namespace millrace::bnn::detail
