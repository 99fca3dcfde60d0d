// Operators that move elements. Quantized values move as they are.
#include <algorithm>

#include "lib/formats/tflite/list_updates.h"

namespace tensorctl::tflite {
namespace {

Attr IntAttr(int64_t value) { return value; }

// The value that stands for 0 in the result.
Expr ZeroOf(const OperatorCall& call, const Expr& x) {
  const Quantization quantization = call.OutputQuantization();
  return ScalarLike(x, quantization ? quantization.zero_point() : 0);
}

// Old files have the shape only in the options, where [0] is a scalar's.
Exprs LowerReshape(OperatorCall& call) {
  const Expr x = call.Input(0);
  if (call.Has(1)) {
    const Expr shape = call.Input(1);
    if (shape.shape().rank() == 1 || !shape.shape().has_rank()) return {Apply("Reshape", {x, shape})};
  }
  const Ints shape = IntsOf(call.options<schema::ReshapeOptions>().new_shape());
  return {Apply("Reshape", {x, IntsBeside(x, shape == Ints{0} ? Ints() : shape)})};
}

Exprs LowerSqueeze(OperatorCall& call) {
  const Ints axes = IntsOf(call.options<schema::SqueezeOptions>().axes());
  return {Apply("Squeeze", {call.Input(0)}, {{"squeeze_dims", Attr::ListOf(axes)}})};
}

Exprs LowerTranspose(OperatorCall& call) {
  const Expr x = call.Input(0);
  const Expr order = call.Input(1);
  Ints axes = order.info.value ? order.info.value.ToInts() : Ints();
  if (std::ranges::none_of(axes, [](int64_t axis) { return axis < 0; })) return {Apply("Transpose", {x, order})};
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, static_cast<int>(axes.size()));
  return {Transpose(x, axes)};
}

// Input `i` with the result's quantization.
Expr AsPartOfResult(const OperatorCall& call, int i) {
  const Quantization to = call.OutputQuantization();
  const Quantization from = call.InputQuantization(i);
  if (!to || !from || from == to || SizeOf(call.OutputType()) > 2) return call.Input(i);
  return Quantized(call.Real(i), to, call.OutputType(), Arithmetic::kConcatenation);
}

Exprs LowerConcatenation(OperatorCall& call) {
  const auto& options = call.options<schema::ConcatenationOptions>();
  Exprs parts;
  for (int i = 0; i < call.input_count(); ++i) parts.push_back(AsPartOfResult(call, i));
  if (options.activation() != schema::Activation::NONE)
    FailUnsupported("an activation after a concatenation is not supported");
  if (const Expr updated = parts.size() == 3 && parts[1].name == call.Input(1).name ? AsListUpdate(call) : Expr())
    return {updated};
  const auto is_scalar = [](const Expr& part) { return part.shape().rank() == 0; };
  if (!parts.empty() && std::ranges::all_of(parts, is_scalar)) return {Apply("Pack", parts)};
  return {Concat(parts, options.axis())};
}

Exprs LowerPack(OperatorCall& call) {
  return {Apply("Pack", call.Inputs(), {{"axis", IntAttr(call.options<schema::PackOptions>().axis())}})};
}

Exprs LowerUnpack(OperatorCall& call) {
  return ApplyAll(
      "Unpack", call.Inputs(),
      {{"num", IntAttr(call.output_count())}, {"axis", IntAttr(call.options<schema::UnpackOptions>().axis())}});
}

Exprs LowerSplit(OperatorCall& call) {
  Exprs inputs = call.Inputs();
  const int axis = call.op() == "Split" ? 0 : 2;
  inputs[axis] = call.Scalar(axis);
  return ApplyAll(call.op(), inputs, {{"num_split", IntAttr(call.output_count())}});
}

Exprs LowerStridedSlice(OperatorCall& call) {
  const auto& options = call.options<schema::StridedSliceOptions>();
  Exprs inputs = {call.Input(0), call.Input(1), call.Input(2), call.Input(3)};
  if (options.ends_are_offsets()) inputs[2] = inputs[1] + inputs[2];
  // An axis that goes starts at its first element if its begin is masked, which TensorFlow would ignore.
  const int32_t restarted = options.shrink_axis_mask() & options.begin_mask();
  if (restarted != 0 && inputs[1].shape().size() > 0) {
    Ints kept(std::min<int64_t>(inputs[1].shape().size(), 31));
    for (size_t i = 0; i < kept.size(); ++i) kept[i] = (restarted >> i & 1) != 0 ? 0 : 1;
    inputs[1] = inputs[1] * CastTo(IntsBeside(inputs[0], kept), inputs[1].dtype());
  }
  return {Apply("StridedSlice", inputs,
                {{"begin_mask", IntAttr(options.begin_mask())},
                 {"end_mask", IntAttr(options.end_mask())},
                 {"ellipsis_mask", IntAttr(options.ellipsis_mask())},
                 {"new_axis_mask", IntAttr(options.new_axis_mask())},
                 {"shrink_axis_mask", IntAttr(options.shrink_axis_mask())}})};
}

Exprs LowerPad(OperatorCall& call) {
  const Expr x = call.Input(0);
  if (!call.Has(2) && !call.OutputQuantization()) return {Apply("Pad", {x, call.Input(1)})};
  return {Apply("PadV2", {x, call.Input(1), call.Has(2) ? call.Scalar(2) : ZeroOf(call, x)})};
}

Exprs LowerMirrorPad(OperatorCall& call) {
  const bool is_symmetric = call.options<schema::MirrorPadOptions>().is_symmetric();
  return {Apply("MirrorPad", call.Inputs(), {{"mode", std::string(is_symmetric ? "SYMMETRIC" : "REFLECT")}})};
}

Exprs LowerSpaceToBatch(OperatorCall& call) {
  if (!call.OutputQuantization()) return LowerStored(call);
  const Expr x = call.Input(0);
  const Expr amounts = call.Input(2);
  const Expr for_all_axes = PadAxes(amounts, 0, {1, Extent(x.rank() - 1) - ExtentOf(amounts, 0)});
  return {Apply(call.op(),
                {Apply("PadV2", {x, for_all_axes, ZeroOf(call, x)}), call.Input(1), Apply("ZerosLike", {amounts})})};
}

template <class Options>
Exprs LowerBlocks(OperatorCall& call) {
  return {Apply(call.op(), call.Inputs(), {{"block_size", IntAttr(call.options<Options>().block_size())}})};
}

Exprs LowerGather(OperatorCall& call) {
  const auto& options = call.options<schema::GatherOptions>();
  const Expr x = call.Input(0);
  return {Gather(x, call.Input(1), options.axis(), {{"batch_dims", IntAttr(options.batch_axes())}})};
}

// Only the rows that are looked up become floats.
Exprs LowerEmbeddingLookup(OperatorCall& call) {
  const Expr ids = call.Input(0);
  const auto rows_of = [&](const Expr& table) { return Gather(table, ids, 0); };
  const Quantization quantization = call.InputQuantization(1);
  const Expr table = call.Input(1);
  if (table.dtype() == call.OutputType()) return {rows_of(table)};
  if (!quantization || (quantization.is_per_channel() && quantization.axis != 0)) return {rows_of(call.Real(1))};
  const Expr bytes =
      table.dtype() == DType::kUInt8 ? Apply("Bitcast", {rows_of(table)}, {{"type", DType::kInt8}}) : rows_of(table);
  const Expr rows = CastTo(bytes, DType::kFloat32);
  if (!quantization.is_per_channel()) return {rows * quantization.scale()};
  const Shape column = Shape{std::ssize(quantization.scales)} + Shape(Ints(std::max(table.rank() - 1, 0), 1));
  return {rows * rows_of(ConstantBeside(ids, Tensor::Vector(quantization.scales).Reshaped(column)))};
}

// A vector of conditions picks whole rows.
Exprs LowerSelect(OperatorCall& call) {
  const Exprs inputs = {call.Input(0), call.Input(1), call.Input(2)};
  return {Apply(inputs[0].shape().rank() == 1 && inputs[1].shape().rank() > 1 ? "Select" : "SelectV2", inputs)};
}

Exprs LowerOneHot(OperatorCall& call) {
  return {Apply("OneHot", {call.Input(0), call.Scalar(1), call.Scalar(2), call.Scalar(3)},
                {{"axis", IntAttr(call.options<schema::OneHotOptions>().axis())}})};
}

Exprs LowerReverseSequence(OperatorCall& call) {
  const auto& options = call.options<schema::ReverseSequenceOptions>();
  return {Apply("ReverseSequence", call.Inputs(),
                {{"seq_dim", IntAttr(options.sequence_axis())}, {"batch_dim", IntAttr(options.batch_axis())}})};
}

Exprs LowerSparseToDense(OperatorCall& call) {
  return {Apply("SparseToDense", {call.Input(0), call.Input(1), call.Input(2), call.Scalar(3)},
                {{"validate_indices", false}})};
}

Exprs LowerDilate(OperatorCall& call) {
  const Expr none = Apply("ZerosLike", {call.Input(1)});
  return {Apply("XlaPad", {call.Input(0), call.Scalar(2), none, none, call.Input(1) - 1})};
}

constexpr OperatorDef kOps[] = {
    {"RESHAPE", LowerReshape},
    {"SQUEEZE", LowerSqueeze},
    {"EXPAND_DIMS",
     [](OperatorCall& call) {
       return Exprs{Apply("ExpandDims", {call.Input(0), call.Scalar(1)})};
     }},
    {"SHAPE",
     [](OperatorCall& call) {
       return Exprs{Apply("Shape", call.Inputs(), {{"out_type", call.OutputType()}})};
     }},
    {"RANK", LowerStored, "Rank"},
    {"BROADCAST_ARGS", LowerStored, "BroadcastArgs"},
    {"BROADCAST_TO", LowerStored, "BroadcastTo"},
    {"DENSIFY", LowerStored, "Identity"},  // Reading the constant has done it.
    {"TRANSPOSE", LowerTranspose},
    {"TILE", LowerStored, "Tile"},
    {"REVERSE_V2", LowerStored, "ReverseV2"},
    {"REVERSE_SEQUENCE", LowerReverseSequence},

    {"CONCATENATION", LowerConcatenation},
    {"PACK", LowerPack},
    {"UNPACK", LowerUnpack},
    {"SPLIT", LowerSplit, "Split"},
    {"SPLIT_V", LowerSplit, "SplitV"},
    {"SLICE", LowerStored, "Slice"},
    {"STRIDED_SLICE", LowerStridedSlice},
    {"DYNAMIC_UPDATE_SLICE", LowerStored, "XlaDynamicUpdateSlice"},

    {"PAD", LowerPad},
    {"PADV2", LowerPad},
    {"MIRROR_PAD", LowerMirrorPad},
    {"DILATE", LowerDilate},
    {"SPACE_TO_BATCH_ND", LowerSpaceToBatch, "SpaceToBatchND"},
    {"BATCH_TO_SPACE_ND", LowerStored, "BatchToSpaceND"},
    {"SPACE_TO_DEPTH", LowerBlocks<schema::SpaceToDepthOptions>, "SpaceToDepth"},
    {"DEPTH_TO_SPACE", LowerBlocks<schema::DepthToSpaceOptions>, "DepthToSpace"},

    {"GATHER", LowerGather},
    {"GATHER_ND", LowerStored, "GatherNd"},
    {"EMBEDDING_LOOKUP", LowerEmbeddingLookup},
    {"SCATTER_ND", LowerStored, "ScatterNd"},
    {"SPARSE_TO_DENSE", LowerSparseToDense},
    {"SELECT", LowerSelect},
    {"SELECT_V2", LowerStored, "SelectV2"},
    {"WHERE", LowerStored, "Where"},
    {"UNIQUE", LowerStored, "Unique"},
    {"MATRIX_DIAG", LowerStored, "MatrixDiag"},
    {"MATRIX_SET_DIAG", LowerStored, "MatrixSetDiag"},

    {"ONE_HOT", LowerOneHot},
    {"FILL",
     [](OperatorCall& call) {
       return Exprs{Apply("Fill", {call.Input(0), call.Scalar(1)})};
     }},
    {"RANGE",
     [](OperatorCall& call) {
       return Exprs{Apply("Range", {call.Scalar(0), call.Scalar(1), call.Scalar(2)})};
     }},
};

}  // namespace

std::span<const OperatorDef> ArrayOperators() { return kOps; }

}  // namespace tensorctl::tflite
