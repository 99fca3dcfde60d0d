#include "lib/convert/draft.h"

#include <algorithm>

#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

// "output_name:index"
std::string OutputName(const DraftNode& producer, int position) {
  const OpDef* op = OpOf(producer.node);
  if (op == nullptr) Fail(ErrorKind::kInternal, "output {} of {} has no name", position, producer.node.name);
  const std::vector<ArgSpec>& outputs = SignatureOf(*op).outputs;
  if (outputs.size() == 1) return fmt::format("{}:{}", outputs[0].name, position);
  OpNode complete{producer.node.name, op, producer.node.attrs};
  CompleteAttrs(complete, static_cast<int>(producer.inputs.size()));
  return OutputNameInFunction(complete, position);
}

}  // namespace

int Draft::Add(DraftNode node) {
  nodes_.push_back(std::move(node));
  names_.emplace_back();
  return static_cast<int>(nodes_.size()) - 1;
}

bool Draft::Claim(int index, const std::string& name) {
  if (!names_[index].empty() || !taken_.Take(name)) return false;
  names_[index] = name;
  return true;
}

std::string Draft::NameOf(Port port) const {
  const DraftNode& producer = nodes_[port.node];
  const std::string& name = names_[port.node];
  if (!producer.output_names.empty()) {
    if (!is_function_)
      FailUnsupported("{} ({}) has a fault, and cannot be taken out of its function", name, producer.node.op);
    return name + ':' + producer.output_names[port.output];
  }
  if (is_function_ && !producer.is_argument) return name + ':' + OutputName(producer, port.output);
  return port.output == 0 ? name : fmt::format("{}:{}", name, port.output);
}

std::vector<Node> Draft::Finish() {
  const int count = static_cast<int>(nodes_.size());
  for (int i = 0; i < count; ++i) {
    if (!nodes_[i].is_intermediate && nodes_[i].node.name.find(':') == std::string::npos) Claim(i, nodes_[i].node.name);
  }
  for (int i = 0; i < count; ++i) {
    if (!names_[i].empty()) continue;
    std::string name = nodes_[i].node.name + (nodes_[i].is_intermediate ? '/' + nodes_[i].node.op : "");
    std::ranges::replace(name, ':', '_');  // As in a call's "name:1".
    names_[i] = taken_.TakeLike(name);
  }
  std::vector<Node> nodes;
  for (int i = 0; i < count; ++i) {
    if (nodes_[i].is_argument) continue;
    Node& node = nodes.emplace_back(nodes_[i].node);
    node.name = names_[i];
    for (Port port : nodes_[i].inputs) node.inputs.push_back(NameOf(port));
    std::vector<int>& controls = nodes_[i].control_inputs;
    std::ranges::sort(controls);
    controls.erase(std::unique(controls.begin(), controls.end()), controls.end());
    for (int control : controls) node.inputs.push_back('^' + names_[control]);
  }
  return nodes;
}

}  // namespace tensorctl
