#include <algorithm>

#include "lib/base/text.h"
#include "lib/inspect/views.h"

namespace tensorctl {
namespace {

// Null if the flow does not have it. A variable is shown as what it holds.
const TensorInfo* InfoNamed(const Flow& flow, const TensorName& name) {
  auto found = std::ranges::find(flow.nodes, name.node, &FlowNode::name);
  int output = name.output;
  if (found != flow.nodes.end() && output >= std::ssize(found->outputs)) {  // A call's later result.
    found = std::ranges::find(flow.nodes, ToString(name), &FlowNode::name);
    output = 0;
  }
  if (found == flow.nodes.end() || output < 0 || output >= std::ssize(found->outputs)) return nullptr;
  const TensorInfo& info = found->outputs[output];
  return info.dtype == DType::kResource && info.held ? &info.held->item : &info;
}

// By their paths. A function's own notation names an output, and only the flow has its number.
std::vector<std::string> InputPaths(const Flow& flow, const Origin& origin) {
  std::vector<std::string> inputs = origin.node->inputs;
  if (!origin.call) return inputs;
  const auto node = std::ranges::find(flow.nodes, origin.Path(), &FlowNode::name);
  const bool is_in_flow = node != flow.nodes.end() && node->origin.node == origin.node;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_in_flow && i < node->inputs.size()) {
      inputs[i] = TensorNameOf(flow, node->inputs[i]);
    } else {
      inputs[i].insert(inputs[i].starts_with('^') ? 1 : 0, origin.call->prefix);
    }
  }
  return inputs;
}

std::vector<std::string> UsersOf(const Graph& graph, const Origin& origin) {
  const auto is_it = [&](const std::string& input) {
    const std::string_view name = TensorName::Parse(input).node;
    return (origin.call ? name.substr(0, name.find(':')) : name) == origin.node->name;
  };
  std::vector<std::string> users;
  for (const Node& other : origin.call ? origin.call->function->nodes : graph.nodes) {
    if (std::ranges::any_of(other.inputs, is_it)) users.push_back(Origin{&other, origin.call}.Path());
  }
  return users;
}

}  // namespace

void AddNode(const Graph& graph, const Flow& flow, const Origin& origin, Inspection& out) {
  const Node& node = *origin.node;
  const std::string path = origin.Path();
  std::vector<TableRow> rows{{"node", path}, {"op", node.op}};
  if (!node.device.empty()) rows.push_back({"device", node.device});
  const auto describe = [&](const char* role, const TensorName& name, std::vector<std::string>& items) {
    const TensorInfo* info = InfoNamed(flow, name);
    rows.push_back({role, ToString(name) + (info != nullptr ? fmt::format("  {} {}", info->dtype, info->shape) : "")});
    items.push_back(TensorJson(ToString(name), info != nullptr ? info->dtype : DType::kUnknown,
                               info != nullptr ? info->shape : Shape::Unknown())
                        .Text());
  };
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (const std::string& input : InputPaths(flow, origin)) describe("input", TensorName::Parse(input), inputs);
  for (int i = 0; InfoNamed(flow, {path, i}) != nullptr; ++i) describe("output", {path, i}, outputs);
  JsonObject attrs;
  for (const auto& [name, value] : node.attrs) {
    rows.push_back({"attribute", fmt::format("{} = {}", name, ToString(value))});
    attrs.AddString(name, ToString(value));
  }
  const std::vector<std::string> users = UsersOf(graph, origin);
  if (!users.empty()) rows.push_back({"used by", JoinNames(users)});
  out.text += TableText(rows, "<<");
  JsonObject object;
  object.AddString("name", path)
      .AddString("op", node.op)
      .AddString("device", node.device)
      .Add("inputs", JsonList(inputs));
  out.json.Add(
      "node",
      object.Add("outputs", JsonList(outputs)).Add("attrs", attrs.Text()).Add("used_by", StringsJson(users)).Text());
}

}  // namespace tensorctl
