// Ops that move elements. Sizes and bounds are int32.
#include <algorithm>

#include "lib/export/tflite/tflite_target.h"

namespace tensorctl::exporter::to_tflite {
namespace {

// The first input as it is, and the rest as int32.
Values LowerSteered(LoweringCall& call) {
  TensorIds inputs = {call.Input(0)};
  for (int i = 1; i < call.input_count(); ++i) inputs.push_back(Int32Input(call, i));
  if (call.rank() == 0 && call.out().shape.rank() == 0) return {inputs[0]};
  return EmitResults(call, call.op(), inputs);
}

TensorId AxisOperand(const LoweringCall& call, int64_t axis, int rank) {
  return call.Scalar(NormalizeAxis(axis, rank), DType::kInt32);
}

Values LowerView(LoweringCall& call) {
  if (FixedReshape(call.out().shape)) return {Reshaped(call, call.Input(0), call.out().shape)};
  if (call.Is(ops::kSqueeze)) {
    Ints axes = call.attrs().Ints("squeeze_dims");
    for (int64_t& axis : axes) axis = NormalizeAxis(axis, call.rank());
    return EmitResults(call, "SQUEEZE", call.Inputs(), {{"axes", Attr::ListOf(axes)}});
  }
  if (call.Is(ops::kReshape) && call.rank(1) != 1) FailUnsupported("its shape must be a vector");
  return EmitResults(call, call.op(), {call.Input(0), Int32Input(call, 1)});
}

Values LowerTranspose(LoweringCall& call) {
  Ints permutation = call.IntsAt(1);
  for (int64_t& axis : permutation) axis = NormalizeAxis(axis, call.rank());
  return {Permute(call, call.Input(0), permutation)};
}

Values LowerConcat(LoweringCall& call) {
  TensorIds parts;
  for (int i = 0; i + 1 < call.input_count(); ++i) {
    if (call.shape(i).size() != 0 || !call.in(i).value) parts.push_back(call.Input(i));
  }
  if (parts.size() == 1) return {parts[0]};
  return EmitResults(call, "CONCATENATION", parts,
                     {{"axis", int64_t{NormalizeAxis(call.IntsAt(call.input_count() - 1)[0], call.rank())}}});
}

Values LowerStacking(LoweringCall& call) {
  const int rank = call.rank() + (call.Is(ops::kPack) ? 1 : 0);
  return EmitResults(call, call.op(), call.Inputs(),
                     {{"axis", int64_t{NormalizeAxis(call.attrs().Int("axis"), rank)}}});
}

Values LowerSplit(LoweringCall& call) {
  return EmitResults(call, "SPLIT", {AxisOperand(call, call.IntsAt(0)[0], call.rank(1)), call.Input(1)});
}

Values LowerSplitV(LoweringCall& call) {
  return EmitResults(call, "SPLIT_V",
                     {call.Input(0), Int32Input(call, 1), AxisOperand(call, call.IntsAt(2)[0], call.rank())});
}

bool IsPlainSlice(const NodeView& view, const Target& /*target*/) {
  const AttrMap& attrs = view.attrs();
  const int64_t shrunk = attrs.Int("shrink_axis_mask");
  return attrs.Int("ellipsis_mask") == 0 && attrs.Int("new_axis_mask") == 0 && view.dtype(1) == DType::kInt32 &&
         view.shape().rank() > 0 && view.shape(1).size() == view.shape().rank() &&
         (shrunk & (attrs.Int("begin_mask") | attrs.Int("end_mask"))) == 0;
}

Values LowerStridedSlice(LoweringCall& call) { return EmitResults(call, "STRIDED_SLICE", call.Inputs(), call.attrs()); }

Values LowerPad(LoweringCall& call) {
  if (call.rank() == 0) return {call.Input(0)};
  TensorIds inputs = {call.Input(0), Int32Input(call, 1)};
  const bool has_value = call.input_count() > 2 && call.NumberAt(2) != 0;
  if (has_value) inputs.push_back(call.Input(2));
  if (!call.Is(ops::kMirrorPad)) return EmitResults(call, has_value ? "PADV2" : "PAD", inputs);
  return EmitResults(call, "MIRROR_PAD", inputs, {{"is_symmetric", call.attrs().String("mode") == "SYMMETRIC"}});
}

Values LowerFill(LoweringCall& call) {
  if (call.rank() != 1 || call.rank(1) != 0) FailUnsupported("it needs a vector and a scalar");
  return EmitResults(call, "FILL", {Int32Input(call, 0), call.Input(1)});
}

Values LowerAsItIs(LoweringCall& call) { return EmitResults(call, call.op(), call.Inputs()); }

TensorId Indexes(LoweringCall& call, int input) {
  const std::string* policy = call.attrs().FindAs<std::string>("bad_indices_policy");
  if (policy != nullptr && *policy == "IGNORE") FailUnsupported("it ignores indexes that are out of range");
  return kIndexTypes.contains(call.dtype(input)) ? call.Input(input) : Int32Input(call, input);
}

Values LowerGather(LoweringCall& call) {
  const int64_t axis = call.AxesAt(2)[0];
  if (call.dtype() == DType::kString && (call.rank() != 1 || axis != 0))
    FailUnsupported("only a vector of strings can be gathered from");
  return EmitResults(call, "GATHER", {call.Input(0), Indexes(call, 1)}, {{"axis", axis}});
}

Values LowerScatter(LoweringCall& call) {
  if (call.rank() < 2) FailUnsupported("its indexes must have a row for each update");
  return EmitResults(call, "SCATTER_ND",
                     {call.CastTo(Indexes(call, 0), DType::kInt32), call.Input(1), Int32Input(call, 2)});
}

// Of one row, as a list's item is.
Values LowerRowUpdate(LoweringCall& call) {
  TensorId start = Reshaped(call, call.CastTo(Indexes(call, 1), DType::kInt32), {1});
  if (call.rank() > 1)
    start = call.EmitAs({DType::kInt32, {call.rank()}}, "CONCATENATION", {start, Int32s(call, Ints(call.rank() - 1))},
                        {{"axis", int64_t{0}}});
  return EmitResults(call, "DYNAMIC_UPDATE_SLICE", {call.Input(0), call.Input(2), start});
}

Values LowerReverse(LoweringCall& call) {
  return EmitResults(call, "REVERSE_V2", {call.Input(0), Int32s(call, call.AxesAt(1))});
}

Values LowerReverseSequence(LoweringCall& call) {
  return EmitResults(call, "REVERSE_SEQUENCE", call.Inputs(),
                     {{"sequence_axis", int64_t{NormalizeAxis(call.attrs().Int("seq_dim"), call.rank())}},
                      {"batch_axis", int64_t{NormalizeAxis(call.attrs().Int("batch_dim"), call.rank())}}});
}

Values LowerWhere(LoweringCall& call) {
  if (call.rank() == 0) FailUnsupported("its input is a scalar");
  return EmitResults(call, "WHERE", {call.InputAs(0, DType::kBool)});
}

bool MovesBlocksOfImages(const NodeView& view, const Target& /*target*/) {
  return view.shape().rank() == 4 && view.shape(1).size() == 2 && view.dtype() == DType::kFloat32;
}

constexpr LoweringRow kOps[] = {
    {"Identity", LowerUnchanged},
    {"EnsureShape", LowerUnchanged},
    {"Reshape", LowerView, "RESHAPE"},
    {"ExpandDims", LowerView, "EXPAND_DIMS"},
    {"Squeeze", LowerView},
    {"Shape", LowerAsItIs, "SHAPE"},
    {"Transpose", LowerTranspose},
    {"ConcatV2", LowerConcat},
    {"Pack", LowerStacking, "PACK"},
    {"Unpack", LowerStacking, "UNPACK"},
    {"Split", LowerSplit},
    {"SplitV", LowerSplitV},
    {"Slice", LowerSteered, "SLICE"},
    {"StridedSlice", LowerStridedSlice, "", IsPlainSlice},
    {"Pad", LowerPad},
    {"PadV2", LowerPad},
    {"MirrorPad", LowerPad},
    {"Tile", LowerSteered, "TILE"},
    {"BroadcastTo", LowerSteered, "BROADCAST_TO"},
    {"Fill", LowerFill},
    {"Range", LowerAsItIs, "RANGE"},
    {"GatherV2", LowerGather, "",
     [](const NodeView& view, const Target&) { return view.attrs().Int("batch_dims") == 0; }},
    {"GatherNd",
     [](LoweringCall& call) {
       return EmitResults(call, "GATHER_ND", {call.Input(0), Indexes(call, 1)});
     }},
    {"ScatterNd", LowerScatter},
    {"TensorScatterUpdate", LowerRowUpdate, "",
     [](const NodeView& view, const Target&) {
       return view.shape(1) == Shape{1, 1};
     }},
    {"ReverseV2", LowerReverse, "", [](const NodeView& view, const Target&) { return view.shape(1).size() == 1; }},
    {"ReverseSequence", LowerReverseSequence},
    {"Where", LowerWhere},
    {"SpaceToBatchND", LowerSteered, "SPACE_TO_BATCH_ND", MovesBlocksOfImages},
    {"BatchToSpaceND", LowerSteered, "BATCH_TO_SPACE_ND", MovesBlocksOfImages},
};

}  // namespace

TensorId Reshaped(LoweringCall& call, TensorId id, const Shape& shape) {
  const TargetTensor source = call.tensor(id);
  if (source.value) return call.Constant(source.value.Reshaped(shape));
  return call.EmitAs({source.dtype, shape}, "RESHAPE", {id, Int32s(call, shape.dims())});
}

TensorId Permute(LoweringCall& call, TensorId id, const Ints& permutation) {
  const TargetTensor source = call.tensor(id);
  if (source.value) return call.Constant(Transposed(source.value, permutation));
  if (std::ranges::is_sorted(permutation)) return id;
  return call.EmitAs({source.dtype, Permuted(source.shape, permutation)}, "TRANSPOSE", {id, Int32s(call, permutation)});
}

std::span<const LoweringRow> ArrayRows() { return kOps; }

}  // namespace tensorctl::exporter::to_tflite
