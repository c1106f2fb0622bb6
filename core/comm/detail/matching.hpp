#pragma once

#include <string>
#include <vector>

#include "core/comm/communicator.hpp"
#include "core/comm/exchange.hpp"

namespace millrace::detail {

/// Collective: throws a RunError on all ranks unless each expects from each peer just the sizes that the peer sends.
void require_matching(const Communicator& comm, const std::vector<Message>& sends, const std::vector<Message>& receives,
                      const std::string& label);

}  // namespace millrace::detail
