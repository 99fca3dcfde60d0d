#include "lib/inspect/hints.h"

#include <algorithm>
#include <cctype>

#include "lib/codecs/json_text.h"
#include "lib/feeds/examples.h"

namespace tensorctl {
namespace {

std::map<std::string, DType> Features(const Examination& examination, size_t input) {
  const bool may_parse =
      examination.inputs[input].info.dtype == DType::kString && input < examination.flow.inputs.size();
  return may_parse ? FeaturesOfInput(examination.flow, input) : std::map<std::string, DType>();
}

const char* EndingForStrings(const Flow& flow, size_t input) {
  for (const FlowNode& node : flow.nodes) {
    if (node.inputs.empty() || input >= flow.inputs.size() || node.inputs[0].node != flow.inputs[input]) continue;
    if (node.Is("DecodeWav")) return "wav";
    if (node.Is("DecodePng")) return "png";
    if (node.Is("DecodeJpeg") || node.Is("DecodeImage")) return "jpg";
  }
  return "json";
}

}  // namespace

std::string ExampleFeed(const Examination& examination, size_t input) {
  const TensorInfo& info = examination.inputs[input].info;
  std::string name = examination.inputs[input].endpoint.name;
  if (name.ends_with(":0")) name.resize(name.size() - 2);
  if (info.dtype == DType::kBool && info.shape.rank() <= 0) return name + "=false";
  if (const auto features = Features(examination, input); !features.empty()) {
    const auto& [feature, dtype] = *features.begin();
    return fmt::format("{}={{{}: {}}}", name, JsonString(feature), dtype == DType::kString ? "\"text\"" : "0");
  }
  std::string file = name.substr(name.rfind('/') + 1);
  std::ranges::replace_if(
      file, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return fmt::format("{}={}.{}", name, file,
                     info.dtype == DType::kString ? EndingForStrings(examination.flow, input) : "npy");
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
    if (!needed[i] || !nodes[i].op.ends_with("SoftmaxCrossEntropyWithLogits") || nodes[i].inputs.empty()) continue;
    // TensorFlow's Python flattens them first.
    const Node* flattens = names.nodes().Find(nodes[i].inputs[0]);
    const bool is_flattened = flattens != nullptr && flattens->op == "Reshape" && !flattens->inputs.empty();
    const std::string& tensor = (is_flattened ? *flattens : nodes[i]).inputs[0];
    if (std::ranges::count(logits, tensor) == 0) logits.push_back(tensor);
  }
  return logits;
}

}  // namespace tensorctl
