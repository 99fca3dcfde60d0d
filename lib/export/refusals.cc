#include "lib/export/refusals.h"

#include <algorithm>
#include <set>

#include "lib/base/text.h"

namespace tensorctl::exporter {
namespace {

using NodeSet = std::vector<bool>;

void AddAncestors(const Flow& flow, NodeSet& set) {
  for (int i = static_cast<int>(set.size()) - 1; i >= 0; --i) {
    for (const Port port : flow.nodes[i].inputs) set[port.node] = set[port.node] || set[i];
  }
}

void AddDescendants(const Flow& flow, NodeSet& set) {
  for (size_t i = 0; i < set.size(); ++i) {
    for (const Port port : flow.nodes[i].inputs) set[i] = set[i] || set[port.node];
  }
}

// How much of the model those nodes are, going by the weights that they read.
double WeightOf(const Flow& flow, const NodeSet& set) {
  double weight = 0;
  for (size_t i = 0; i < set.size(); ++i) {
    for (const Port port : flow.nodes[i].inputs) {
      const Tensor& value = flow.info(port).value;
      if (set[i]) weight += value && kFloats.contains(value.dtype()) ? static_cast<double>(value.size()) : 1;
    }
  }
  return weight;
}

// A TensorArray's flow is a float, but no more of a value than its handle.
bool IsBoundToHandle(const Flow& flow, Port port) {
  const FlowNode& node = flow.nodes[port.node];
  const auto is_resource = [&](Port input) { return flow.info(input).dtype == DType::kResource; };
  const bool may_be_flow = flow.info(port).dtype == DType::kFloat32 && flow.info(port).shape.rank() == 0;
  return kHandles.contains(flow.info(port).dtype) ||
         (may_be_flow && (node.Is(ops::kTensorArrayV3) || std::ranges::any_of(node.inputs, is_resource)));
}

std::string Flag(std::string_view flag, const std::string& name) {
  const bool is_plain = std::ranges::all_of(
      name, [](unsigned char c) { return std::isalnum(c) != 0 || std::strchr("_./:-", c) != nullptr; });
  std::string quoted;
  for (const char c : name) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return fmt::format(" {0} {1}{2}{1}", flag, is_plain ? "" : "'", quoted);
}

// The name under which the model that the flow was built from has the tensor.
std::string NameOf(const Flow& flow, Port port) {
  const FlowNode& node = flow.nodes[port.node];
  return port.output == 0 ? node.name : TensorNameOf(flow, port);
}

}  // namespace

// A node is cut off with what comes before it or with what comes after, whichever is the lesser part of the model.
std::string CutAround(const Flow& flow, const std::vector<int>& refused, std::span<const Endpoint> outputs) {
  constexpr size_t kMostWeighed = 256;
  if (refused.empty() || refused.size() > kMostWeighed) return "";
  NodeSet front(flow.nodes.size());
  NodeSet back(flow.nodes.size());
  for (const int node : refused) {
    NodeSet before(flow.nodes.size());
    before[node] = true;
    NodeSet after = before;
    AddAncestors(flow, before);
    AddDescendants(flow, after);
    (WeightOf(flow, before) <= WeightOf(flow, after) ? front : back)[node] = true;
  }
  // No cut can go through a handle, and none just before an identity would help.
  for (size_t i = back.size(); i-- > 0;) {
    for (const Port port : flow.nodes[i].inputs)
      back[port.node] = back[port.node] || (back[i] && (IsBoundToHandle(flow, port) || IsIdentity(flow.nodes[i])));
  }
  AddDescendants(flow, back);
  for (NodeSet before; before != front;) {
    before = front;
    for (size_t i = 0; i < front.size(); ++i) {
      for (const Port port : flow.nodes[i].inputs)
        front[i] = front[i] || (front[port.node] && IsBoundToHandle(flow, port));
    }
    // What lies between two of them goes too.
    NodeSet tainted = front;
    AddDescendants(flow, tainted);
    AddAncestors(flow, front);
    for (size_t i = 0; i < front.size(); ++i) front[i] = front[i] && tainted[i];
  }

  const auto is_computed = [&](Port port) {
    return !back[port.node] && !front[port.node] && !flow.info(port).value && !flow.nodes[port.node].Is(ops::kInput) &&
           !kHandles.contains(flow.info(port).dtype);
  };
  std::set<Port> fetches;
  for (size_t i = 0; i < back.size(); ++i) {
    for (const Port port : flow.nodes[i].inputs) {
      if (back[i] && is_computed(port) && !flow.nodes[port.node].Is(ops::kShape)) fetches.insert(port);
    }
  }
  // Those that are only a step to another, or a shape, are of no use to anyone.
  const auto is_float = [&](Port port) { return kFloats.contains(flow.info(port).dtype); };
  if (std::ranges::any_of(fetches, is_float)) std::erase_if(fetches, std::not_fn(is_float));
  std::string flags;
  NodeSet kept(flow.nodes.size());
  bool keeps_outputs = fetches.empty();
  for (const Port port : flow.outputs) keeps_outputs = keeps_outputs && is_computed(port);
  for (size_t k = 0; k < flow.outputs.size(); ++k) {
    if (!is_computed(flow.outputs[k])) continue;
    kept[flow.outputs[k].node] = true;
    fetches.erase(flow.outputs[k]);
    if (!keeps_outputs) flags += Flag("--fetch", outputs[k].name);
  }
  for (const Port port : fetches) {
    kept[port.node] = true;
    flags += Flag("--fetch", NameOf(flow, port));
  }

  std::set<Port> inputs;
  for (int i = static_cast<int>(kept.size()) - 1; i >= 0; --i) {
    for (const Port port : flow.nodes[i].inputs) {
      if (kept[i] && front[port.node]) inputs.insert(port);
      if (kept[i] && !front[port.node]) kept[port.node] = true;
    }
  }
  const auto does_work = [&](const FlowNode& node) {
    return kept[&node - flow.nodes.data()] && !node.inputs.empty() && !IsIdentity(node);
  };
  if (std::ranges::none_of(flow.nodes, does_work)) return "";
  std::string input_flags;
  for (const Port port : inputs) input_flags += Flag("--input", NameOf(flow, port));
  return std::string(Trimmed(input_flags + flags));
}

void FailRefused(std::string_view target, std::span<const Refusal> refusals, const std::string& cut) {
  std::vector<std::string> lines;
  std::set<std::string> seen;
  for (const Refusal& refusal : refusals) {
    const std::string line = fmt::format("{} ({}): {}", refusal.node, refusal.op, refusal.reason);
    if (seen.insert(line).second) lines.push_back(line);
  }
  if (!cut.empty())
    lines.push_back(fmt::format("to convert the part without {}, use {}", seen.size() == 1 ? "it" : "them", cut));
  throw Error(ErrorKind::kUnsupported,
              fmt::format("{} cannot be written as {}:", Counted(std::ssize(seen), "node"), target), lines);
}

}  // namespace tensorctl::exporter
