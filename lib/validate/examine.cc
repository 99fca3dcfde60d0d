#include "lib/validate/examine.h"

#include <algorithm>
#include <set>

#include "lib/analysis/checks/checks.h"
#include "lib/analysis/propagate.h"

namespace tensorctl {
namespace {

// What the graph declares of an input, narrowed by its feed or its --shape.
TensorInfo Narrow(const Feed& feed, TensorInfo info, Findings& findings) {
  try {
    if (feed.shape) info.shape = MergeShapes(*feed.shape, info.shape, "--shape and the model's shape");
    if (!feed.read) return info;
    const Tensor value = feed.read(info);
    MergeShapes(value.shape(), info.shape, "the feed's shape and the input's");
    return TensorInfo::OfValue(value);
  } catch (const Error& error) {
    findings.push_back({.code = "bad-feed", .node = feed.input.name, .message = error.what()});
    return info;
  }
}

// Those that the outputs need. They may have defaults, or not be placeholders at all.
std::vector<Feed> SignatureInputs(const Names& names, std::span<const Endpoint> outputs) {
  const std::vector<bool> needed = names.NeededNodes(TensorsOf(outputs));
  std::vector<Feed> feeds;
  std::set<std::string_view> tensors;
  for (const Signature::Entry& entry : names.signature()->inputs) {
    const int node = names.nodes().IndexOf(entry.tensor);
    if (node >= 0 && needed[node] && tensors.insert(entry.tensor).second) feeds.push_back({{entry.key, entry.tensor}});
  }
  return feeds;
}

std::vector<Endpoint> EndpointsOf(const std::vector<ExaminedTensor>& tensors) {
  std::vector<Endpoint> endpoints(tensors.size());
  std::ranges::transform(tensors, endpoints.begin(), &ExaminedTensor::endpoint);
  return endpoints;
}

ExaminedTensor Examined(const Model& model, const Endpoint& endpoint, const TensorInfo& info) {
  const Quantization* quantization = model.QuantizationOf(endpoint.tensor);
  return {endpoint, info, quantization != nullptr ? std::optional(*quantization) : std::nullopt};
}

}  // namespace

Examination Examine(const Names& names, std::span<const Endpoint> outputs, std::vector<Feed> feeds) {
  Examination result;
  if (feeds.empty() && names.signature() != nullptr) feeds = SignatureInputs(names, outputs);
  AddNeededInputs(names, outputs, feeds);
  result.flow = BuildFlow(names.model().graph, {TensorsOf(InputsOf(feeds)), TensorsOf(outputs)}, result.findings);
  std::vector<TensorInfo> inputs = DeclaredInputs(result.flow);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = Narrow(feeds[i], inputs[i], result.findings);
    result.inputs.push_back(Examined(names.model(), feeds[i].input, inputs[i]));
  }
  PropagateShapes(result.flow, inputs, Environment{.model_folder = names.model().folder}, result.findings);
  for (size_t i = 0; i < outputs.size(); ++i)
    result.outputs.push_back(Examined(names.model(), outputs[i], result.flow.info(result.flow.outputs[i])));
  return result;
}

void CheckThoroughly(const Names& names, const std::string& name_pattern, Examination& examination) {
  Findings& findings = examination.findings;
  const std::vector<Endpoint> outputs = EndpointsOf(examination.outputs);
  TraceMismatches(examination.flow, findings);
  const CheckedModel checked{names.model(), names.nodes(),
                             names.NeededNodes(TensorsOf(outputs), TensorsOf(EndpointsOf(examination.inputs))),
                             findings};
  for (const ExaminedTensor& input : examination.inputs) CheckInputType(checked, input.endpoint.tensor);
  CheckNames(checked);
  if (!name_pattern.empty()) CheckNamePattern(checked, name_pattern);
  CheckStructure(checked);
  CheckWeights(checked, examination.flow);
  CheckHabits(examination.flow, findings);
  if (names.signature() != nullptr) CheckDeclaredOutputs(examination.flow, *names.signature(), outputs, findings);
  std::stable_partition(findings.begin(), findings.end(),
                        [](const Finding& finding) { return finding.severity == Severity::kError; });
}

}  // namespace tensorctl
