#pragma once

#include <cstdint>

#include "core/config/config.hpp"
#include "physics/bnn/ensemble/ensemble.hpp"
#include "physics/bnn/images/prepare.hpp"

namespace millrace::bnn::detail {

inline constexpr int max_members = 4096;

/// The keys of both verbs.
void describe_ensemble(Schema& schema, const char* default_rule);
/// The batch is at most `images`. Says on rank 0 what it assumes.
EnsembleOptions ensemble_options(const Context& context, const std::vector<Member>& members, std::int64_t images);

void describe_images(Schema& schema);
ImageOptions image_options(const Config& config);

}  // namespace millrace::bnn::detail
