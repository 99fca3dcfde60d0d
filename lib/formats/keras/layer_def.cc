#include "lib/formats/keras/layer_def.h"

#include <map>

#include "lib/base/text.h"

namespace tensorctl::keras {
namespace {

const LayerDef* FindLayerRow(std::string_view name) {
  static const auto kByName = [] {
    std::map<std::string_view, const LayerDef*> rows;
    for (const auto family :
         {ActivationLayers, AttentionLayers, AudioLayers, CategoricalLayers, ConvolutionLayers, CoreLayers, ImageLayers,
          MergingLayers, NormalizationLayers, PoolingLayers, RecurrentLayers, ReshapingLayers, TextLayers,
          WrapperLayers, ArithmeticFunctions, ArrayFunctions, IndexingFunctions, NeuralFunctions, ReductionFunctions}) {
      for (const LayerDef& row : family()) {
        for (const std::string_view each : SplitText(row.names, ' ')) {
          if (!rows.emplace(each, &row).second) Fail(ErrorKind::kInternal, "there are two rows for {}", each);
        }
      }
    }
    return rows;
  }();
  const auto found = kByName.find(name);
  return found != kByName.end() ? found->second : nullptr;
}

// TensorFlow exports one function under several names. A function of compat.v1 takes its arguments by keyword here,
// so only those of tf.image differ from today's.
std::string_view WithoutModules(std::string_view function) {
  for (const std::string_view module : {"compat.v1.", "__operators__.", "math.", "nn.", "linalg.", "dtypes."}) {
    if (function.starts_with(module) && !function.starts_with("compat.v1.image")) function.remove_prefix(module.size());
  }
  return function;
}

}  // namespace

bool IsKnownOperation(std::string_view class_name) {
  return FindLayerRow(fmt::format("ops.{}", class_name)) != nullptr;
}

const LayerDef& RowOfLayer(const LayerSpec& layer) {
  if (layer.kind == LayerKind::kLayer && (layer.type == "TFOpLambda" || layer.type == "SlicingOpLambda")) {
    const auto function = layer.config.at("function").get<std::string>();
    if (const LayerDef* row = FindLayerRow(fmt::format("tf.{}", WithoutModules(function)))) return *row;
    FailUnsupported("the function tf.{} is not supported", function);
  }
  if (layer.kind == LayerKind::kOperation) {
    if (const LayerDef* row = FindLayerRow("ops." + layer.type)) return *row;
    FailUnsupported("the operation {} of keras.ops is not supported", layer.type);
  }
  if (layer.type == "Lambda") FailUnsupported("a Lambda holds Python code, which is never run");
  const bool may_be_ours = layer.kind == LayerKind::kLayer && layer.type.find('.') == std::string::npos;
  if (const LayerDef* row = may_be_ours ? FindLayerRow(layer.type) : nullptr) return *row;
  FailUnsupported("{} is a custom class, whose code is not in the file{}", layer.class_name,
                  may_be_ours ? ", or a built-in one that is not supported" : "");
}

}  // namespace tensorctl::keras
