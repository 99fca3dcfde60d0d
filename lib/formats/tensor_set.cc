#include "lib/formats/tensor_set.h"

#include <algorithm>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/tensor_file.h"
#include "lib/codecs/text_file.h"
#include "lib/formats/checkpoint/open_checkpoint.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/formats/identify.h"
#include "lib/formats/keras/read_keras.h"

namespace tensorctl {
namespace {

// Every JSON model has objects of its own kinds, under one of these keys.
bool IsJsonOfTensors(std::string_view content) {
  if (!IsText(content)) return false;
  const std::string_view text = Trimmed(WithoutByteOrderMark(content));
  if (text.starts_with('[')) return true;
  if (!text.starts_with('{')) return false;
  constexpr std::string_view kModelKeys[] = {"\"op\"", "\"modelTopology\"", "\"tensorctl_graph\"", "\"class_name\"",
                                             "\"versions\""};
  return std::ranges::none_of(kModelKeys,
                              [&](std::string_view key) { return text.find(key) != std::string_view::npos; });
}

}  // namespace

std::optional<std::vector<NamedTensor>> ReadIfTensors(const std::string& path, bool takes_keras_weights) {
  // Standard input and pipes can be read only once, so they are left for the model's reader.
  const Bytes file = IsRegularFile(path) ? MapFile(path) : Bytes();
  if (IsNumPyPath(path) || IsNpy(file.view) || IsJsonOfTensors(At(path, [&] { return AsUtf8(file); }).view)) {
    std::vector<NamedTensor> tensors;
    for (const TensorSource& source : OpenTensors(path)) {
      tensors.push_back({source.name, At(path, [&] { return source.read(DType::kUnknown); })});
    }
    return tensors;
  }
  if (const std::shared_ptr<const Checkpoint> weights = takes_keras_weights ? OpenKerasWeights(path) : nullptr)
    return WeightsOf(*weights);
  const std::string prefix = IsTable(file.view) || !PathExists(path) ? FindCheckpoint(path) : "";
  if (prefix.empty() || IsRegularFile(prefix + ".meta")) return std::nullopt;
  return WeightsOf(*OpenCheckpoint(prefix));
}

std::vector<NamedTensor> WeightsOf(const Checkpoint& checkpoint) {
  std::vector<NamedTensor> weights;
  for (const auto& [key, entry] : checkpoint.entries()) {
    // TensorFlow 2 keeps the structure of its Python objects under this key.
    const bool is_weight = key != "_CHECKPOINTABLE_OBJECT_GRAPH" && (kPlainTypes | kStrings).contains(entry.dtype);
    if (is_weight) weights.push_back({key, checkpoint.Read(key, "")});
  }
  return weights;
}

}  // namespace tensorctl
