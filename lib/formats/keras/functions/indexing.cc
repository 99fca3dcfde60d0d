// Python's subscripts, and gathers.
#include <algorithm>

#include "lib/formats/keras/functions/operands.h"

namespace tensorctl::keras {
namespace {

constexpr const char* kSliceMasks[] = {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"};

Extent BoundOf(LayerCall& call, const Json& value, int64_t otherwise) {
  if (value.is_null()) return otherwise;
  return HasTensors(value) ? Extent(call.Operand(value))
                           : Extent(std::clamp<int64_t>(IntegerOf(value), INT32_MIN, INT32_MAX - 1));
}

KerasTensors LowerSubscript(LayerCall& call) {
  enum { kBegin, kEnd, kEllipsis, kNewAxis, kShrink };
  constexpr size_t kMostEntries = 32;
  const Expr x = FirstOperand(call);
  const Json& key = call.Option("key");
  const Json entries = key.is_array() ? key : Json::array({key});
  Extents begins;
  Extents ends;
  Extents strides;
  int64_t masks[std::size(kSliceMasks)] = {};
  for (const Json& entry : entries) {
    const bool is_slice = entry.contains("stop");
    const bool is_index = !is_slice && !entry.is_null() && entry != "...";
    if (entries.size() > kMostEntries || (is_index && call.Operand(entry).shape().rank() != 0))
      FailUnsupported("a subscript that is an array is not supported");
    const auto mark = [&](int mask, bool is_set) { masks[mask] |= static_cast<int64_t>(is_set) << begins.size(); };
    mark(kBegin, is_slice && MemberOf(entry, "start").is_null());
    mark(kEnd, is_slice && entry["stop"].is_null());
    mark(kEllipsis, entry == "...");
    mark(kNewAxis, entry.is_null());
    mark(kShrink, is_index);
    begins.push_back(BoundOf(call, is_index ? entry : MemberOf(entry, "start"), 0));
    ends.push_back(is_index ? begins.back() + 1 : BoundOf(call, MemberOf(entry, "stop"), 0));
    strides.push_back(BoundOf(call, MemberOf(entry, "step"), 1));
  }
  AttrMap attrs;
  for (size_t i = 0; i < std::size(masks); ++i) attrs.Set(kSliceMasks[i], masks[i]);
  return Apply("StridedSlice", {x, VectorOf(x, begins), VectorOf(x, ends), VectorOf(x, strides)}, attrs);
}

KerasTensors LowerStridedSlice(LayerCall& call) {
  AttrMap attrs;
  for (const char* mask : kSliceMasks) attrs.Set(mask, call.Int(mask, 0));
  const Expr begin = IndexOperand(call, "begin");
  const Expr strides = call.Has("strides") ? IndexOperand(call, "strides") : Apply("OnesLike", {begin});
  return Apply("StridedSlice", {FirstOperand(call), begin, IndexOperand(call, "end"), strides}, attrs);
}

// In keras.ops a negative index counts from the end.
Expr IndicesInto(LayerCall& call, const Expr& x, int64_t axis) {
  Expr indices = IndexOperand(call, "indices");
  if (!IsKerasOp(call)) return indices;
  return Select(ApplyWith("Less", indices, 0), indices + CastTo(ExtentOf(x, axis).Beside(x), indices.dtype()), indices);
}

KerasTensors LowerGather(LayerCall& call) {
  call.Ignore({"validate_indices"});
  const Expr x = IsKerasOp(call) && !call.Has("axis") ? Reshape(FirstOperand(call), {-1}) : FirstOperand(call);
  const int64_t batch_axes = call.Int("batch_dims", 0);
  const int64_t axis = call.Int("axis", batch_axes);
  return Gather(x, IndicesInto(call, x, axis), axis, {{"batch_dims", batch_axes}});
}

KerasTensors LowerTakeAlongAxis(LayerCall& call) {
  const Expr x = FirstOperand(call);
  const int64_t axis = call.Int("axis");
  const Expr y =
      Apply("GatherV2", {MoveAxis(x, axis, -1), MoveAxis(IndicesInto(call, x, axis), axis, -1), IntBeside(x, -1)},
            {{"batch_dims", int64_t{x.rank() - 1}}});
  return MoveAxis(y, -1, axis);
}

KerasTensors LowerGatherNd(LayerCall& call) {
  if (call.Int("batch_dims", 0) != 0) call.RefuseOption("batch_dims");
  return Apply("GatherNd", {FirstOperand(call), IndexOperand(call, "indices")});
}

KerasTensors LowerBooleanMask(LayerCall& call) {
  const Expr x = FirstOperand(call);
  const Expr mask = CastTo(call.Operand(call.Required("mask")), DType::kBool);
  if (call.Int("axis", 0) == 0) return Apply("GatherNd", {x, Apply("Where", {mask})});
  if (mask.rank() != 1) call.RefuseOption("axis");
  return Gather(x, Squeeze(Apply("Where", {mask}), 1), call.Int("axis"));
}

constexpr std::string_view kGathering = "inputs|params|x indices";

constexpr LayerDef kIndexingFunctions[] = {
    FunctionRow("tf.getitem ops.GetItem", LowerSubscript, "", "inputs|tensor|x key|slice_spec"),
    FunctionRow("tf.strided_slice", LowerStridedSlice, "", "inputs|input_"),
    FunctionRow("tf.gather ops.Take", LowerGather, "", kGathering),
    FunctionRow("ops.TakeAlongAxis", LowerTakeAlongAxis, "", kGathering),
    FunctionRow("tf.gather_nd", LowerGatherNd, "", kGathering),
    FunctionRow("tf.boolean_mask", LowerBooleanMask),
};

}  // namespace

std::span<const LayerDef> IndexingFunctions() { return kIndexingFunctions; }

}  // namespace tensorctl::keras
