#pragma once

namespace millrace {
class Config;
}

namespace millrace::atmosphere::detail {

/// Rejects each key that differs from its default although its method is switched off. Needs all keys to be resolved.
void reject_idle_keys(const Config& config);

}  // namespace millrace::atmosphere::detail
