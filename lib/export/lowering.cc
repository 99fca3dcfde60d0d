#include "lib/export/lowering.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "lib/base/cast.h"
#include "lib/base/stored_tensor.h"
#include "lib/ops/quantized/fake_quant.h"

namespace tensorctl::exporter {
namespace {

bool IsEmpty(const TensorInfo& info) { return info.shape.size() == 0; }

// Shape inference has folded most such nodes, and the runtimes differ on the rest.
void RefuseEmptyOperands(const NodeView& view) {
  if (view.Is(OpRole::kLoop, OpRole::kBranch, ops::kConcatV2, ops::kShape, ops::kEnsureShape)) return;
  for (int i = 0; i < view.input_count(); ++i) {
    const bool is_list = view.in(i).value && kIndexTypes.contains(view.dtype(i)) && view.shape(i).rank() == 1 &&
                         (i > 0 || view.Is(ops::kFill));
    if (IsEmpty(view.in(i)) && !is_list) FailUnsupported("its input {} has no elements", view.shape(i));
  }
}

// A FakeQuant's range as 256 steps, if it is constant and they have a size that a scale can hold.
std::optional<NudgedRange> ByteRangeOf(const NodeView& view) {
  const bool has_inputs = view.input_count() > 1;
  const std::optional<double> min = has_inputs ? view.NumberAt(1) : view.attrs().Float("min");
  const std::optional<double> max = has_inputs ? view.NumberAt(2) : view.attrs().Float("max");
  if (!min || !max || !(*min < *max)) return std::nullopt;
  const NudgedRange range(static_cast<float>(*min), static_cast<float>(*max), 0, 255);
  if (!std::isnormal(range.step) || !std::isfinite(range.zero)) return std::nullopt;
  return range;
}

Values LowerNode(LoweringCall& call) {
  const Lowering& lowering = call.lowering();
  if (!lowering.target.Takes(call)) {
    if (const auto* obstacle = call.attrs().FindAs<std::string>(kObstacleAttr)) FailUnsupported("{}", *obstacle);
    if (call.Is(OpRole::kVariable)) FailUnsupported("a run changes it, and the file would keep no state");
    FailUnsupported("tensorctl has no {} ops for {}", lowering.target.name(),
                    lowering.target.RowFor(call.node()) != nullptr ? "this form of it" : "it");
  }
  RefuseEmptyOperands(call);
  return lowering.target.RowFor(call.node())->lower(call);
}

// The tensors that a node has added for its results get its name, and what the flow knows of them.
void Describe(Lowering& lowering, const FlowNode& node, const Values& results, TensorId first_new) {
  for (size_t k = 0; k < std::min(results.size(), node.outputs.size()); ++k) {
    if (results[k].id < first_new) continue;
    TargetTensor& tensor = lowering.model.tensors[results[k].id];
    const TensorInfo& info = node.outputs[k];
    if (tensor.value || kHandles.contains(info.dtype)) continue;
    if (tensor.dtype != info.dtype)
      Fail(ErrorKind::kInternal, "{} ({}) was lowered to {}, not {}", node.name, node.op_name, tensor.dtype,
           info.dtype);
    tensor.name = k == 0 ? node.name : fmt::format("{}:{}", node.name, k);
    if (info.shape.has_rank()) tensor.shape = Permuted(info.shape, results[k].order);
  }
}

// Goes on past a node that is refused, so that all such are found.
TensorIds LowerFlow(Lowering& lowering, const Flow& flow, const TensorIds& arguments, bool is_main) {
  const FlowIndex index(flow);
  std::vector<Values> values(flow.nodes.size());
  std::vector<bool> is_refused(flow.nodes.size());
  for (size_t k = 0; k < arguments.size(); ++k) values[flow.inputs[k]] = {arguments[k]};
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (!values[i].empty() || std::ranges::all_of(node.outputs, [](const auto& out) { return !!out.value; })) continue;
    if (is_main) lowering.outermost = node.name;
    LoweringCall call(lowering, {index, i}, values);
    const auto first_new = static_cast<TensorId>(lowering.model.tensors.size());
    const int graph = lowering.graph;
    try {
      values[i] = LowerNode(call);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;
      lowering.graph = graph;
      // What is wrong with a variable or a list has been said where it is made.
      const auto is_refused_handle = [&](Port port) {
        return is_refused[port.node] && kHandles.contains(flow.info(port).dtype);
      };
      is_refused[i] = true;
      if (std::ranges::none_of(node.inputs, is_refused_handle))
        lowering.refusals.push_back({node.name, node.stated_op(), error.what(), lowering.outermost});
      values[i].clear();
      for (const TensorInfo& output : node.outputs) values[i].emplace_back(lowering.model.Add({"", output.dtype}));
    }
    Describe(lowering, node, values[i], first_new);
  }
  TensorIds results;
  for (const Port port : flow.outputs) {
    LoweringCall call(lowering, {index, port.node}, values);
    results.push_back(call.InOrder(call.ValueOf(port)));
    TargetTensor& tensor = lowering.model.tensors[results.back()];
    if (!tensor.shape.has_rank() && !kHandles.contains(flow.info(port).dtype)) tensor.shape = flow.info(port).shape;
  }
  return results;
}

// Large ones are the same only if they lie in one place. Each graph has its own small ones, where shape inference sees
// them.
size_t HashOf(const Tensor& value, int graph) {
  constexpr size_t kLargestCompared = 256;
  const bool is_small = kPlainTypes.contains(value.dtype()) && value.byte_size() <= kLargestCompared;
  return is_small ? std::hash<std::string_view>()(ElementBytes(value)) + graph
                  : std::hash<const void*>()(value.bytes());
}

Ints PermutationTo(const Value& value, const Ints& order) {
  const auto rank = static_cast<int>(std::max(value.order.size(), order.size()));
  const Ints have = value.order.empty() ? AxesFrom(0, rank) : value.order;
  Ints permutation = order.empty() ? AxesFrom(0, rank) : order;
  for (int64_t& axis : permutation) axis = std::ranges::find(have, axis) - have.begin();
  return permutation;
}

std::string TransposeKey(const Value& value, const Ints& permutation) {
  return fmt::format("{} {}", value.id, ListText(permutation));
}

}  // namespace

