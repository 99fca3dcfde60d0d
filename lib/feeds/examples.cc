#include "lib/feeds/examples.h"

#include <algorithm>
#include <map>

#include "lib/analysis/propagate.h"
#include "lib/base/text.h"
#include "lib/codecs/json_examples.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

struct Parsing {
  std::map<std::string, DType> features;
  bool takes_scalar = false;
};

// From an attribute of that name, or else from the inputs of that name.
std::vector<std::string> KeysOf(const Flow& flow, const FlowNode& node, std::string_view name) {
  if (node.attrs.Find(name) != nullptr) return node.attrs.Strings(name);
  std::vector<std::string> keys;
  const std::optional<ArgRange> range = FindArg(SignatureOf(*node.op).inputs, node.attrs, name);
  for (int i = 0; range && i < range->count; ++i) {
    const Tensor& value = flow.info(node.inputs[range->begin + i]).value;
    if (!value) FailUnsupported("{} computes its features' names, so it needs serialized Examples", node.name);
    keys.insert(keys.end(), value.data<std::string>(), value.data<std::string>() + value.size());
  }
  return keys;
}

Parsing ParsingOf(const Flow& flow, size_t input) {
  Parsing parsing{.takes_scalar = flow.info({flow.inputs[input]}).shape.rank() == 0};
  std::vector<bool> follows(flow.nodes.size());
  follows[flow.inputs[input]] = true;
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (std::ranges::any_of(node.inputs, [&](Port port) { return follows[port.node]; })) follows[i] = true;
    const bool parses = node.Is("ParseExample") || node.Is("ParseExampleV2") || node.Is("ParseSingleExample");
    if (!follows[i] || !parses || node.is_broken) continue;
    parsing.takes_scalar = parsing.takes_scalar || node.Is("ParseSingleExample");
    for (const auto& [keys_name, types_name] :
         {std::pair("dense_keys", "Tdense"), {"sparse_keys", "sparse_types"}, {"ragged_keys", "ragged_value_types"}}) {
      const std::vector<std::string> keys = KeysOf(flow, node, keys_name);
      const std::vector<DType> types = keys.empty() ? std::vector<DType>() : node.attrs.Types(types_name);
      for (size_t k = 0; k < std::min(keys.size(), types.size()); ++k) parsing.features[keys[k]] = types[k];
    }
  }
  return parsing;
}

Parsing FindParsing(const Model& model, const Endpoint& input, std::span<const Endpoint> outputs) {
  Findings ignored;  // The run itself reports them.
  Flow flow = BuildFlow(model.graph, {{input.tensor}, TensorsOf(outputs)}, ignored);
  PropagateShapes(flow, DeclaredInputs(flow), Environment(), ignored);
  Parsing parsing = ParsingOf(flow, 0);
  Require(!parsing.features.empty(), "found JSON features, but the graph parses no tf.Example from this input");
  return parsing;
}

}  // namespace

Tensor ExamplesForInput(const Model& model, const Endpoint& input, std::span<const Endpoint> outputs,
                        std::string_view json) {
  std::optional<Parsing> parsing;
  Tensor examples = ExamplesFromJson(json, [&](const std::string& name) {
    if (!parsing) parsing = FindParsing(model, input, outputs);
    const auto feature = parsing->features.find(name);
    if (feature != parsing->features.end()) return feature->second;
    std::vector<std::string> names;
    for (const auto& [other, dtype] : parsing->features) names.push_back(other);
    Fail("the graph parses no feature {}; it parses {}", name, JoinNames(names, 40));
  });
  if (!examples || examples.rank() > 0) return examples;
  if (!parsing) parsing = FindParsing(model, input, outputs);
  return parsing->takes_scalar ? examples : examples.Reshaped({1});
}

std::map<std::string, DType> FeaturesOfInput(const Flow& flow, size_t input) {
  try {
    return ParsingOf(flow, input).features;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace tensorctl
