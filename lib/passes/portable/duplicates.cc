//   Relu(x) + Relu(x)   =>   r = Relu(x); r + r
#include <algorithm>
#include <unordered_map>

#include "lib/analysis/propagate.h"
#include "lib/base/stored_tensor.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

class Hasher {
 public:
  size_t Of(const FlowNode& node) && {
    Mix(node.op->name);
    for (Port port : node.inputs) Mix(int64_t{port.node} << 20 | port.output);
    for (int control : node.control_inputs) Mix(~control);
    for (const auto& [name, attr] : node.attrs) {
      Mix(ToString(attr));
      if (const auto* constant = attr.get_if<std::shared_ptr<const Constant>>()) MixElements((*constant)->elements);
    }
    return hash_;
  }

 private:
  template <class T>
  void Mix(const T& value) {
    hash_ = (hash_ ^ std::hash<T>()(value)) * 0x100000001b3;
  }

  void MixElements(const Tensor& elements) {
    if (elements && kPlainTypes.contains(elements.dtype())) Mix(ElementBytes(elements));
    if (!elements || elements.dtype() != DType::kString) return;
    for (const std::string& text : elements.values<std::string>()) Mix(text);
  }

  size_t hash_ = 0;
};

// An identity that is still there has a place to keep, two Merges of the same inputs may choose differently, and a list
// that is shared must be copied to be filled.
bool CanMerge(const Flow& flow, const FlowNode& node) {
  return IsPure(flow, node) && !node.op->has(kRandom) && node.bodies.empty() && !node.outputs.empty() &&
         node.outputs[0].dtype != DType::kVariant && !IsIdentity(node) &&
         !node.Is(ops::kInput, OpRole::kSwitch, OpRole::kMerge);
}

bool AreTwins(const FlowNode& a, const FlowNode& b) {
  return a.op == b.op && a.inputs == b.inputs && a.control_inputs == b.control_inputs && Identical(a.attrs, b.attrs);
}

}  // namespace

void MergeDuplicates(Editor& editor) {
  std::unordered_multimap<size_t, int> seen;
  for (int i = 0; i < editor.size(); ++i) {
    const FlowNode& node = editor.node(i);
    if (!editor.IsSound(i) || !CanMerge(editor.flow(), node)) continue;
    const size_t hash = Hasher().Of(node);
    const auto [first, last] = seen.equal_range(hash);
    const auto twin =
        std::find_if(first, last, [&](const auto& other) { return AreTwins(editor.node(other.second), node); });
    if (twin == last) {
      seen.emplace(hash, i);
      continue;
    }
    std::vector<Port> outputs(node.outputs.size());
    for (int k = 0; k < std::ssize(outputs); ++k) outputs[k] = {twin->second, k};
    editor.ReplaceUses(i, outputs);
  }
}

}  // namespace tensorctl
