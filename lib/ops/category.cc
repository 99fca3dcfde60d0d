#include "lib/ops/category.h"

#include <span>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/ops/registry.h"
#include "lib/ops/unsupported.h"

namespace tensorctl {

#define TENSORCTL_OP_TABLE(Table) std::span<const OpDef> Table();
#include "lib/ops/tables.inc"
#undef TENSORCTL_OP_TABLE

namespace {

using enum OpCategory;

struct Family {
  std::span<const OpDef> (*table)();
  OpCategory category;
};

constexpr Family kFamilies[] = {
    {FunctionalOps, kControl},
    {RecurrentCellOps, kControl},
    {ConvolutionOps, kConvolution},
    {ResizeConvOps, kConvolution},
    {MatMulOps, kMatMul},
    {PoolingOps, kResampling},
    {ResizeOps, kResampling},
    {CropOps, kResampling},
    {NormalizationOps, kMinorLayer},
    {CrossEntropyOps, kMinorLayer},
    {SuppressionOps, kMinorLayer},
    {CtcOps, kMinorLayer},
    {ExampleOps, kMinorLayer},
    {FilterGradientOps, kConvolution},
    {XlaConvolutionOps, kConvolution},
    {PoolingGradientOps, kResampling},
    {ResizeGradientOps, kResampling},
    {NormalizationGradientOps, kMinorLayer},
};

// Ops that are unlike the rest of their family. An alias goes with its canonical op.
struct Members {
  std::string_view names;
  OpCategory category;
};

constexpr Members kExceptions[] = {
    {"CudnnRNN CudnnRNNV2 CudnnRNNV3", kControl},
    {"_FusedConv2D FusedDepthwiseConv2dNative FusedPadConv2D QuantizedConv2D", kConvolution},
    {"_FusedMatMul QuantizedMatMul SparseTensorDenseMatMul TridiagonalMatMul", kMatMul},
    {"QuantizedAvgPool QuantizedMaxPool", kResampling},
    {"BatchNormWithGlobalNormalization Elu LeakyRelu QuantizedRelu QuantizedRelu6 QuantizedReluX Relu Relu6 Selu "
     "Sigmoid Softplus SparseSoftmax Tanh",
     kMinorLayer},
    {"Gather GatherNd GatherV2 RaggedGather ResourceGather ResourceGatherNd TensorArrayGather TensorArrayGatherV2 "
     "TensorArrayGatherV3 TensorListGather",
     kMinorLayer},
    {"LookupTableExportV2 LookupTableFindV2 LookupTableImportV2 LookupTableInsertV2 LookupTableRemoveV2 "
     "LookupTableSizeV2",
     kMinorLayer},
    {"DecodeAndCropJpeg DecodeBase64 DecodeBmp DecodeCSV DecodeGif DecodeImage DecodeJpeg DecodePaddedRaw DecodePng "
     "DecodeRaw DecodeWav ParseTensor UnicodeDecode UnicodeDecodeWithOffsets",
     kMinorLayer},
    {"ScaleAndTranslate ToBool", kOther},
};

using Categories = std::unordered_map<std::string_view, OpCategory>;

Categories CollectCategories() {
  Categories categories;
  for (const auto& [table, category] : kFamilies) {
    for (const OpDef& op : table()) categories[op.name] = category;
  }
  for (const auto& [names, category] : kExceptions) {
    for (const std::string_view name : SplitText(names, ' ')) categories[RowOf({name}).name] = category;
  }
  return categories;
}

}  // namespace

OpCategory CategoryOf(std::string_view op) {
  static const Categories categories = CollectCategories();
  const OpDef* row = FindOp(op);
  if (row == nullptr) return CategoryOfUnsupported(op);
  const auto found = categories.find(row->alias.empty() ? row->name : row->alias);
  return found != categories.end() ? found->second : kOther;
}

}  // namespace tensorctl
