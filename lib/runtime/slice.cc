#include "lib/runtime/slice.h"

#include <map>
#include <set>

#include "lib/base/text.h"

namespace tensorctl {
namespace {

// Where the file is and which shard to read are not a restore op's to say.
std::vector<Port> InputsInSlice(const FlowNode& node) {
  std::vector<Port> inputs = node.inputs;
  if (node.Is(OpRole::kRestore) && inputs.size() > 1) inputs[0] = inputs[1];
  return inputs;
}

std::set<int> NodesToRun(const Flow& flow, std::span<const int> targets) {
  std::set<int> kept;
  for (std::vector<int> pending(targets.begin(), targets.end()); !pending.empty();) {
    const int index = pending.back();
    pending.pop_back();
    if (!kept.insert(index).second) continue;
    for (const Port port : InputsInSlice(flow.nodes[index])) pending.push_back(port.node);
    for (const int control : flow.nodes[index].control_inputs) {
      const FlowNode& node = flow.nodes[control];
      if (!node.inputs.empty() && flow.nodes[node.inputs[0].node].Is(OpRole::kSwitch)) pending.push_back(control);
    }
  }
  return kept;
}

std::string ConstantString(const Flow& flow, Port port, int index) {
  while (flow.nodes[port.node].Is(ops::kIdentity)) port = flow.nodes[port.node].inputs[0];
  if (!flow.nodes[port.node].Is(ops::kConst)) FailUnsupported("a restore op whose keys are computed is not supported");
  const Tensor strings = flow.nodes[port.node].attrs.ConstantValue("value").ToTensor();
  Require(index < strings.size(), "{} has too few entries for its restore op", flow.nodes[port.node].name);
  return strings.data<std::string>()[index];
}

[[noreturn]] void FailMissingKey(const Checkpoint& checkpoint, const std::string& key) {
  // The usual cause is a scope that one side has and the other lacks.
  const std::string last_part = key.substr(key.rfind('/') + 1);
  std::vector<std::string> alike;
  for (const auto& [other, entry] : checkpoint.entries()) {
    if (other == last_part || other.ends_with('/' + last_part)) alike.push_back(other);
  }
  Fail("the checkpoint {} has no {}{}", checkpoint.path(), key, alike.empty() ? "" : "; it has " + JoinNames(alike, 4));
}

}  // namespace

Flow SliceFor(const Flow& flow, std::span<const int> targets, bool keeps_order) {
  const std::set<int> kept = NodesToRun(flow, targets);
  Flow slice;
  std::map<int, int> copies;
  std::vector<int> originals;
  const auto copy = [&](int index) {
    const auto [entry, is_new] = copies.try_emplace(index, static_cast<int>(originals.size()));
    if (is_new) originals.push_back(index);
    return entry->second;
  };
  for (const int target : targets) slice.targets.push_back(copy(target));
  while (slice.nodes.size() < originals.size()) {
    const int index = originals[slice.nodes.size()];
    const FlowNode& original = flow.nodes[index];
    // What stands in for a node that is left out runs even if that node's branch is not taken.
    FlowNode node = kept.contains(index) ? original : MakeNode("order", ops::kControlTrigger, {});
    node.inputs.clear();
    node.control_inputs.clear();
    for (const Port port : InputsInSlice(original)) {
      if (kept.contains(index)) {
        node.inputs.push_back({copy(port.node), port.output});
      } else {
        node.control_inputs.push_back(copy(port.node));
      }
    }
    for (const int control : original.control_inputs) {
      if (keeps_order || kept.contains(control)) node.control_inputs.push_back(copy(control));
    }
    slice.Add(std::move(node));
  }
  OrderNodes(slice);
  return slice;
}

Tensor ReadSaved(const Checkpoint& checkpoint, const std::string& key, std::string_view slice, DType dtype) {
  if (!checkpoint.entries().contains(key)) FailMissingKey(checkpoint, key);
  Tensor value = checkpoint.Read(key, slice);
  Require(dtype == DType::kUnknown || value.dtype() == dtype, "{} is {} in the checkpoint {}, but {} in the graph", key,
          value.dtype(), checkpoint.path(), dtype);
  return value;
}

void ReadRestored(Flow& slice, const Checkpoint& checkpoint) {
  for (size_t i = 0, count = slice.nodes.size(); i < count; ++i) {
    for (size_t k = 0; k < slice.nodes[i].inputs.size(); ++k) {
      const Port port = slice.nodes[i].inputs[k];
      const FlowNode& restore = slice.nodes[port.node];
      if (!restore.Is(OpRole::kRestore)) continue;
      const std::string key = ConstantString(slice, restore.inputs[1], port.output);
      const std::string part = restore.Is(ops::kRestore) ? "" : ConstantString(slice, restore.inputs[2], port.output);
      const Port constant = slice.Add(MakeConstant(key, ReadSaved(checkpoint, key, part, slice.info(port).dtype)));
      slice.nodes[i].inputs[k] = constant;
    }
  }
  OrderNodes(slice);
}

}  // namespace tensorctl
