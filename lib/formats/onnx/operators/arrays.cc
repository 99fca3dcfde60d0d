// Operators that move elements.
#include <algorithm>

#include "lib/formats/onnx/node_call.h"
#include "lib/ops/handles.h"

namespace tensorctl::onnx {
namespace {

// An int64 scalar, which is a constant if it is known.
Expr ItemOf(const Expr& vector, int64_t index) {
  const std::optional<PartialInts> known = vector.info.KnownElements();
  Require(!known || index < std::ssize(*known), "one of its lists is too short");
  if (known && (*known)[index]) return ConstantBeside(vector, Tensor::Scalar(*(*known)[index]));
  return CastTo(Gather(vector, IntBeside(vector, index), 0), DType::kInt64);
}

int64_t CountOf(const Expr& vector) {
  if (vector.shape().size() < 0) FailUnsupported("the length of one of its lists is not known");
  Require(vector.shape().size() <= 2 * kMaxRank, "one of its lists is too long");
  return vector.shape().size();
}

Exprs LowerConstant(NodeCall& call) {
  if (call.HasAttribute("value_int")) return {call.Constant(Tensor::Scalar(call.Int("value_int")))};
  if (call.HasAttribute("value_ints")) return {call.Constant(Tensor::Vector(call.IntList("value_ints")))};
  if (call.HasAttribute("value_float")) return {call.Constant(Tensor::Scalar(call.Float("value_float", 0)))};
  if (!call.HasAttribute("value")) call.RefuseUnreadAttributes();
  return {call.Constant(call.TensorAttribute("value"))};
}

Exprs LowerConstantOfShape(NodeCall& call) {
  const Expr value = call.Constant(call.HasAttribute("value") ? call.TensorAttribute("value") : Tensor::Scalar(0.0F));
  return ApplyAll("Fill", {call[0], Reshape(value, {})});
}

Exprs LowerDropout(NodeCall& call) {
  call.Ignore({"ratio", "seed"});
  if (call.Has(2)) FailUnsupported("a training mode is not supported");
  return {call[0]};
}

Exprs LowerShape(NodeCall& call) {
  const Expr shape = Apply(call.op(), {call[0]}, {{"out_type", DType::kInt64}});
  if (!call.HasAttribute("start") && !call.HasAttribute("end")) return {shape};
  const auto bound = [&](int64_t value) { return call.Constant(Tensor::Vector(Ints{value})); };
  return ApplyAll("StridedSlice", {shape, bound(call.Int("start", 0)), bound(call.Int("end", kMaxRank)), bound(1)});
}

// Unless it allows zeros, a 0 stands for the input's own length.
Exprs LowerReshape(NodeCall& call) {
  const Expr x = call[0];
  const Expr shape = call[1];
  const std::optional<PartialInts> known = shape.info.KnownElements();
  const auto is_plain = [](const std::optional<int64_t>& dim) { return dim && *dim != 0; };
  if (call.Int("allowzero", 0) != 0 || (known && std::ranges::all_of(*known, is_plain)))
    return ApplyAll("Reshape", {x, shape});
  Exprs dims;
  for (int64_t axis = 0; axis < CountOf(shape); ++axis) {
    const Expr dim = ItemOf(shape, axis);
    const bool may_copy = axis < x.rank() && !(known && is_plain((*known)[axis]));
    dims.push_back(
        may_copy ? Select(ApplyWith("Equal", dim, 0), CastTo(ExtentOf(x, axis).Beside(x), DType::kInt64), dim) : dim);
  }
  return ApplyAll("Reshape", {x, Apply("Pack", dims)});
}

Exprs LowerFlatten(NodeCall& call) {
  const Extents shape = ExtentsOf(call[0]);
  const int64_t given = call.Int("axis", 1);
  const int64_t axis = given == std::ssize(shape) ? given : NormalizeAxis(given, call[0].rank());
  Extents sizes(2, 1);
  for (int64_t k = 0; k < std::ssize(shape); ++k) sizes[k < axis ? 0 : 1] = sizes[k < axis ? 0 : 1] * shape[k];
  return {Reshape(call[0], sizes)};
}

Exprs LowerSqueeze(NodeCall& call) {
  return ApplyAll("Squeeze", {call[0]}, {{"squeeze_dims", Attr::ListOf(call.IntsFrom(1, "axes"))}});
}

Exprs LowerUnsqueeze(NodeCall& call) {
  Ints axes = call.IntsFrom(1, "axes");
  Expr x = call[0];
  for (int64_t& axis : axes)
    axis = axes.size() > 1 && axis < 0 ? NormalizeAxis(axis, x.rank() + static_cast<int>(axes.size())) : axis;
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = ExpandDims(x, axis);
  return {x};
}

Exprs LowerTranspose(NodeCall& call) {
  Ints permutation = call.IntList("perm");
  for (int axis = call.HasAttribute("perm") ? 0 : call[0].rank(); axis-- > 0;) permutation.push_back(axis);
  return {Transpose(call[0], permutation)};
}

Exprs LowerSplit(NodeCall& call) {
  const int64_t axis = call.Int("axis", 0);
  const int64_t count = call.output_count();
  call.Ignore({"num_outputs"});
  Require(count > 0, "it has no output");
  Ints sizes = call.IntList("split");
  // Then the last part is the shorter.
  if (const int64_t length = call[0].shape()[axis];
      !call.Has(1) && sizes.empty() && length > 0 && length % count != 0) {
    sizes.assign(count, CeilDiv(length, count));
    sizes.back() = -1;
  }
  if (!call.Has(1) && sizes.empty()) return Split(call[0], count, axis);
  return ApplyAll("SplitV", {call[0], call.Has(1) ? call[1] : IntsBeside(call[0], sizes), IntBeside(call[0], axis)},
                  {{"num_split", count}});
}

Exprs LowerSlice(NodeCall& call) {
  const Expr x = call[0];
  const Ints axes = call.Has(3) ? call.IntsAt(3) : AxesFrom(0, static_cast<int>(CountOf(call[1])));
  Exprs bounds[3];
  int64_t is_whole = -1;
  for (int64_t k = 0; k < std::ssize(axes); ++k) {
    const int64_t axis = axes[k] < 0 ? NormalizeAxis(axes[k], x.rank()) : axes[k];
    Require(axis < 32, "it slices axis {}", axis);
    is_whole &= ~(int64_t{1} << axis);
    for (int which = 0; which < 3; ++which) {
      while (std::ssize(bounds[which]) <= axis) bounds[which].push_back(call.Constant(Tensor::Scalar(int64_t{1})));
      if (which < 2 || call.Has(4)) bounds[which][axis] = ItemOf(call[which < 2 ? which + 1 : 4], k);
    }
  }
  if (axes.empty()) return {x};
  is_whole &= (int64_t{1} << bounds[0].size()) - 1;
  return ApplyAll("StridedSlice", {x, Apply("Pack", bounds[0]), Apply("Pack", bounds[1]), Apply("Pack", bounds[2])},
                  {{"begin_mask", is_whole}, {"end_mask", is_whole}});
}

// A negative index counts from the end.
Exprs LowerGather(NodeCall& call) {
  const int64_t axis = call.Int("axis", 0);
  const Expr x = call[0];
  Expr indexes = call[1];
  const Tensor& known = indexes.info.value;
  if (!known || std::ranges::any_of(known.Aligned().ToInts(), [](int64_t index) { return index < 0; }))
    indexes =
        Select(ApplyWith("Less", indexes, 0), indexes + CastTo(ExtentOf(x, axis).Beside(x), indexes.dtype()), indexes);
  return {Gather(x, indexes, axis)};
}

Exprs LowerGatherNd(NodeCall& call) {
  if (call.Int("batch_dims", 0) != 0) FailUnsupported("batch_dims is not supported");
  return LowerAlike(call);
}

Exprs LowerScatterNd(NodeCall& call) {
  const std::string reduction = call.String("reduction", "none");
  if (reduction != "none" && reduction != "add") FailUnsupported("the reduction {} is not supported", reduction);
  return ApplyAll(reduction == "add" ? "TensorScatterAdd" : "TensorScatterUpdate", call.Inputs());
}

Exprs LowerExpand(NodeCall& call) {
  if (call[0].shape().rank() == 0) return ApplyAll("Fill", {call[1], call[0]});
  const Expr shape = Apply("BroadcastArgs", {Apply("Shape", {call[0]}, {{"out_type", DType::kInt64}}), call[1]});
  return {
      WithRank(Apply("BroadcastTo", {call[0], shape}), std::max(call[0].rank(), static_cast<int>(CountOf(call[1]))))};
}

Exprs LowerPad(NodeCall& call) {
  const std::string mode = call.String("mode", "constant");
  if ((mode != "constant" && mode != "reflect") || call.Has(3))
    FailUnsupported("only constant and reflected padding of all axes is supported");
  const Expr pairs = Transpose(Reshape(call[1], {2, -1}), {1, 0});
  if (mode == "reflect") return ApplyAll("MirrorPad", {call[0], pairs}, {{"mode", std::string("REFLECT")}});
  return call.Has(2) ? ApplyAll("PadV2", {call[0], pairs, Reshape(call[2], {})}) : ApplyAll("Pad", {call[0], pairs});
}

Exprs LowerReverseSequence(NodeCall& call) {
  return ApplyAll("ReverseSequence", call.Inputs(),
                  {{"seq_dim", call.Int("time_axis", 0)}, {"batch_dim", call.Int("batch_axis", 1)}});
}

// Of a LabelEncoder: the list whose attribute starts so.
Tensor ListOf(NodeCall& call, const std::string& prefix) {
  const std::string strings = prefix + "_strings";
  const std::string floats = prefix + "_floats";
  if (call.HasAttribute(strings)) return Tensor::Vector(call.Attribute(strings).Strings(strings));
  if (call.HasAttribute(floats)) return Tensor::Vector(call.Attribute(floats).Floats(floats));
  if (!call.HasAttribute(prefix + "_int64s")) FailUnsupported("its {} are not a list", prefix);
  return Tensor::Vector(call.IntList(prefix + "_int64s"));
}

Exprs LowerLabelEncoder(NodeCall& call) {
  ListOf(call, "keys");
  const Tensor defaults[] = {Tensor::Scalar(call.String("default_string", "_Unused")),
                             Tensor::Scalar(call.Float("default_float", -0.0F)),
                             Tensor::Scalar(call.Int("default_int64", -1))};
  const Tensor& fallback = *std::ranges::find(defaults, ListOf(call, "values").dtype(), &Tensor::dtype);
  Expr found =
      Apply(call.op(), {call.walk().reading().tables.at(call.node().message.data()), call[0], call.Constant(fallback)});
  found.info.shape = call[0].shape();
  return {found};
}

constexpr OnnxOperator kOps[] = {
    {"Constant", LowerConstant},
    {"ConstantOfShape", LowerConstantOfShape},
    {"Identity", [](NodeCall& call) -> Exprs { return {call[0]}; }},
    {"Dropout", LowerDropout},
    {"Shape", LowerShape, "Shape"},
    {"Size", LowerShape, "Size"},
    {"Reshape", LowerReshape},
    {"Flatten", LowerFlatten},
    {"Squeeze", LowerSqueeze},
    {"Unsqueeze", LowerUnsqueeze},
    {"Transpose", LowerTranspose},
    {"Concat", [](NodeCall& call) -> Exprs { return {Concat(call.Inputs(), call.Int("axis"))}; }},
    {"Split", LowerSplit},
    {"Slice", LowerSlice},
    {"Gather", LowerGather},
    {"GatherND", LowerGatherNd, "GatherNd"},
    {"ScatterND", LowerScatterNd},
    {"Expand", LowerExpand},
    {"Tile", LowerAlike, "Tile"},
    {"Range", LowerAlike, "Range"},
    {"Pad", LowerPad},
    {"NonZero",
     [](NodeCall& call) -> Exprs {
       return {Transpose(Apply("Where", {call[0]}), {1, 0})};
     }},
    {"ReverseSequence", LowerReverseSequence},
    {"ai.onnx.ml.LabelEncoder", LowerLabelEncoder, "LookupTableFindV2"},
};

}  // namespace

Expr AddTable(NodeCall& call) {
  GraphBuilder& builder = call.builder();
  const Expr keys = call.Constant(ListOf(call, "keys"));
  const Expr values = call.Constant(ListOf(call, "values"));
  const Expr table(builder, builder.Add("table", ops::kHashTableV2, {},
                                        {{"key_dtype", keys.dtype()}, {"value_dtype", values.dtype()}}));
  call.walk().reading().model.init_ops.push_back(ApplyForEffect("LookupTableImportV2", {table, keys, values}));
  return table;
}

std::span<const OnnxOperator> ArrayOperators() { return kOps; }

}  // namespace tensorctl::onnx
