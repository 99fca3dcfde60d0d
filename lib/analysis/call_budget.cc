#include "lib/analysis/call_budget.h"

#include <algorithm>

namespace tensorctl {
namespace {

constexpr int64_t kMostNodes = 2'000'000;

int64_t OwnSize(const Function& function) {
  return 1 + std::ssize(function.nodes) + std::ssize(function.inputs) + std::ssize(function.outputs);
}

}  // namespace

CallBudget::CallBudget(const Graph& graph) {
  for (const Function& function : graph.functions) functions_[function.name] = {&function};
}

void CallBudget::Spend(const Function& function, int depth) {
  Require(depth <= kMostNestedCalls, "function {} is nested more than {} deep", function.name, kMostNestedCalls);
  Require(spent_ + ExpandedSize(function.name, depth) <= kMostNodes,
          "with function {} inlined, the graph's functions are past the limit of {} nodes", function.name, kMostNodes);
  spent_ += OwnSize(function);
}

int64_t CallBudget::ExpandedSize(std::string_view name, int depth) {
  const auto found = functions_.find(name);
  if (found == functions_.end() || depth > kMostNestedCalls) return 0;
  auto& [function, size] = found->second;
  if (size >= 0) return size;
  size = 0;  // For a recursive use, which is refused when it is reached.
  int64_t total = OwnSize(*function);
  for (const Node& node : function->nodes) {
    total += ExpandedSize(node.op, depth + 1);
    for (const auto& [key, attr] : node.attrs) total += SizeOfUses(attr, depth + 1);
  }
  return size = std::min(total, kMostNodes + 1);
}

int64_t CallBudget::SizeOfUses(const Attr& attr, int depth) {
  if (const auto* function = attr.get_if<FunctionName>()) return ExpandedSize(function->name, depth);
  int64_t total = 0;
  if (const auto* list = attr.get_if<AttrList>()) {
    for (const Attr& element : *list) total += SizeOfUses(element, depth);
  }
  return total;
}

}  // namespace tensorctl
