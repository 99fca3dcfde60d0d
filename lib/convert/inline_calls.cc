#include <algorithm>

#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

// Whether every name in the body can be turned into a top-level one, and means the same there.
bool CanInline(const Function& function, const Node& call) {
  const auto is_generic = [](const Function::Argument& argument) { return argument.dtype == DType::kUnknown; };
  const auto is_plain = [](const Node& node) {
    const auto is_placeholder = [](const AttrMap::Entry& attr) {
      return attr.second.get_if<AttrPlaceholder>() != nullptr;
    };
    return FindOp(node.op) != nullptr && StateHeldBy(node).empty() && std::ranges::none_of(node.attrs, is_placeholder);
  };
  return function.inputs.size() == DataInputs(call).size() && std::ranges::none_of(function.inputs, is_generic) &&
         std::ranges::none_of(function.outputs, is_generic) && std::ranges::all_of(function.nodes, is_plain);
}

// "node:output_name:1" in a body is that many past the first output of that name.
int OutputPosition(const Node& node, std::string_view input) {
  const std::string_view output_name =
      TensorName::Parse(input).node.substr(std::min(node.name.size() + 1, TensorName::Parse(input).node.size()));
  OpNode bound{node.name, FindOp(node.op), node.attrs};
  CompleteAttrs(bound, static_cast<int>(DataInputs(node).size()));
  const std::optional<ArgRange> range = FindArg(SignatureOf(*bound.op).outputs, bound.attrs, output_name);
  if (!range) Fail("{} ({}) has no output {}", node.name, node.op, output_name);
  return range->begin + ParseInput(input).output;
}

// The call becomes an IdentityN of the results, so its name still works.
void Inline(NodeEditor& editor, Node& call, const Function& function) {
  std::map<std::string_view, std::string> arguments;
  for (size_t i = 0; i < function.inputs.size(); ++i) arguments[function.inputs[i].name] = DataInputs(call)[i];
  std::map<std::string_view, const Node*> originals;
  std::map<std::string_view, Node*> copies;
  for (const Node& node : function.nodes) {
    originals[node.name] = &node;
    copies[node.name] = editor.Find(editor.Add(call.name + '/' + node.name, node.op, {}, node.attrs));
  }
  const auto translate = [&](const std::string& input) {
    const std::string_view name = ParseInput(input).node;
    if (arguments.contains(name))
      return IsControl(input) ? '^' + std::string(ParseInput(arguments[name]).node) : arguments[name];
    Require(copies.contains(name), "function {} has no node {}", function.name, name);
    if (IsControl(input)) return '^' + copies[name]->name;
    const int position = OutputPosition(*originals[name], input);
    return position == 0 ? copies[name]->name : ToString(TensorName{copies[name]->name, position});
  };

  for (const Node& node : function.nodes) {
    Node& copy = *copies[node.name];
    copy.attrs.Erase("_class");
    for (const std::string& input : node.inputs) copy.inputs.push_back(translate(input));
    if (node.op == "Const") continue;
    for (const std::string& control : ControlInputs(call)) copy.inputs.push_back(control);
  }
  std::vector<std::string> results;
  std::vector<DType> dtypes;
  for (const Function::Argument& output : function.outputs) {
    Require(function.returns.contains(output.name), "function {} does not return its output {}", function.name,
            output.name);
    results.push_back(translate(function.returns.at(output.name)));
    dtypes.push_back(output.dtype);
  }
  for (const auto& [name, node] : function.control_returns) call.inputs.push_back(translate('^' + node));
  if (results.empty()) editor.Replace(call, "NoOp", {}, {});
  if (!results.empty()) editor.Replace(call, "IdentityN", results, {{"T", Attr::ListOf(dtypes)}});
}

}  // namespace

void InlineCalls(Graph& graph, CallBudget& budget) {
  // In TensorFlow 1's branches and loops, a body's constants would have to be tied to their place.
  if (std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op.ends_with("Switch"); })) return;
  constexpr int kDeepestCall = 32;  // A function may call itself.
  bool inlined = true;
  for (int depth = 1; inlined && depth <= kDeepestCall; ++depth) {
    inlined = false;
    NodeEditor editor(graph);
    for (Node* node : editor.Ordered()) {
      if (!node->op.ends_with("PartitionedCall")) continue;
      const auto function = std::ranges::find(graph.functions, node->attrs.Function("f").name, &Function::name);
      if (function == graph.functions.end() || !CanInline(*function, *node)) continue;
      budget.Spend(*function, depth);
      Inline(editor, *node, *function);
      inlined = true;
    }
  }
}

}  // namespace tensorctl
