#include "lib/analysis/function_library.h"

#include <algorithm>

namespace tensorctl {

FunctionLibrary::FunctionLibrary(const Graph& graph, Inlining inlining)
    : graph_(graph), inlining_(inlining), budget_(graph) {
  for (const Function& function : graph.functions) functions_[function.name] = &function;
}

const FunctionLibrary::NameIndex& FunctionLibrary::IndexOf(const std::vector<Node>& nodes) {
  const auto [entry, is_new] = indexes_.try_emplace(&nodes);
  if (!is_new) return entry->second;
  entry->second.reserve(nodes.size());
  for (int i = 0; i < std::ssize(nodes); ++i) {
    const auto [name, is_first] = entry->second.try_emplace(nodes[i].name, i);
    if (!is_first) name->second = -1;
    has_switches_ = has_switches_ || Is(nodes[i], OpRole::kSwitch);
  }
  return entry->second;
}

const Function& FunctionLibrary::FunctionNamed(std::string_view name) const {
  const auto found = functions_.find(name);
  Require(found != functions_.end(), "function {} is not in the graph's library", name);
  return *found->second;
}

const Function* FunctionLibrary::CalleeOf(const Node& node) const {
  const auto* name = Is(node, OpRole::kCall) ? node.attrs.FindAs<FunctionName>("f") : nullptr;
  const auto found = functions_.find(name != nullptr ? name->name : node.op);
  return found != functions_.end() ? found->second : nullptr;
}

// At each level a node of that name wins, and then the call with the longest name.
std::vector<int> FunctionLibrary::OpenCallsTo(std::string_view path) {
  std::vector<int> calls;
  const std::vector<Node>* nodes = &graph_.nodes;
  path = TensorName::Parse(path).node;
  for (size_t end = path.size(); end != std::string_view::npos && end > 0 && calls.size() <= kMostNestedCalls;) {
    const NameIndex& index = IndexOf(*nodes);
    const auto found = index.find(path.substr(0, end));
    if (found != index.end() && end == path.size()) break;
    const Function* callee = found != index.end() && found->second >= 0 ? CalleeOf((*nodes)[found->second]) : nullptr;
    if (callee == nullptr) {
      end = path.rfind('/', end - 1);
      continue;
    }
    calls.push_back(found->second);
    opened_.insert(&(*nodes)[found->second]);
    nodes = &callee->nodes;
    path.remove_prefix(end + 1);
    end = path.size();
  }
  return calls;
}

bool FunctionLibrary::IsInlined(const Node& node) {
  if (opened_.contains(&node)) return true;
  if (Has(node.op)) return inlining_ == Inlining::kAll || CanInline(node.op, 1);
  if (inlining_ == Inlining::kWhereNeeded || !Is(node, OpRole::kCall)) return false;
  const auto* function = node.attrs.FindAs<FunctionName>("f");
  return inlining_ == Inlining::kAll || (function != nullptr && CanInline(function->name, 1));
}

// A node inside one of TensorFlow 1's loops cannot be a target.
bool FunctionLibrary::KeepsAllNodes(const Function& function) const {
  return inlining_ == Inlining::kWhereNeeded &&
         std::ranges::none_of(function.nodes, [](const Node& node) { return Is(node, ops::kEnter); });
}

bool FunctionLibrary::CanInline(std::string_view name, int depth) {
  if (!Has(name) || depth > kMostNestedCalls) return false;
  // It says no while it is being worked out, which is the answer for a function that calls itself.
  if (const auto [known, is_new] = can_inline_.try_emplace(name, false); !is_new) return known->second;
  const Function& function = FunctionNamed(name);
  const auto is_list = [](const Function::Argument& argument) {
    return !argument.number_attr.empty() || !argument.type_list_attr.empty();
  };
  const auto is_known = [&](const Node& node) { return OpOf(node) != nullptr || CanInline(node.op, depth + 1); };
  const bool can = std::ranges::none_of(function.inputs, is_list) && std::ranges::none_of(function.outputs, is_list) &&
                   std::ranges::all_of(function.nodes, is_known);
  return can_inline_[name] = can;
}

}  // namespace tensorctl
