#include "lib/inspect/hints.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "lib/analysis/missing_ops.h"
#include "lib/base/text.h"
#include "lib/codecs/json_text.h"
#include "lib/feeds/examples.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

std::map<std::string, DType> Features(const Examination& examination, size_t input) {
  const bool may_parse =
      examination.inputs[input].info.dtype == DType::kString && input < examination.flow.inputs.size();
  return may_parse ? ExampleInput(examination.flow, input).features() : std::map<std::string, DType>();
}

const char* ExtensionForStrings(const Flow& flow, size_t input) {
  for (const FlowNode& node : flow.nodes) {
    if (node.inputs.empty() || input >= flow.inputs.size() || node.inputs[0].node != flow.inputs[input]) continue;
    if (node.Is(ops::kDecodeWav)) return "wav";
    if (node.Is(ops::kDecodePng)) return "png";
    if (node.Is(ops::kDecodeJpeg, ops::kDecodeImage)) return "jpg";
  }
  return "json";
}

bool ComesFromPipeline(const Names& names, std::string_view tensor) {
  const Node* source = tensor.starts_with('^') ? nullptr : names.nodes().Find(tensor);
  return source != nullptr && EndsPipeline(source->op);
}

// Those that the outputs need, if the walk stops at `cuts`.
std::set<std::string> PipelineResults(const Names& names, std::span<const Endpoint> outputs,
                                      std::span<const std::string> cuts) {
  const std::vector<bool> needed = names.nodes().Ancestors(TensorsOf(outputs), cuts);
  std::set<std::string> results;
  for (size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) continue;
    for (const std::string& input : names.model().graph.nodes[i].inputs) {
      if (ComesFromPipeline(names, input)) results.insert(ToString(TensorName::Parse(input)));
    }
  }
  return results;
}

}  // namespace

void AddPipelineResults(const Names& names, std::span<const Endpoint> outputs, std::vector<Feed>& feeds) {
  const std::vector<std::string> fed = TensorsOf(InputsOf(feeds));
  for (const std::string& tensor : PipelineResults(names, outputs, fed)) {
    if (std::ranges::count(fed, tensor) == 0) feeds.push_back({{tensor, tensor}});
  }
}

std::vector<std::string> PipelineInputs(const Names& names, const Examination& examination) {
  std::vector<std::string> inputs;
  for (const ExaminedTensor& input : examination.inputs) {
    if (ComesFromPipeline(names, input.endpoint.tensor)) inputs.push_back(input.endpoint.name);
  }
  return inputs;
}

std::string ExampleFeed(const Examination& examination, size_t input, std::set<std::string>& files) {
  const TensorInfo& info = examination.inputs[input].info;
  std::string name = examination.inputs[input].endpoint.name;
  if (name.ends_with(":0") && name == examination.inputs[input].endpoint.tensor) name.resize(name.size() - 2);
  if (info.dtype == DType::kBool && info.shape.rank() <= 0) return name + "=false";
  if (const auto features = Features(examination, input); !features.empty()) {
    const auto& [feature, dtype] = *features.begin();
    return fmt::format("{}={{{}: {}}}", name, JsonString(feature), dtype == DType::kString ? "\"text\"" : "0");
  }
  std::string file = name.substr(name.rfind('/') + 1);
  std::ranges::replace_if(
      file, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  constexpr size_t kLongestStem = 100;
  file = file.find_first_not_of('_') == std::string::npos ? "input" : file.substr(0, kLongestStem);
  const std::string stem = file;
  for (int number = 2; !files.insert(LowerCase(file)).second; ++number) file = fmt::format("{}_{}", stem, number);
  return fmt::format("{}={}.{}", name, file,
                     info.dtype == DType::kString ? ExtensionForStrings(examination.flow, input) : "npy");
}

std::vector<std::string> FeatureNames(const Examination& examination) {
  std::vector<std::string> names;
  for (size_t input = 0; input < examination.inputs.size(); ++input) {
    for (const auto& [name, dtype] : Features(examination, input)) names.push_back(fmt::format("{} ({})", name, dtype));
  }
  return names;
}

std::vector<std::string> LogitsBehind(const Names& names, const Examination& examination) {
  std::vector<std::string> outputs;
  outputs.reserve(examination.outputs.size());
  for (const ExaminedTensor& output : examination.outputs) outputs.push_back(output.endpoint.tensor);
  const std::vector<bool> needed = names.nodes().Ancestors(outputs);
  const std::vector<Node>& nodes = names.model().graph.nodes;
  std::vector<std::string> logits;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const bool is_loss = Is(nodes[i], ops::kSoftmaxCrossEntropyWithLogits, ops::kSparseSoftmaxCrossEntropyWithLogits);
    if (!needed[i] || !is_loss || nodes[i].inputs.empty()) continue;
    // TensorFlow's Python flattens them first.
    const Node* flattens = names.nodes().Find(nodes[i].inputs[0]);
    const bool is_flattened = flattens != nullptr && Is(*flattens, ops::kReshape) && !flattens->inputs.empty();
    const std::string& tensor = (is_flattened ? *flattens : nodes[i]).inputs[0];
    if (std::ranges::count(logits, tensor) == 0) logits.push_back(tensor);
  }
  return logits;
}

}  // namespace tensorctl