void LowerModel(Lowering& lowering, const Flow& flow) {
  TargetModel& model = lowering.model;
  TargetGraph& main = model.graphs.emplace_back(TargetGraph{"main"});
  for (const int input : flow.inputs)
    main.inputs.push_back(model.Add({"", flow.info({input}).dtype, flow.info({input}).shape}));
  const TensorIds results = LowerFlow(lowering, flow, main.inputs, true);
  const auto attempt = [&](const std::string& name, const char* role, int node, FunctionRef<void()> action) {
    try {
      action();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;
      lowering.refusals.push_back({name, role, error.what(), node >= 0 ? flow.nodes[node].name : ""});
    }
  };
  const bool is_whole = lowering.refusals.empty();
  for (size_t i = 0; i < main.inputs.size() && is_whole; ++i)
    attempt(model.input_names[i], "input", -1, [&] { lowering.target.CheckEnd(model.tensors[main.inputs[i]], false); });
  for (size_t i = 0; i < results.size(); ++i) {
    const TargetTensor& result = model.tensors[results[i]];
    const int node = flow.outputs[i].node;
    // A refused node may be all that is wrong with its result, or have hidden its rank.
    if (!is_whole && (!result.shape.has_rank() ||
                      std::ranges::count(lowering.refusals, flow.nodes[node].name, &Refusal::outermost) > 0))
      continue;
    attempt(model.output_names[i], "output", result.shape.has_rank() ? node : -1,
            [&] { lowering.target.CheckEnd(result, true); });
  }
  if (!lowering.refusals.empty()) return;
  const FlowIndex index(flow);
  std::vector<Values> none;
  attempt(model.output_names[0], "output", -1, [&] {
    main.outputs = LoweringCall(lowering, {index, flow.outputs[0].node}, none).AsOutputs(results);
  });
}

Value LoweringCall::ValueOf(Port port) const {
  const Tensor& value = flow().info(port).value;
  if (!value) return values_[port.node].at(port.output);
  const auto first_new = static_cast<TensorId>(lowering_.model.tensors.size());
  const TensorId id = Constant(value);
  if (id >= first_new) tensor(id).name = flow().nodes[port.node].name;
  return id;
}

TensorId LoweringCall::Once(const std::string& key, FunctionRef<TensorId()> make) {
  if (const auto found = lowering_.conversions.find(key); found != lowering_.conversions.end()) return found->second;
  return lowering_.conversions[key] = make();
}

