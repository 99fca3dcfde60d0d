#include "lib/analysis/expansion_scope.h"

#include <algorithm>

#include "lib/analysis/traces.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {

int ExpansionScope::Find(std::string_view name) const {
  const auto found = index->find(name);
  Require(found != index->end(), "there is no node named {}", name);
  Require(found->second >= 0, "several nodes are named {}", name);
  return found->second;
}

AttrMap ExpansionScope::AttrsOf(const Node& node) const {
  AttrMap result = node.attrs;
  for (const auto& [name, attr] : node.attrs) {
    const auto* placeholder = attr.get_if<AttrPlaceholder>();
    if (const Attr* value = placeholder != nullptr ? attrs.Find(placeholder->name) : nullptr) result.Set(name, *value);
  }
  return result;
}

int PositionOf(const std::vector<Function::Argument>& arguments, std::string_view name) {
  const auto found = std::ranges::find(arguments, name, &Function::Argument::name);
  return found != arguments.end() ? static_cast<int>(found - arguments.begin()) : -1;
}

int NumberOutput(FlowNode& node, std::string_view output_name, int index) {
  if (output_name.empty() || (node.op != nullptr && SignatureOf(*node.op).outputs.size() == 1)) return index;
  auto outputs = std::make_shared<NamedOutputs>();
  if (const auto* known = node.ParametersAs<NamedOutputs>()) outputs->names = known->names;
  const std::string name = fmt::format("{}:{}", output_name, index);
  const auto position = static_cast<int>(std::ranges::find(outputs->names, name) - outputs->names.begin());
  if (position == std::ssize(outputs->names)) outputs->names.push_back(name);
  node.parameters = std::move(outputs);
  return position;
}

}  // namespace tensorctl
