#include "core/comm/detail/nccl.hpp"
#include "core/error.hpp"

namespace millrace::detail {

bool nccl_is_usable(const Communicator& /*comm*/) { return false; }

std::shared_ptr<Nccl> connect_nccl(const Communicator& /*comm*/) { throw InputError("this build has no NCCL"); }

}  // namespace millrace::detail