bool LoweringCall::HasInOrder(const Value& value) const {
  return value.order.empty() || lowering_.conversions.contains(TransposeKey(value, PermutationTo(value, {})));
}

// Only ONNX's rows leave a value in another order.
TensorId LoweringCall::InOrder(const Value& value, const Ints& order) {
  const Ints permutation = PermutationTo(value, order);
  if (std::ranges::is_sorted(permutation)) return value.id;
  const TargetTensor source = tensor(value.id);
  if (source.value) return Constant(Transposed(source.value, permutation));
  return Once(TransposeKey(value, permutation), [&] {
    const TensorInfo result{source.dtype, Permuted(source.shape, permutation)};
    Ints moved = permutation;
    std::erase_if(moved, [&](int64_t axis) { return source.shape[axis] == 1; });
    const std::optional<Ints> dims = FixedReshape(result.shape);
    if (dims && std::ranges::is_sorted(moved))
      return EmitAs(result, "Reshape", {value.id, Constant(*dims, DType::kInt64)});
    return EmitAs(result, "Transpose", {value.id}, {{"perm", Attr::ListOf(permutation)}});
  });
}

TensorIds LoweringCall::Inputs() {
  TensorIds ids;
  for (int i = 0; i < input_count(); ++i) ids.push_back(Input(i));
  return ids;
}

TensorId LoweringCall::Constant(const Tensor& value) const {
  if ((kHandles | kQuantized).contains(value.dtype()))
    FailUnsupported("{} has no tensors of {}", target().name(), value.dtype());
  const size_t hash = HashOf(value, lowering_.graph);
  for (auto [entry, end] = lowering_.constants.equal_range(hash); entry != end; ++entry) {
    if (Identical(tensor(entry->second).value, value)) return entry->second;
  }
  return lowering_.constants.emplace(hash, lowering_.model.AddConstant(node().name + "/constant", value))->second;
}

TensorId LoweringCall::Constant(const Ints& values, DType dtype) const {
  return Constant(Cast(Tensor::Vector(values), dtype));
}

TensorId LoweringCall::Scalar(double value, DType dtype) const { return Constant(Cast(Tensor::Scalar(value), dtype)); }

TensorId LoweringCall::CastTo(TensorId id, DType dtype) {
  const TargetTensor source = tensor(id);
  if (source.dtype == dtype) return id;
  if (source.value) return Constant(Cast(source.value.Aligned(), dtype));
  const std::string_view op = target().RowFor(MakeNode("", ops::kCast, {Port()}, {{"DstT", dtype}}))->target_op;
  return Once(fmt::format("{} {}", id, dtype), [&] {
    return EmitAs({dtype, source.shape}, op, {id}, {{"to", dtype}});
  });
}

TensorId LoweringCall::Emit(std::string_view op, TensorIds inputs, AttrMap attrs) {
  const DType dtype = tensor(inputs[0]).dtype;
  return EmitAs({dtype}, op, std::move(inputs), std::move(attrs));
}

TensorId LoweringCall::EmitAs(const TensorInfo& result, std::string_view op, TensorIds inputs, AttrMap attrs) {
  return EmitAll({&result, 1}, {std::string(op), std::move(inputs), {}, std::move(attrs)})[0];
}

TensorIds LoweringCall::EmitAll(std::span<const TensorInfo> results, TargetNode node) {
  node.origin = this->node().name;
  for (const TensorInfo& result : results)
    node.outputs.push_back(lowering_.model.Add({node.origin + '/' + node.op, result.dtype, result.shape}));
  target().Check(lowering_.model, node);
  return lowering_.model.graphs[lowering_.graph].nodes.emplace_back(std::move(node)).outputs;
}

TensorId LoweringCall::EmitConversion(TensorId from, DType dtype, Quantization quantization) {
  const TensorId to = lowering_.model.Add(
      {fmt::format("{}/{}", node().name, dtype), dtype, tensor(from).shape, {}, std::move(quantization)});
  TargetNode conversion = target().Conversion(lowering_.model, from, to);
  conversion.origin = node().name;
  lowering_.model.graphs[lowering_.graph].nodes.push_back(std::move(conversion));
  return to;
}

void LoweringCall::Define(const NodeView& later, Value value) {
  values_[later.number()] = {std::move(value)};
  Describe(lowering_, later.node(), values_[later.number()], 0);
}

