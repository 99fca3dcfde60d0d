// Ops that join, pad, repeat, gather or scatter, and lookups in tables.
#include <algorithm>

#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/export/onnx/onnx_target.h"

namespace tensorctl::exporter::to_onnx {
namespace {

Values LowerConcat(LoweringCall& call) {
  const int count = call.input_count() - 1;
  Value result;
  for (int i = 0; i < count && result.order.empty(); ++i) result.order = call.Laid(i).order;
  TensorIds parts;
  for (int i = 0; i < count; ++i) {
    if (call.shape(i).size() != 0 || !call.in(i).value) parts.push_back(call.InOrder(call.Laid(i), result.order));
  }
  result.id = call.Emit("Concat", parts, {{"axis", AxisIn(result, call.IntsAt(count)[0])}});
  return {result};
}

Values LowerPack(LoweringCall& call) {
  const int64_t axis = call.attrs().Int("axis");
  TensorIds parts = call.Inputs();
  for (TensorId& part : parts) part = Unsqueezed(call, part, {axis});
  return {parts.size() == 1 ? parts[0] : call.Emit("Concat", parts, {{"axis", axis}})};
}

// ONNX lists all that goes before, and then all that goes after.
Values LowerPad(LoweringCall& call) {
  const Value x = call.in(1).value ? call.Laid(0) : call.Input(0);
  TensorIds inputs = {x.id};
  if (call.in(1).value) {
    const Ints pairs = call.IntsAt(1);
    const int rank = static_cast<int>(pairs.size() / 2);
    if (std::ranges::count(pairs, 0) == std::ssize(pairs)) return {x};
    Ints pads(pairs.size());
    for (int k = 0; k < 2 * rank; ++k) pads[k % 2 * rank + AxisIn(x, k / 2)] = pairs[k];
    inputs.push_back(Int64s(call, pads));
  } else {
    inputs.push_back(Reshaped(call, call.InOrder(call.InputAs(1, DType::kInt64), {1, 0}), {-1}));
  }
  if (call.input_count() > 2) inputs.push_back(call.Input(2));
  return {{call.Emit("Pad", inputs, call.Is(ops::kMirrorPad) ? AttrMap{{"mode", std::string("reflect")}} : AttrMap()),
           x.order}};
}

Values LowerTile(LoweringCall& call) {
  if (!call.in(1).value) return {call.Emit("Tile", {call.Input(0), call.InputAs(1, DType::kInt64)})};
  const Value x = call.Laid(0);
  if (call.IntsAt(1).empty()) return {x};
  return {{call.Emit("Tile", {x.id, Int64s(call, Permuted(Shape(call.IntsAt(1)), x.order).dims())}), x.order}};
}

Values LowerFill(LoweringCall& call) {
  const TensorId shape =
      call.rank() == 1 ? call.InputAs(0, DType::kInt64) : Reshaped(call, call.InputAs(0, DType::kInt64), {-1});
  const TensorId value = call.rank(1) == 0 ? call.Input(1) : Reshaped(call, call.Input(1), {});
  return {call.Emit("Expand", {value, shape})};
}

Values LowerBroadcast(LoweringCall& call) {
  return {call.Emit("Expand", {call.Input(0), call.InputAs(1, DType::kInt64)})};
}

Values LowerSame(LoweringCall& call) { return {call.Emit(call.op(), call.Inputs())}; }

bool HasNoBatchAxes(const NodeView& view, const Target& /*target*/) { return view.attrs().Int("batch_dims") == 0; }

Values LowerGather(LoweringCall& call) {
  const Value x = call.shape(1).rank() == 1 ? call.Laid(0) : call.Input(0);
  const TensorId indexes = kIndexTypes.contains(call.dtype(1)) ? call.Input(1) : call.InputAs(1, DType::kInt32);
  return {{call.Emit("Gather", {x.id, indexes}, {{"axis", AxisIn(x, call.IntsAt(2)[0])}}), x.order}};
}

void RequireIndexesInRange(const LoweringCall& call) {
  const std::string* policy = call.attrs().FindAs<std::string>("bad_indices_policy");
  if (policy != nullptr && *policy == "IGNORE") FailUnsupported("it ignores indexes that are out of range");
  if (call.rank(1) < 1 || call.shape(1)[-1] <= 0) FailUnsupported("the length of its indexes is not known");
}

Values LowerGatherNd(LoweringCall& call) {
  RequireIndexesInRange(call);
  return {call.Emit("GatherND", {call.Input(0), call.InputAs(1, DType::kInt64)})};
}

Values LowerScatter(LoweringCall& call) {
  RequireIndexesInRange(call);
  if (call.rank(1) < 2 || call.rank(2) != call.rank(1) - 1 + call.rank() - call.shape(1)[-1])
    FailUnsupported("its indexes must have a row for each update");
  AttrMap attrs;
  if (!call.op().empty()) attrs.Set("reduction", std::string(call.op()));
  return {call.Emit("ScatterND", {call.Input(0), call.InputAs(1, DType::kInt64), call.Input(2)}, attrs)};
}

Values LowerWhere(LoweringCall& call) {
  if (call.rank() == 0) FailUnsupported("its input is a scalar");
  return {{call.EmitAs({DType::kInt64}, "NonZero", {call.InputAs(0, DType::kBool)}), {1, 0}}};
}

Values LowerReverseSequence(LoweringCall& call) {
  Ints order = {NormalizeAxis(call.attrs().Int("seq_dim"), call.rank()),
                NormalizeAxis(call.attrs().Int("batch_dim"), call.rank())};
  for (int axis = 0; axis < call.rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  const TensorId reversed =
      call.Emit("ReverseSequence", {call.InOrder(call.Laid(0), order), call.InputAs(1, DType::kInt64)});
  return {{reversed, std::ranges::is_sorted(order) ? Ints() : order}};
}

Values LowerStringJoin(LoweringCall& call) {
  const std::string* separator = call.attrs().FindAs<std::string>("separator");
  TensorId joined = call.Input(0);
  for (int i = 1; i < call.input_count(); ++i) {
    if (separator != nullptr && !separator->empty())
      joined = call.Emit("StringConcat", {joined, call.Constant(Tensor::Scalar(*separator))});
    joined = call.Emit("StringConcat", {joined, call.Input(i)});
  }
  return {joined};
}

// Both use RE2.
Values LowerRegexMatch(LoweringCall& call) {
  return {
      call.EmitAs({DType::kBool}, "RegexFullMatch", {call.Input(0)}, {{"pattern", call.attrs().String("pattern")}})};
}

// A key gives the number of its row, and one that is missing that of the default, which follows the values.
Values LowerFind(LoweringCall& call) {
  const TableEntries& table = TableAt(call, 0);
  if (call.shape(2).rank() != 0) FailUnsupported("its default must be a scalar");
  AttrMap attrs = {{"values_int64s", Attr::ListOf(AxesFrom(0, static_cast<int>(table.keys.size())))},
                   {"default_int64", table.keys.size()}};
  const bool has_texts = table.keys.dtype() == DType::kString;
  if (has_texts) {
    const std::span<const std::string> keys = table.keys.values<std::string>();
    if (!std::ranges::all_of(keys, IsUtf8)) FailUnsupported("a key of its table is not UTF-8");
    attrs.Set("keys_strings", AttrList(keys.begin(), keys.end()));
  } else {
    attrs.Set("keys_int64s", Attr::ListOf(table.keys.Aligned().ToInts()));
  }
  const TensorId rows = call.EmitAs({DType::kInt64}, "ai.onnx.ml.LabelEncoder",
                                    {has_texts ? call.Input(1) : call.InputAs(1, DType::kInt64)}, attrs);
  const TensorId values =
      call.EmitAs({table.values.dtype(), {table.values.size() + 1}}, "Concat",
                  {call.Constant(table.values), Unsqueezed(call, call.Input(2), {0})}, {{"axis", int64_t{0}}});
  return {call.Emit("Gather", {values, rows})};
}

Values LowerTableSize(LoweringCall& call) { return {call.Constant(Tensor::Scalar(TableAt(call, 0).keys.size()))}; }

constexpr LoweringRow kOps[] = {
    {"ConcatV2", LowerConcat},
    {"Pack", LowerPack},
    {"Pad", LowerPad},
    {"PadV2", LowerPad},
    {"MirrorPad", LowerPad, "",
     [](const NodeView& view, const Target&) { return view.attrs().String("mode") == "REFLECT"; }},
    {"Tile", LowerTile},
    {"Fill", LowerFill},
    {"BroadcastTo", LowerBroadcast},
    {"Range", LowerSame, "Range"},
    {"GatherV2", LowerGather, "", HasNoBatchAxes},
    {"GatherNd", LowerGatherNd},
    {"TensorScatterUpdate", LowerScatter},
    {"TensorScatterAdd", LowerScatter, "add"},
    {"Where", LowerWhere},
    {"ReverseSequence", LowerReverseSequence},

    {"StringJoin", LowerStringJoin},
    {"StaticRegexFullMatch", LowerRegexMatch},
    {"HashTableV2", LowerTable},
    {"MutableHashTableV2", LowerTable},
    {"LookupTableFindV2", LowerFind},
    {"LookupTableSizeV2", LowerTableSize},
};

}  // namespace

std::span<const LoweringRow> ArrayRows() { return kOps; }

}  // namespace tensorctl::exporter::to_onnx
