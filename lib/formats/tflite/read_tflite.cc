#include "lib/formats/tflite/read_tflite.h"

#include <algorithm>

#include "lib/formats/quantization_attrs.h"
#include "lib/formats/tflite/packed_labels.h"
#include "lib/formats/tflite/subgraph.h"

namespace tensorctl {
namespace tflite {
namespace {

using KeyedTensors = std::vector<std::pair<std::string, int64_t>>;

struct EntryPoint {
  std::string key;
  int64_t subgraph = 0;
  KeyedTensors inputs;
  KeyedTensors outputs;
};

KeyedTensors KeysOf(const flatbuffers::Vector<flatbuffers::Offset<schema::SignatureEntry>>* entries) {
  KeyedTensors keyed;
  for (int64_t i = 0; i < CountOf(entries); ++i)
    keyed.emplace_back(TextOf(entries->Get(i)->key()), entries->Get(i)->tensor());
  return keyed;
}

KeyedTensors NamesAsKeys(const schema::Subgraph& subgraph, const flatbuffers::Vector<int32_t>* tensors) {
  KeyedTensors keyed;
  UniqueNames keys;
  for (const int64_t index : IntsOf(tensors)) {
    const schema::Tensor& tensor = ItemOf(subgraph.tensors(), index, "tensor");
    const std::string name(TextOf(tensor.name()));
    if (!tensor.is_variable())
      keyed.emplace_back(keys.TakeLike(name.empty() ? fmt::format("tensor_{}", index) : name), index);
  }
  return keyed;
}

// The one that the user asks for comes first, so that the tensors' names mean its tensors.
std::vector<EntryPoint> EntryPointsOf(const FlatModel& file, std::string_view chosen) {
  std::vector<EntryPoint> entries;
  for (int64_t i = 0; i < CountOf(file.root().signatures()); ++i) {
    const schema::Signature& stored = *file.root().signatures()->Get(i);
    entries.push_back(
        {std::string(TextOf(stored.key())), stored.subgraph(), KeysOf(stored.inputs()), KeysOf(stored.outputs())});
  }
  const schema::Subgraph& first = file.subgraph(0);
  if (entries.empty())
    return {{"serving_default", 0, NamesAsKeys(first, first.inputs()), NamesAsKeys(first, first.outputs())}};
  std::stable_partition(entries.begin(), entries.end(), [&](const EntryPoint& entry) { return entry.key == chosen; });
  return entries;
}

std::vector<Signature::Entry> SignatureEntries(SubgraphWalk& walk, const KeyedTensors& keyed) {
  std::vector<Signature::Entry> entries;
  for (const auto& [key, index] : keyed) {
    const Expr value = walk.Value(index);
    entries.push_back({key, ToString(TensorName::Parse(value.name)), value.dtype(), value.shape()});
  }
  return entries;
}

void OfferLabels(const FlatModel& file, const Exprs& outputs, Model& model) {
  std::vector<std::string> tensors;
  for (const Expr& output : outputs) tensors.push_back(ToString(TensorName::Parse(output.name)));
  model.labels = [file, tensors](std::string_view tensor) {
    return PackedLabels(file, std::ranges::find(tensors, tensor) - tensors.begin());
  };
}

void LowerEntryPoint(Lowering& lowering, const EntryPoint& entry) {
  std::optional<GraphBuilder::Scope> scope;
  if (!lowering.model.signatures.empty()) scope.emplace(lowering.builder, entry.key);
  lowering.last_effect.clear();
  SubgraphWalk walk(lowering, entry.subgraph, true);
  const Exprs outputs = walk.Run(std::nullopt);
  lowering.model.signatures.push_back({entry.key, "tensorflow/serving/predict", SignatureEntries(walk, entry.inputs),
                                       SignatureEntries(walk, entry.outputs)});
  if (entry.subgraph == 0) OfferLabels(lowering.file, outputs, lowering.model);
}

// The list grows if one of them names another.
void LowerInitializers(Lowering& lowering) {
  for (size_t i = 0; i < lowering.initializers.size(); ++i) {
    const GraphBuilder::Scope scope(lowering.builder, fmt::format("initializer_{}", i));
    lowering.last_effect.clear();
    SubgraphWalk(lowering, lowering.initializers[i], false).Run(Exprs());
    std::ranges::copy(lowering.last_effect, std::back_inserter(lowering.model.init_ops));
  }
}

}  // namespace
}  // namespace tflite

bool IsTflite(const ModelFile& file) {
  const std::string_view bytes = file.bytes().view;
  return bytes.size() >= 8 && bytes.substr(4, 4) == tflite::schema::ModelIdentifier();
}

void ReadTflite(const ModelFile& file, const LoadOptions& options, Model& model) {
  if (!options.checkpoint.empty())
    Fail(ErrorKind::kUsage, "a TFLite model holds its weights, so it takes no --checkpoint");
  model.format = "TFLite model";
  const tflite::FlatModel flat(file.bytes());
  tflite::Lowering lowering(flat, model);
  for (const tflite::EntryPoint& entry :
       tflite::EntryPointsOf(flat, options.signature.empty() ? "serving_default" : options.signature))
    tflite::LowerEntryPoint(lowering, entry);
  tflite::LowerInitializers(lowering);
  WriteQuantizationAttrs(model);
}

}  // namespace tensorctl