int LoweringCall::AddGraph(std::string_view role, std::span<const TensorInfo> arguments,
                           FunctionRef<TensorIds(const TensorIds&)> build) {
  const int number = static_cast<int>(lowering_.model.graphs.size());
  TargetGraph& graph = lowering_.model.graphs.emplace_back(TargetGraph{fmt::format("{}/{}", node().name, role)});
  graph.is_branch = Is(OpRole::kBranch);
  for (const TensorInfo& info : arguments)
    graph.inputs.push_back(lowering_.model.Add({graph.name + "/argument", info.dtype, info.shape}));
  const int outer = std::exchange(lowering_.graph, number);
  std::map<std::string, TensorId> conversions = std::exchange(lowering_.conversions, {});
  graph.outputs = build(graph.inputs);
  lowering_.conversions = std::move(conversions);
  lowering_.graph = outer;
  return number;
}

TensorIds LoweringCall::Inline(int body, const TensorIds& arguments) {
  return LowerFlow(lowering_, *node().bodies[body], arguments, false);
}

TensorIds LoweringCall::AsOutputs(TensorIds ids) {
  std::set<TensorId> computed;
  for (const TargetNode& node : lowering_.model.graphs[lowering_.graph].nodes)
    computed.insert(node.outputs.begin(), node.outputs.end());
  for (TensorId& id : ids) {
    if (computed.erase(id) == 0 && lowering_.refusals.empty()) id = target().Copy(*this, id);
  }
  return ids;
}

Values LowerUnchanged(LoweringCall& call) { return {call.Laid(0)}; }

// No other runtime draws TensorFlow's numbers from a seed. In a branch, as Keras has its dropout, they are for
// training.
void RequireFreeRandomNumbers(const LoweringCall& call) {
  if (call.out().dtype != DType::kFloat32) FailUnsupported("only random float32 can be written");
  const bool is_in_branch = call.lowering().model.graphs[call.lowering().graph].is_branch;
  if ((call.attrs().Int("seed") != 0 || call.attrs().Int("seed2") != 0) && !is_in_branch)
    FailUnsupported(
        "no other runtime draws the same numbers from its seed; if it is dropout, --set its rate so that it keeps all");
}

// A table is no tensor in the file: whatever reads it finds it by this one's name.
Values LowerTable(LoweringCall& call) {
  const std::string name = ResourceName(call.node());
  if (!call.lowering().tables.contains(name)) FailUnsupported("a run changes the table, or nothing fills it");
  return {call.lowering().model.Add({name, DType::kResource})};
}

const TableEntries& TableAt(LoweringCall& call, int input) {
  const auto table = call.lowering().tables.find(call.tensor(call.Laid(input).id).name);
  if (table == call.lowering().tables.end()) FailUnsupported("its table cannot be written");
  if (table->second.keys.rank() != 1 || table->second.values.rank() != 1 || table->second.keys.size() == 0)
    FailUnsupported("only a table that has entries, and scalars in them, can be written");
  return table->second;
}

bool TakesFakeQuantization(const NodeView& view, const Target& target) {
  return target.keeps_fake_quantization && ByteRangeOf(view) && view.attrs().Int("num_bits") == 8 &&
         !view.attrs().Bool("narrow_range");
}

Values LowerFakeQuantization(LoweringCall& call) {
  const NudgedRange range = *ByteRangeOf(call);
  const Value x = call.Laid(0);
  const DType dtype = call.target().byte_type();
  const int32_t zero_point = static_cast<int32_t>(range.zero) + IntegerRangeOf(dtype).lowest;
  const TensorId integers = call.EmitConversion(x.id, dtype, {{range.step}, {zero_point}});
  return {{call.EmitConversion(integers, DType::kFloat32), x.order}};
}

std::optional<Ints> FixedReshape(const Shape& shape) {
  if (!shape.has_rank() || shape.size() == 0 || std::ranges::count(shape.dims(), kUnknownDim) > 1) return std::nullopt;
  return shape.dims();
}

Shape Permuted(const Shape& shape, const Ints& order) {
  if (order.empty()) return shape;
  Shape permuted;
  for (const int64_t axis : order) permuted.Append(shape[axis]);
  return permuted;
}

}  // namespace tensorctl::exporter
