#include "lib/passes/dump.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

template <class Items, class Describe>
std::string Listed(const Items& items, const Describe& describe) {
  std::string text;
  for (const auto& item : items) {
    if (const std::string part = describe(item); !part.empty()) text += (text.empty() ? "" : ", ") + part;
  }
  return text;
}

std::string PortText(Port port) {
  return port.output == 0 ? fmt::format("%{}", port.node) : fmt::format("%{}:{}", port.node, port.output);
}

std::string NodeText(int node) { return PortText({node, 0}); }

// Leaves out defaults, and what the inputs and outputs show.
std::string AttrText(const FlowNode& node, const AttrMap::Entry& entry) {
  if (node.op == nullptr || node.Is(ops::kConst, ops::kInput)) return "";
  const std::vector<AttrSpec>& specs = SignatureOf(*node.op).attrs;
  const auto spec = std::ranges::find(specs, entry.first, &AttrSpec::name);
  if (spec == specs.end() || spec->kind == AttrSpec::Kind::kType) return "";
  if (spec->default_value && Identical(*spec->default_value, entry.second)) return "";
  return fmt::format("{}={}", entry.first, ToString(entry.second));
}

std::string Line(const FlowNode& node, int index) {
  std::string line = fmt::format("  %{} {} = {}({})", index, node.name, node.op_name, Listed(node.inputs, PortText));
  for (int control : node.control_inputs) line += " ^" + NodeText(control);
  const auto add = [&](std::string_view before, const std::string& text, std::string_view after) {
    if (!text.empty()) line += fmt::format("{}{}{}", before, text, after);
  };
  add(" -> ", Listed(node.outputs, [](const TensorInfo& info) { return fmt::format("{} {}", info.dtype, info.shape); }),
      "");
  add(" {", Listed(node.attrs, [&](const AttrMap::Entry& entry) { return AttrText(node, entry); }), "}");
  if (node.parameters) add(" <", node.parameters->Describe(), ">");
  if (!node.absorbed.empty()) add(" from ", JoinNames(node.OriginPaths()), "");
  return PrintableLine(line);
}

}  // namespace

std::string DumpFlow(const Flow& flow) {
  std::string text;
  for (int i = 0; i < std::ssize(flow.nodes); ++i) text += Line(flow.nodes[i], i);
  if (!flow.targets.empty()) text += fmt::format("  run {}\n", Listed(flow.targets, NodeText));
  return text + fmt::format("  return {}", Listed(flow.outputs, PortText));
}

}  // namespace tensorctl
