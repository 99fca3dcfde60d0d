#include "lib/feeds/examples.h"

#include <algorithm>
#include <optional>

#include "lib/analysis/propagate.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/example.h"
#include "lib/codecs/json_examples.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

// From an attribute of that name, or else from the inputs of that name. Nothing if they are computed.
std::optional<std::vector<std::string>> KeysOf(const Flow& flow, const FlowNode& node, std::string_view name) {
  if (node.attrs.Find(name) != nullptr) return node.attrs.Strings(name);
  std::vector<std::string> keys;
  const std::optional<ArgRange> range = FindArg(SignatureOf(*node.op).inputs, node.attrs, name);
  for (int i = 0; range && i < range->count; ++i) {
    const Tensor& value = flow.info(node.inputs[range->begin + i]).value;
    if (!value) return std::nullopt;
    keys.insert(keys.end(), value.data<std::string>(), value.data<std::string>() + value.size());
  }
  return keys;
}

Flow FlowFrom(const Model& model, const Endpoint& input, std::span<const Endpoint> outputs) {
  Findings ignored;  // The run itself reports them.
  Flow flow = BuildFlow(model.graph, {{input.tensor}, TensorsOf(outputs)}, ignored);
  PropagateShapes(flow, DeclaredInputs(flow), Environment(), ignored);
  return flow;
}

bool IsBlank(const TensorSource& column) {
  if (column.json) return column.json() == "null";
  if (column.fitted_to) return false;
  const Tensor cell = column.read(DType::kUnknown);
  return cell.dtype() == DType::kString && cell.rank() == 0 && cell.scalar<std::string>().empty();
}

}  // namespace

ExampleInput::ExampleInput(const Flow& flow, size_t input)
    : takes_scalar_(flow.info({flow.inputs[input]}).shape.rank() == 0) {
  std::vector<bool> follows(flow.nodes.size());
  follows[flow.inputs[input]] = true;
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (std::ranges::any_of(node.inputs, [&](Port port) { return follows[port.node]; })) follows[i] = true;
    const bool parses = node.Is(ops::kParseExample, ops::kParseExampleV2, ops::kParseSingleExample);
    if (follows[i] && parses && !node.is_broken) AddFeatures(flow, node);
  }
  if (!computes_names_.empty()) features_.clear();
}

ExampleInput::ExampleInput(const Model& model, const Endpoint& input, std::span<const Endpoint> outputs)
    : ExampleInput(FlowFrom(model, input, outputs), 0) {}

void ExampleInput::AddFeatures(const Flow& flow, const FlowNode& parser) {
  takes_scalar_ = takes_scalar_ || parser.Is(ops::kParseSingleExample);
  for (const auto& [keys_name, types_name] :
       {std::pair("dense_keys", "Tdense"), {"sparse_keys", "sparse_types"}, {"ragged_keys", "ragged_value_types"}}) {
    const std::optional<std::vector<std::string>> keys = KeysOf(flow, parser, keys_name);
    if (!keys) computes_names_ = parser.name;
    if (!keys || keys->empty()) continue;
    const std::vector<DType> types = parser.attrs.Types(types_name);
    for (size_t k = 0; k < std::min(keys->size(), types.size()); ++k) features_[(*keys)[k]] = types[k];
  }
}

void ExampleInput::RequireParser() const {
  Require(!features_.empty() || !computes_names_.empty(),
          "found JSON features, but the graph parses no tf.Example from this input");
}

DType ExampleInput::DTypeOf(const std::string& feature) const {
  if (const auto found = features_.find(feature); found != features_.end()) return found->second;
  if (!computes_names_.empty())
    FailUnsupported("{} computes its features' names, so it needs serialized Examples", computes_names_);
  RequireParser();
  std::vector<std::string> names;
  names.reserve(features_.size());
  for (const auto& [name, dtype] : features_) names.push_back(name);
  Fail("the graph parses no feature {}; it parses {}", feature, JoinNames(names, 40));
}

Tensor ExampleInput::FromJson(std::string_view json) const {
  Tensor examples = ExamplesFromJson(json, [&](const std::string& feature) { return DTypeOf(feature); });
  if (examples) RequireParser();  // An object may have no feature to ask about.
  return examples;
}

Tensor ExampleFromColumns(std::span<const TensorSource> columns, std::span<const FeatureColumn> features) {
  std::vector<NamedTensor> values;
  for (const FeatureColumn& feature : features) {
    const TensorSource& column = columns[feature.column];
    if (IsBlank(column)) continue;
    values.push_back({*feature.feature, At("feature " + column.name, [&] { return column.read(feature.dtype); })});
  }
  return Tensor::Scalar(EncodeExample(values));
}

}  // namespace tensorctl
