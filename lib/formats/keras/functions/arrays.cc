// Functions that make, join, split and rearrange tensors.
#include <algorithm>
#include <numeric>

#include "lib/formats/keras/functions/operands.h"

namespace tensorctl::keras {
namespace {

// An op whose further inputs are the row's further parameters, as integers.
KerasTensors LowerWithIndices(LayerCall& call) {
  Exprs inputs = {FirstOperand(call)};
  for (const char* key : {"first", "second"}) {
    if (call.row().parameters.find(key) != std::string_view::npos) inputs.push_back(IndexOperand(call, key));
  }
  return Apply(call.row().op, inputs);
}

KerasTensors LowerShape(LayerCall& call) {
  return Apply(call.row().op, {FirstOperand(call)}, {{"out_type", call.DTypeOption("out_type", DType::kInt32)}});
}

KerasTensors LowerExpandDims(LayerCall& call) {
  Expr x = FirstOperand(call);
  Ints axes = call.IntList("axis");
  if (axes.size() == 1) return ExpandDims(x, axes[0]);
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, x.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = ExpandDims(x, axis);
  return x;
}

KerasTensors LowerSqueeze(LayerCall& call) {
  return Apply("Squeeze", {FirstOperand(call)},
               {{"squeeze_dims", Attr::ListOf(call.Has("axis") ? call.IntList("axis") : Ints())}});
}

KerasTensors LowerTranspose(LayerCall& call) {
  const Expr x = FirstOperand(call);
  Ints order = AxesOrAll(call, x, "perm");
  if (!call.Has("perm")) std::ranges::reverse(order);
  for (int64_t& axis : order) axis = NormalizeAxis(axis, static_cast<int>(order.size()));
  return Transpose(x, order);
}

KerasTensors LowerSwapAxes(LayerCall& call) {
  const Expr x = FirstOperand(call);
  Ints order = AxesFrom(0, x.rank());
  std::swap(order[NormalizeAxis(call.Int("axis1", -2), x.rank())],
            order[NormalizeAxis(call.Int("axis2", -1), x.rank())]);
  return Transpose(x, order);
}

// The variant is the axis, or -1 if the call has one.
KerasTensors LowerConcat(LayerCall& call) {
  const Exprs parts = call.Has("other") ? TwoOperands(call) : ListedOperands(call);
  if (call.row().variant == 0 && parts[0].rank() < 2) return Apply("Pack", parts);
  return Concat(parts, call.row().variant < 0 ? call.Int("axis") : std::min(call.row().variant, parts[0].rank() - 1));
}

KerasTensors LowerUnstack(LayerCall& call) {
  const Expr x = FirstOperand(call);
  const int64_t axis = call.Int("axis", 0);
  return ApplyAll("Unpack", {x}, {{"axis", axis}, {"num", call.Int("num", x.shape()[axis])}});
}

// A list is of the parts' sizes in TensorFlow, and of the places between them in keras.ops.
KerasTensors LowerSplit(LayerCall& call) {
  const Expr x = FirstOperand(call);
  const int64_t axis = call.Int("axis", 0);
  if (call.Required("parts").is_number()) return Split(x, call.Size("parts"), axis);
  Ints sizes = call.IntList("parts");
  if (IsKerasOp(call)) {
    if (!std::ranges::is_sorted(sizes) || (!sizes.empty() && sizes[0] < 0)) call.RefuseOption("parts");
    std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
    sizes.push_back(-1);
  }
  return ApplyAll("SplitV", {x, IntsBeside(x, sizes), IntBeside(x, axis)}, {{"num_split", std::ssize(sizes)}});
}

KerasTensors LowerTile(LayerCall& call) {
  Expr x = FirstOperand(call);
  if (!IsKerasOp(call)) return Apply("Tile", {x, IndexOperand(call, "multiples")});
  Ints multiples = call.IntList("multiples");
  while (x.rank() < std::ssize(multiples)) x = ExpandDims(x, 0);
  multiples.insert(multiples.begin(), x.rank() - multiples.size(), 1);
  return Apply("Tile", {x, IntsBeside(x, multiples)});
}

KerasTensors LowerRepeat(LayerCall& call) {
  const Expr x = FirstOperand(call);
  return RepeatElements(call.Has("axis") ? x : Reshape(x, {-1}), call.Size("repeats"), call.Int("axis", 0));
}

KerasTensors LowerPad(LayerCall& call) {
  const Expr x = FirstOperand(call);
  const Expr amounts = Apply("BroadcastTo", {IndexOperand(call, "paddings"), IntsBeside(x, {x.rank(), 2})});
  const int mode = call.Choice("mode", {"constant", "reflect", "symmetric"});
  const Json& value = call.Option("constant_values");
  if (mode != 0) return Apply("MirrorPad", {x, amounts}, {{"mode", std::string(mode == 1 ? "REFLECT" : "SYMMETRIC")}});
  return value.is_null() || value == 0 ? Apply("Pad", {x, amounts})
                                       : Apply("PadV2", {x, amounts, call.Operand(value, x.dtype())});
}

// The variant is the value, unless the call has one.
KerasTensors LowerFill(LayerCall& call) {
  const bool is_like = call.row().op == "Shape";
  const Expr given = FirstOperand(call);
  const Expr shape = is_like ? Apply("Shape", {given}) : Reshape(given, {-1});
  const DType dtype = call.DTypeOption("dtype", is_like            ? given.dtype()
                                                : call.Has("fill") ? DType::kUnknown
                                                                   : DType::kFloat32);
  return Apply("Fill", {shape, call.Operand(call.Has("fill") ? call.Option("fill") : Json(call.row().variant), dtype)});
}

KerasTensors LowerRange(LayerCall& call) {
  const Json zero = 0;
  const Json one = 1;
  const Json& first = call.Required("inputs");
  const bool has_start = call.Has("limit");
  Exprs bounds = PromotedOperands(call, {has_start ? &first : &zero, has_start ? &call.Option("limit") : &first,
                                         call.Has("delta") ? &call.Option("delta") : &one});
  for (Expr& bound : bounds) bound = CastTo(bound, call.DTypeOption("dtype", bound.dtype()));
  return Apply("Range", bounds);
}

KerasTensors LowerOneHot(LayerCall& call) {
  const Expr x = FirstOperand(call);
  DType dtype =
      call.DTypeOption("dtype", call.Has("on_value") || call.Has("off_value") ? DType::kUnknown : DType::kFloat32);
  if (dtype == DType::kUnknown)
    dtype = call.Operand(call.Option(call.Has("on_value") ? "on_value" : "off_value")).dtype();
  const auto value = [&](const char* key, int otherwise) {
    return call.Operand(call.Has(key) ? call.Option(key) : Json(otherwise), dtype);
  };
  return Apply("OneHot",
               {kIndexTypes.contains(x.dtype()) ? x : CastTo(x, DType::kInt64), IndexOperand(call, "depth"),
                value("on_value", 1), value("off_value", 0)},
               {{"axis", call.Int("axis", -1)}});
}

KerasTensors LowerSequenceMask(LayerCall& call) {
  const Expr lengths = FirstOperand(call);
  const Expr longest =
      call.Has("maxlen") ? IndexOperand(call, "maxlen") : Reduce("Max", lengths, AxesFrom(0, lengths.rank()), false);
  const Expr mask = Apply("Less", {CountTo(lengths, longest), ExpandDims(CastTo(lengths, DType::kInt32), -1)});
  return CastTo(mask, call.DTypeOption("dtype", DType::kBool));
}

KerasTensors LowerTriangle(LayerCall& call) {
  const Expr x = FirstOperand(call);
  const Expr diagonals = CountTo(x, ExtentOf(x, -1)) - ExpandDims(CountTo(x, ExtentOf(x, -2)), 1);
  return Select(ApplyWith(call.row().op, diagonals, call.Number("k", 0)), x, 0);
}

constexpr LayerDef kArrayFunctions[] = {
    FunctionRow("tf.shape", LowerShape, "Shape"),
    FunctionRow("tf.size ops.Size", LowerShape, "Size"),
    FunctionRow("tf.reshape ops.Reshape", LowerWithIndices, "Reshape", "inputs|tensor|x first|shape|newshape"),
    FunctionRow("tf.broadcast_to ops.BroadcastTo", LowerWithIndices, "BroadcastTo", "inputs|input|x first|shape"),
    FunctionRow("tf.slice ops.Slice", LowerWithIndices, "Slice",
                "inputs|input_ first|begin|start_indices second|size|shape"),
    FunctionRow("ops.Vstack", LowerConcat, "", "inputs|xs", 0),
    FunctionRow("tf.roll ops.Roll", LowerWithIndices, "Roll", "inputs|input|x first|shift second|axis"),
    FunctionRow("tf.band_part", LowerWithIndices, "MatrixBandPart", "inputs|input first|num_lower second|num_upper"),
    FunctionRow("tf.ensure_shape",
                [](LayerCall& call) -> KerasTensors {
                  return Apply("EnsureShape", {FirstOperand(call)}, {{"shape", ShapeFromJson(call.Option("shape"))}});
                }),
    FunctionRow("ops.Ravel", [](LayerCall& call) -> KerasTensors { return Reshape(FirstOperand(call), {-1}); }),
    FunctionRow("tf.expand_dims ops.ExpandDims", LowerExpandDims, "", "inputs|input|x axis|dim"),
    FunctionRow("tf.squeeze ops.Squeeze", LowerSqueeze, "", "inputs|input|x axis|squeeze_dims"),
    FunctionRow("tf.transpose ops.Transpose", LowerTranspose, "", "inputs|a|x perm|axes"),
    FunctionRow("tf.matrix_transpose ops.Swapaxes", LowerSwapAxes),
    FunctionRow("ops.Moveaxis",
                [](LayerCall& call) -> KerasTensors {
                  return MoveAxis(FirstOperand(call), call.Int("source"), call.Int("destination"));
                }),
    FunctionRow("tf.reverse ops.Flip",
                [](LayerCall& call) -> KerasTensors {
                  return Reverse(FirstOperand(call), AxesOrAll(call, FirstOperand(call)));
                }),
    FunctionRow("tf.concat ops.Concatenate", LowerConcat, "", "inputs|values|xs", -1),
    FunctionRow("ops.Append", LowerConcat, "", kTwoOperands, -1),
    FunctionRow("ops.Hstack", LowerConcat, "", "inputs|xs", 1),
    FunctionRow("tf.stack ops.Stack",
                [](LayerCall& call) -> KerasTensors {
                  return Apply("Pack", ListedOperands(call), {{"axis", call.Int("axis", 0)}});
                }),
    FunctionRow("tf.unstack ops.Unstack", LowerUnstack),
    FunctionRow("tf.split ops.Split", LowerSplit, "", "inputs|value|x parts|num_or_size_splits|indices_or_sections"),
    FunctionRow("tf.tile ops.Tile", LowerTile, "", "inputs|input|x multiples|repeats"),
    FunctionRow("tf.repeat ops.Repeat", LowerRepeat),
    FunctionRow("tf.pad ops.Pad", LowerPad, "", "inputs|tensor|x paddings|pad_width"),
    FunctionRow("tf.zeros_like ops.ZerosLike", LowerFill, "Shape"),
    FunctionRow("tf.ones_like ops.OnesLike", LowerFill, "Shape", kOneOperand, 1),
    FunctionRow("ops.FullLike", LowerFill, "Shape", "inputs|x fill|fill_value"),
    FunctionRow("tf.zeros", LowerFill, "", "inputs|shape"),
    FunctionRow("tf.ones", LowerFill, "", "inputs|shape", 1),
    FunctionRow("tf.fill", LowerFill, "", "inputs|dims fill|value"),
    FunctionRow("tf.range ops.Arange", LowerRange, "", "inputs|start limit|stop delta|step"),
    FunctionRow("tf.one_hot ops.OneHot", LowerOneHot, "", "inputs|indices|x depth|num_classes"),
    FunctionRow("tf.sequence_mask", LowerSequenceMask, "", "inputs|lengths"),
    FunctionRow("ops.Tril", LowerTriangle, "LessEqual"),
    FunctionRow("ops.Triu", LowerTriangle, "GreaterEqual"),
};

}  // namespace

std::span<const LayerDef> ArrayFunctions() { return kArrayFunctions; }

}  // namespace tensorctl::keras
