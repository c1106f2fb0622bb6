#include <algorithm>
#include <map>

#include "physics/bnn/engine/plan/plan.hpp"

namespace millrace::bnn::detail {

void place_tensors(Plan& plan) {
  constexpr int alignment = 64;
  std::vector<const Stage*> last_use(plan.tensors.size());
  for (const Stage& stage : plan.stages) {
    for (const TensorId id : {stage.input, stage.shortcut, stage.stored, stage.bits}) {
      if (id != no_tensor) last_use[id] = &stage;
    }
  }
  std::map<std::size_t, std::size_t> taken;  // from begin to end
  for (const Stage& stage : plan.stages) {
    for (const TensorId id : {stage.stored, stage.bits}) {
      if (id <= logits_tensor) continue;
      PlannedTensor& tensor = plan.tensors[id];
      const std::size_t bytes = round_up(tensor.bytes(), alignment);
      for (const auto& [begin, end] : taken) {
        if (tensor.offset + bytes <= begin) break;
        tensor.offset = end;
      }
      taken[tensor.offset] = tensor.offset + bytes;
      plan.workspace_bytes = std::max(plan.workspace_bytes, tensor.offset + bytes);
    }
    for (const TensorId id : {stage.input, stage.shortcut, stage.stored, stage.bits}) {
      if (id > logits_tensor && last_use[id] == &stage) taken.erase(plan.tensors[id].offset);
    }
  }
}

}  // namespace millrace::bnn::detail
