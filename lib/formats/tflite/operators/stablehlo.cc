// The ops of StableHLO that LiteRT runs, which files from JAX and PyTorch have. Those of control flow are in
// control.cc.
#include <algorithm>

#include "lib/codecs/wire.h"
#include "lib/formats/tflite/operator_call.h"

namespace tensorctl::tflite {
namespace {

Exprs LowerHloPad(OperatorCall& call) {
  const auto& options = call.options<schema::StablehloPadOptions>();
  const Expr x = call.Input(0);
  return {Apply("XlaPad", {x, call.Scalar(1), IntsBeside(x, IntsOf(options.low())),
                           IntsBeside(x, IntsOf(options.high())), IntsBeside(x, IntsOf(options.interior()))})};
}

Exprs LowerHloGather(OperatorCall& call) {
  const auto& options = call.options<schema::StablehloGatherOptions>();
  WireWriter axes;  // XLA's GatherDimensionNumbers has the same four fields.
  int field = 1;
  for (const auto* list : {options.offset_axes(), options.collapsed_axes(), options.indexed_axes()}) {
    for (const int64_t axis : IntsOf(list)) axes.Put(field, axis);
    ++field;
  }
  const Expr indexes = call.Input(1);
  return {Apply("XlaGather",
                {call.Input(0), indexes, CastTo(IntsBeside(indexes, IntsOf(options.slice_sizes())), indexes.dtype())},
                {{"dimension_numbers", axes.Put(field, options.vector_axis()).Take()}, {"indices_are_sorted", false}})};
}

// What a subgraph of one operator does with its two arguments, as ordinary ops.
struct Combiner {
  std::string_view name, stablehlo_name;
  std::string_view binary, reduction, scatter;
};

constexpr Combiner kCombiners[] = {
    {"ADD", "STABLEHLO_ADD", "AddV2", "Sum", "TensorScatterAdd"},
    {"MUL", "STABLEHLO_MULTIPLY", "Mul", "Prod", ""},
    {"MAXIMUM", "STABLEHLO_MAXIMUM", "Maximum", "Max", "TensorScatterMax"},
    {"MINIMUM", "STABLEHLO_MINIMUM", "Minimum", "Min", "TensorScatterMin"},
    {"LOGICAL_AND", "STABLEHLO_AND", "LogicalAnd", "All", ""},
    {"LOGICAL_OR", "STABLEHLO_OR", "LogicalOr", "Any", ""},
};

const Combiner& CombinerOf(const FlatModel& file, const schema::Subgraph& body) {
  if (CountOf(body.operators()) == 1) {
    const schema::Operator& op = *body.operators()->Get(0);
    const std::string name = file.NameOf(op);
    for (const Combiner& combiner : kCombiners) {
      if ((name == combiner.name || name == combiner.stablehlo_name) &&
          std::ranges::is_permutation(IntsOf(op.inputs()), IntsOf(body.inputs())))
        return combiner;
    }
  }
  FailUnsupported("its body is not one sum, product, minimum, maximum or logical op of its arguments");
}

// A window is reduced along one axis after the other.
Exprs LowerReduceWindow(OperatorCall& call) {
  const auto& options = call.options<schema::StablehloReduceWindowOptions>();
  const FlatModel& file = call.lowering().file;
  const Combiner& combiner = CombinerOf(file, file.subgraph(options.body_subgraph()));
  Expr x = call.Input(0);
  const int rank = x.rank();
  const auto by_axis = [&](const flatbuffers::Vector<int64_t>* stored) {
    const Ints values = CountOf(stored) > 0 ? IntsOf(stored) : Ints(rank, 1);
    Require(std::ssize(values) == rank && std::ranges::all_of(values, [](int64_t n) { return n > 0 && n < 1 << 24; }),
            "its window does not fit an input of shape {}", x.shape());
    return values;
  };
  const Ints sizes = by_axis(options.sizes());
  const Ints strides = by_axis(options.strides());
  const Ints dilations = by_axis(options.window_dilations());
  Ints edges[2];
  const Ints padding = CountOf(options.padding()) > 0 ? IntsOf(options.padding()) : Ints(size_t{2} * rank);
  for (size_t i = 0; i < padding.size(); ++i) edges[i % 2].push_back(padding[i]);
  const Expr initial = call.Scalar(1);
  x = Apply("XlaPad", {x, initial, IntsBeside(x, edges[0]), IntsBeside(x, edges[1]),
                       IntsBeside(x, by_axis(options.base_dilations())) - 1});
  for (int axis = 0; axis < rank; ++axis) {
    if (sizes[axis] == 1 && strides[axis] == 1) continue;
    const Extent room = ExtentOf(x, axis) - (sizes[axis] - 1) * dilations[axis];
    const Expr starts = CountTo(x, Larger(room + (strides[axis] - 1), 0) / strides[axis]) * IntBeside(x, strides[axis]);
    const Expr taps = ExpandDims(starts, 1) + CountTo(x, sizes[axis]) * IntBeside(x, dilations[axis]);
    x = Reduce(combiner.reduction, Gather(x, taps, axis), {axis + 1}, false);
  }
  return {Apply(combiner.binary, {initial, x})};
}

std::string_view ScatterOpOf(const FlatModel& file, const schema::Subgraph& body) {
  const Ints arguments = IntsOf(body.inputs());
  if (arguments.size() == 2 && IntsOf(body.outputs()) == Ints{arguments[1]}) return "TensorScatterUpdate";
  const Combiner& combiner = CombinerOf(file, body);
  if (combiner.scatter.empty()) FailUnsupported("a scatter that combines by {} is not supported", combiner.name);
  return combiner.scatter;
}

// Each update gets its place in the flattened operand. Those that fall outside go to a spare element at its end.
Exprs LowerHloScatter(OperatorCall& call) {
  const auto& options = call.options<schema::StablehloScatterOptions>();
  const FlatModel& file = call.lowering().file;
  const Expr x = call.Input(0);
  const Expr updates = call.Input(2);
  const Ints window_axes = IntsOf(options.window_axes());
  const Ints inserted_axes = IntsOf(options.inserted_axes());
  const Ints indexed_axes = IntsOf(options.indexed_axes());
  Require(std::ssize(window_axes) + std::ssize(inserted_axes) == x.rank(), "its axes do not fit an input of shape {}",
          x.shape());
  Expr starts = CastTo(call.Input(1), DType::kInt64);
  if (options.vector_axis() == starts.rank()) starts = ExpandDims(starts, -1);
  starts = MoveAxis(starts, options.vector_axis(), -1);
  Extents spread = ExtentsOf(updates);  // The shape of one component of the starts, to broadcast over the windows.
  for (const int64_t axis : window_axes) spread[NormalizeAxis(axis, updates.rank())] = 1;

  const Expr zeros = Apply("ZerosLike", {CastTo(updates, DType::kInt64)});
  Expr place = zeros;
  Expr is_inside = Apply("Equal", {zeros, zeros});
  for (int axis = 0, windows = 0; axis < x.rank(); ++axis) {
    Expr index = zeros;
    if (const auto found = std::ranges::find(indexed_axes, axis); found != indexed_axes.end())
      index = index + Reshape(SliceAxis(starts, -1, found - indexed_axes.begin(), 1), spread);
    if (std::ranges::count(inserted_axes, axis) == 0) {
      Require(windows < std::ssize(window_axes), "its axes do not fit an input of shape {}", x.shape());
      const int along = NormalizeAxis(window_axes[windows++], updates.rank());
      Extents shape(updates.rank(), 1);
      shape[along] = -1;
      index = index + Reshape(CastTo(CountTo(x, ExtentOf(updates, along)), DType::kInt64), shape);
    }
    const Expr length = CastTo(ExtentOf(x, axis).Beside(x), DType::kInt64);
    const Expr fits = Apply("LogicalAnd", {ApplyWith("GreaterEqual", index, 0), Apply("Less", {index, length})});
    is_inside = Apply("LogicalAnd", {is_inside, fits});
    place = place * length + index;
  }
  const Expr flat = Reshape(x, {-1});
  const Extent size = ExtentOf(flat, 0);
  place = Select(is_inside, place, CastTo(size.Beside(x), DType::kInt64));
  const Expr scattered = Apply(ScatterOpOf(file, file.subgraph(options.body_subgraph())),
                               {PadAxes(flat, 0, {0, 1}), Reshape(place, {-1, 1}), Reshape(updates, {-1})});
  return {Reshape(SliceAxis(scattered, 0, 0, size), ExtentsOf(x))};
}

Exprs LowerAnd(OperatorCall& call) {
  return {Apply(call.Input(0).dtype() == DType::kBool ? "LogicalAnd" : "BitwiseAnd", call.Inputs())};
}

constexpr OperatorDef kOps[] = {
    {"STABLEHLO_ADD", LowerReal, "AddV2"},
    {"STABLEHLO_MULTIPLY", LowerReal, "Mul"},
    {"STABLEHLO_MAXIMUM", LowerReal, "Maximum"},
    {"STABLEHLO_MINIMUM", LowerReal, "Minimum"},
    {"STABLEHLO_AND", LowerAnd},
    {"STABLEHLO_SHIFT_LEFT", LowerStored, "LeftShift"},
    {"STABLEHLO_PAD", LowerHloPad},
    {"STABLEHLO_GATHER", LowerHloGather},
    {"STABLEHLO_SCATTER", LowerHloScatter},
    {"STABLEHLO_REDUCE_WINDOW", LowerReduceWindow},
};

}  // namespace

std::span<const OperatorDef> StableHloOperators() { return kOps; }

}  // namespace tensorctl::tflite
