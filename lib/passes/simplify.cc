#include "lib/passes/simplify.h"

#include <algorithm>
#include <map>

#include "lib/analysis/propagate.h"

namespace tensorctl {
namespace {

// A Merge with one live input hands it on, with its index.
bool ResolveMerges(Flow& flow) {
  bool changed = false;
  for (int i = 0, count = static_cast<int>(flow.nodes.size()); i < count; ++i) {
    if (!flow.nodes[i].Is("Merge") || flow.nodes[i].is_broken || !flow.nodes[i].control_inputs.empty()) continue;
    const std::vector<Port> inputs = flow.nodes[i].inputs;
    const auto is_live = [&](Port port) { return !IsDead(flow, port); };
    if (std::ranges::count_if(inputs, is_live) != 1) continue;
    const auto live = std::ranges::find_if(inputs, is_live);
    const Port index =
        flow.Add(MakeConstant(flow.nodes[i].name, Tensor::Scalar(static_cast<int32_t>(live - inputs.begin()))));
    Rebuild(flow.nodes[i], "IdentityN", {*live, index}, {{"T", AttrList{flow.info(*live).dtype, DType::kInt32}}});
    changed = true;
  }
  return changed;
}

// A Switch whose dead output nothing reads any more hands its data on, in the place of the live output.
void ResolveSwitches(Flow& flow) {
  std::vector<bool> is_read_dead(flow.nodes.size());
  const auto note = [&](Port port) { is_read_dead[port.node] = is_read_dead[port.node] || IsDead(flow, port); };
  for (const FlowNode& node : flow.nodes) std::ranges::for_each(node.inputs, note);
  std::ranges::for_each(flow.outputs, note);
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    FlowNode& node = flow.nodes[i];
    if (!node.Is("Switch") || node.is_dead || is_read_dead[i] || !(IsDead(flow, {i, 0}) || IsDead(flow, {i, 1})))
      continue;
    std::vector<Port> inputs = node.inputs;
    if (IsDead(flow, {i, 0})) std::swap(inputs[0], inputs[1]);
    node.outputs = {flow.info(inputs[0]), flow.info(inputs[1])};
    Rebuild(node, "IdentityN", inputs, {{"T", AttrList{node.outputs[0].dtype, node.outputs[1].dtype}}});
  }
}

class Simplifier {
 public:
  explicit Simplifier(Flow& flow) : flow_(flow), facts_(flow.nodes.size()) {}

  void Run() {
    for (int i = 0, count = static_cast<int>(flow_.nodes.size()); i < count; ++i) Visit(i);
    for (Port& output : flow_.outputs) output = Replaced(output);
  }

 private:
  struct Facts {
    // The nearest nodes before it, or itself, that have an effect or may not run. A constant that takes
    // its place must wait for them.
    std::vector<int> anchors;
    bool is_inert = false;  // Waiting for it changes nothing: it cannot fail, and has no anchors.
  };

  Port Replaced(Port port) const {
    const auto found = replacements_.find(port);
    return found != replacements_.end() ? found->second : port;
  }

  bool ReadsSwitch(const FlowNode& node) const {
    return std::ranges::any_of(node.inputs, [&](Port port) { return flow_.nodes[port.node].Is("Switch"); });
  }

  std::vector<int> AnchorsBefore(const FlowNode& node) const {
    std::vector<int> anchors;
    const auto add = [&](int other) {
      for (int anchor : facts_[other].anchors) {
        if (std::ranges::find(anchors, anchor) == anchors.end()) anchors.push_back(anchor);
      }
    };
    for (Port port : node.inputs) add(port.node);
    std::ranges::for_each(node.control_inputs, add);
    return anchors;
  }

  void Visit(int index) {
    FlowNode& node = flow_.nodes[index];
    for (Port& port : node.inputs) port = Replaced(port);
    std::erase_if(node.control_inputs, [&](int control) { return facts_[control].is_inert; });
    if (node.is_broken || node.is_dead || node.Is("Switch") || node.Is("Merge") || ReadsSwitch(node)) {
      facts_[index].anchors = {index};
      return;
    }
    if (node.Is("Assert") && IsKnownTrue(flow_.info(node.inputs[0]))) {
      node.control_inputs = AnchorsBefore(node);
      Rebuild(node, "NoOp", {});
    }
    if (!IsPure(flow_, node)) {
      facts_[index].anchors = {index};
    } else {
      constexpr size_t kMostAnchors = 4;  // Keeps the pass linear.
      facts_[index].anchors = AnchorsBefore(node);
      const bool is_known = std::ranges::all_of(node.outputs, [](const TensorInfo& info) { return !!info.value; });
      if (is_known && !node.outputs.empty() && !node.Is("Const")) return ReplaceWithConstants(index);
      if (facts_[index].anchors.size() > kMostAnchors) facts_[index].anchors = {index};
    }
    const auto inert = [&](Port port) { return facts_[port.node].is_inert; };
    const bool hands_on = (node.op->has(kView) && node.op->has(kAnyShape)) || node.Is("IdentityN");
    facts_[index].is_inert = facts_[index].anchors.empty() && node.control_inputs.empty() &&
                             (node.inputs.empty() || (hands_on && std::ranges::all_of(node.inputs, inert)));
    if (hands_on && node.control_inputs.empty()) Bypass(index);
  }

  static bool IsKnownTrue(const TensorInfo& info) {
    return info.value && info.value.size() == 1 && info.value.scalar<bool>();
  }

  void Bypass(int index) {
    const std::vector<Port>& inputs = flow_.nodes[index].inputs;
    const auto anchored = [&](Port port) { return !facts_[port.node].anchors.empty(); };
    const auto anchored_count = std::ranges::count_if(inputs, anchored);
    for (int k = 0; k < std::ssize(inputs); ++k) {
      if (anchored_count == (anchored(inputs[k]) ? 1 : 0)) replacements_[{index, k}] = inputs[k];
    }
  }

  void ReplaceWithConstants(int index) {
    Facts& facts = facts_[index];
    facts.is_inert = facts.anchors.empty();
    const Facts shared = facts;
    for (int k = 0; k < std::ssize(flow_.nodes[index].outputs); ++k) {
      FlowNode constant = MakeConstant(flow_.nodes[index].name, flow_.info({index, k}).value);
      constant.control_inputs = shared.anchors;
      replacements_[{index, k}] = flow_.Add(std::move(constant));
      facts_.push_back(shared);
    }
    FlowNode& node = flow_.nodes[index];
    if (node.Is(kInputOp)) return;
    Rebuild(node, "NoOp", {});
    node.control_inputs = shared.anchors;
  }

  Flow& flow_;
  std::vector<Facts> facts_;
  std::map<Port, Port> replacements_;
};

}  // namespace

void Simplify(Flow& flow) {
  if (ResolveMerges(flow)) {
    OrderNodes(flow);
    ResolveSwitches(flow);
  }
  Simplifier(flow).Run();
  OrderNodes(flow);
}

}  // namespace tensorctl
