#include "lib/convert/flow_writer.h"

#include <algorithm>
#include <utility>

#include "lib/analysis/references.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

bool Routes(const FlowNode& node) {
  return !node.is_broken && (IsIdentity(node) || node.Is(OpRole::kSwitch, OpRole::kMerge));
}

// The graph has no such node, or has it as a part of a loop's frame.
bool IsLeftOut(const FlowNode& node) {
  if (node.is_broken) return false;
  const Node* stated = node.origin.node;
  return node.ParametersAs<ImplicitRead>() != nullptr ||
         (node.Is(ops::kIdentity) && stated != nullptr && Is(*stated, ops::kExit, ops::kLoopCond, ops::kNextIteration));
}

// Attributes stay as the file has them, so a default that it leaves out is left out again.
void DropImpliedAttrs(const OpDef& op, const Node* stated, AttrMap& attrs) {
  for (const AttrSpec& spec : SignatureOf(op).attrs) {
    const Attr* value = attrs.Find(spec.name);
    if (value == nullptr || (stated != nullptr && stated->attrs.Find(spec.name) != nullptr)) continue;
    const bool is_default = spec.default_value && Identical(*value, *spec.default_value);
    if (is_default || Identical(*value, DType::kUnknown)) attrs.Erase(spec.name);
  }
}

// For Identity, Switch and the like. They hand on a reference only if they did so in the file.
void RestoreReference(Node& node, const Origin& origin, const Written& data) {
  const OpDef* stated = origin.node != nullptr ? OpOf(*origin.node) : nullptr;
  const auto* dtype = node.attrs.FindAs<DType>("T");
  if (dtype != nullptr && *dtype == DType::kResource) {
    // Old graphs pass tables and tensor arrays around as strings.
    const auto* declared = stated != nullptr ? origin.node->attrs.FindAs<DType>("T") : nullptr;
    node.attrs.Set("T", declared != nullptr && data.dtype == DType::kResource ? *declared : data.dtype);
  }
  if (stated != nullptr && stated->has(kReferenceForm) && data.may_be_reference)
    node.op = ReferenceFormOf(*OpOf(node)).name;
}

// By node, whether any but an Identity reads it.
std::vector<bool> ReadDirectly(const Flow& flow) {
  std::vector<bool> is_read(flow.nodes.size());
  for (const FlowNode& node : flow.nodes) {
    for (Port port : node.inputs) is_read[port.node] = is_read[port.node] || !node.Is(ops::kIdentity);
  }
  return is_read;
}

// What a routing node gives.
Written Routed(const Node& node, Port port, const Written& data) {
  const auto* dtype = node.attrs.FindAs<DType>("T");
  return {port, {}, dtype != nullptr ? WithoutRef(*dtype) : data.dtype, GivesReference(node)};
}

}  // namespace

DraftNode FlowWriter::Stated(const std::string& name, const Origin& origin, const OpDef* op, AttrMap attrs) const {
  const Node* stated = origin.node;
  DraftNode result{{name.starts_with(prefix_) ? name.substr(prefix_.size()) : name,
                    op != nullptr ? std::string(op->name) : stated->op}};
  const bool has_its_op = stated != nullptr && (op == nullptr || Is(*stated, OpHandle{op->name}));
  if (op != nullptr) DropImpliedAttrs(*op, has_its_op ? stated : nullptr, attrs);
  // It names nodes as they were called in their function.
  if (origin.call) attrs.Erase("_class");
  if (stated != nullptr) result.node.device = stated->device;
  // The full type among these would be wrong for other dtypes.
  if (has_its_op && !stated->uninterpreted.empty() && Identical(attrs, stated->attrs))
    result.node.uninterpreted = stated->uninterpreted;
  result.node.attrs = std::move(attrs);
  return result;
}

DraftNode FlowWriter::Routing(const Origin& origin, const std::string& loop, OpHandle op, const Written& data) const {
  const bool is_stated = origin.node != nullptr && Is(*origin.node, op);
  AttrMap attrs = is_stated ? origin.node->attrs : AttrMap();
  const auto* declared = attrs.FindAs<DType>("T");
  const bool is_old_handle = data.dtype == DType::kResource && declared != nullptr;
  if (!is_old_handle && !RowOf(op).Is(ops::kLoopCond)) attrs.Set("T", data.dtype);
  DraftNode result =
      Stated(is_stated ? origin.Path() : loop, is_stated ? origin : Origin(), &RowOf(op), std::move(attrs));
  result.is_intermediate = !is_stated;
  RestoreReference(result.node, origin, data);
  return result;
}

int FlowWriter::Emit(DraftNode node, std::span<const Written> inputs, std::vector<int> controls) {
  for (const Written& input : inputs) {
    node.inputs.push_back(input.port);
    controls.insert(controls.end(), input.waits.begin(), input.waits.end());
  }
  const auto is_gated = [&](int other) { return gates_.contains(other) && gates_[other] == gate_.id; };
  if (gate_.id != 0 && std::ranges::none_of(node.inputs, is_gated, &Port::node) &&
      std::ranges::none_of(controls, is_gated))
    std::ranges::copy(Await(gate_.pivot), std::back_inserter(controls));
  node.control_inputs = std::move(controls);
  const int index = draft_.Add(std::move(node));
  if (gate_.id != 0) gates_[index] = gate_.id;
  return index;
}

int FlowWriter::Forward(const std::string& name, std::span<const Written> tensors) {
  AttrList dtypes;
  for (const Written& tensor : tensors) dtypes.emplace_back(tensor.dtype);
  const bool is_one = tensors.size() == 1;
  DraftNode node =
      Stated(name, {}, &RowOf(is_one ? ops::kIdentity : ops::kIdentityN), {{"T", is_one ? dtypes[0] : dtypes}});
  node.is_intermediate = true;
  return Emit(std::move(node), tensors, {});
}

Port FlowWriter::Settled(const Written& tensor) {
  return tensor.waits.empty() ? tensor.port
                              : Port{Forward(std::string(draft_[tensor.port.node].node.name), {&tensor, 1}), 0};
}

// A Switch itself runs whichever side is taken.
std::vector<int> FlowWriter::Await(const Written& tensor) {
  std::vector<int> controls = tensor.waits;
  controls.push_back(tensor.port.node);
  if (!Is(draft_[tensor.port.node].node, OpRole::kSwitch)) return controls;
  if (!sides_.contains(tensor.port)) {
    const Written side{tensor.port, {}, tensor.dtype};
    const int identity = Forward(std::string(draft_[tensor.port.node].node.name), {&side, 1});
    sides_[tensor.port] = identity;
  }
  controls.back() = sides_[tensor.port];
  return controls;
}

FlowWriter::Placed FlowWriter::Place(const FlowNode& node, std::vector<Written> inputs, std::vector<int> controls) {
  if (IsLeftOut(node)) {
    Written& source = inputs[0];
    source.waits.insert(source.waits.end(), controls.begin(), controls.end());
    return {std::move(inputs)};
  }
  if (const auto* frame = node.ParametersAs<LoopFrame>()) return PlaceFrame(node, *frame, inputs, controls);
  if (node.op != nullptr && node.op->is_internal())
    Fail(ErrorKind::kInternal, "{} cannot be written as {}", node.name, node.op_name);

  DraftNode written = Stated(node.name, node.origin, node.op, node.attrs);
  written.is_intermediate = node.is_intermediate;
  if (const auto* named = node.ParametersAs<NamedOutputs>()) written.output_names = named->names;
  functions_.NameBodies(node, written.node.attrs);
  if (Routes(node)) RestoreReference(written.node, node.origin, inputs[0]);
  Placed placed{.node = Emit(std::move(written), inputs, std::move(controls))};
  for (int k = 0; k < std::ssize(node.outputs); ++k) {
    Written output{
        {placed.node, k}, {}, node.outputs[k].dtype, node.is_broken || node.outputs[k].dtype == DType::kResource};
    if (Routes(node) && !(node.Is(OpRole::kMerge) && k == 1)) {
      output = Routed(draft_[placed.node].node, output.port, inputs[0]);
    } else if (!node.is_broken && k == 0 && MakesReference(*node.op)) {
      output.dtype = inputs.empty() ? DeclaredType(SignatureOf(*node.op).outputs, node.attrs, 0) : inputs[0].dtype;
    }
    placed.outputs.push_back(std::move(output));
  }
  return placed;
}

WrittenFlow FlowWriter::WriteGated(const Flow& part, std::span<const Written> arguments, const Written& pivot,
                                   int gate) {
  gate_ = {gate, pivot};
  return Write(part, arguments);
}

// lib/analysis/loops.cc draws the frame. A Merge gets its second input last.
FlowWriter::Placed FlowWriter::PlaceFrame(const FlowNode& loop, const LoopFrame& frame,
                                          const std::vector<Written>& inputs, const std::vector<int>& controls) {
  const auto route = [&](DraftNode node, std::vector<Written> operands, std::vector<int> after = {}) {
    const int index = Emit(std::move(node), operands, std::move(after));
    return Routed(draft_[index].node, {index, 0}, operands[0]);
  };
  const auto changes = [&](size_t k) { return frame.variables[k].merge.node != nullptr; };
  const Node* first = frame.variables[0].enter.node;
  const auto* stated_name = first->attrs.FindAs<std::string>("frame_name");
  const std::string frame_name = functions_.NewFrameName(stated_name != nullptr ? *stated_name : loop.name);
  std::vector<Written> values;
  for (size_t k = 0; k < inputs.size(); ++k) {
    DraftNode enter = Routing(frame.variables[k].enter, loop.name, ops::kEnter, inputs[k]);
    enter.node.attrs.Set("frame_name", frame_name);
    if (!changes(k)) enter.node.attrs.Set("is_constant", true);
    if (const Attr* width = first->attrs.Find("parallel_iterations"))
      enter.node.attrs.Set("parallel_iterations", *width);
    values.push_back(route(std::move(enter), {inputs[k]}, controls));
  }

  const Gate outer = std::exchange(gate_, {});
  const int test_gate = ++gate_count_;
  const int body_gate = ++gate_count_;
  std::vector<int> merges(inputs.size());
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (!changes(k)) continue;
    DraftNode merge = Routing(frame.variables[k].merge, loop.name, ops::kMerge, values[k]);
    merge.node.attrs.Set("N", int64_t{2});
    values[k] = route(std::move(merge), {values[k]});
    gates_[merges[k] = values[k].port.node] = test_gate;
  }
  const Written test = WriteGated(*loop.bodies[0], values, values[0], test_gate).outputs[0];
  const Written goes_on = route(Routing(frame.condition, loop.name, ops::kLoopCond, test), {test});

  Placed placed{std::vector<Written>(inputs.size())};
  gate_ = {};
  for (size_t k = 0; k < inputs.size(); ++k) {
    const LoopFrame::Variable& variable = frame.variables[k];
    if (!changes(k)) continue;
    values[k] = route(Routing(variable.route, loop.name, ops::kSwitch, values[k]), {values[k], goes_on});
    gates_[values[k].port.node] = body_gate;
    if (variable.exit.node != nullptr) {
      placed.outputs[k] = route(Routing(variable.exit, loop.name, ops::kExit, values[k]), {values[k]});
      gates_[placed.outputs[k].port.node] = outer.id;
    }
    values[k].port.output = 1;
  }
  // TensorFlow's optimizer counts on the Identity that its own loops have after each Switch.
  gate_ = {body_gate, values[0]};
  const std::vector<bool> is_read_directly = ReadDirectly(*loop.bodies[1]);
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (changes(k) && !values[k].may_be_reference && is_read_directly[loop.bodies[1]->inputs[k]])
      values[k].port = {Await(values[k]).back(), 0};
  }
  const std::vector<Written> results = WriteGated(*loop.bodies[1], values, values[0], body_gate).outputs;
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (changes(k))
      draft_.AddInput(
          merges[k],
          route(Routing(frame.variables[k].next, loop.name, ops::kNextIteration, results[k]), {results[k]}).port);
  }
  gate_ = outer;
  return placed;
}

WrittenFlow FlowWriter::Write(const Flow& flow, std::span<const Written> arguments) {
  std::vector<Placed> placed(flow.nodes.size());
  for (size_t k = 0; k < flow.inputs.size(); ++k) {
    const FlowNode& input = flow.nodes[flow.inputs[k]];
    if (!arguments.empty()) {
      placed[flow.inputs[k]] = {{arguments[k]}};
      continue;
    }
    DraftNode placeholder{*input.origin.node};
    placeholder.node.inputs.clear();
    placed[flow.inputs[k]] = {{{{draft_.Add(std::move(placeholder)), 0}, {}, input.outputs[0].dtype}}};
  }
  const auto await = [&](int node) {
    return placed[node].node >= 0 ? std::vector{placed[node].node} : Await(placed[node].outputs[0]);
  };
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (node.Is(ops::kInput)) continue;
    std::vector<Written> inputs;
    inputs.reserve(node.inputs.size());
    for (Port port : node.inputs) inputs.push_back(placed[port.node].outputs[port.output]);
    std::vector<int> controls;
    for (int control : node.control_inputs) std::ranges::copy(await(control), std::back_inserter(controls));
    placed[i] = Place(node, std::move(inputs), std::move(controls));
  }
  WrittenFlow written;
  for (Port port : flow.outputs) written.outputs.push_back(placed[port.node].outputs[port.output]);
  for (int target : flow.targets) {
    const std::vector<int> controls = await(target);
    const bool is_node = controls.size() == 1 && !draft_[controls[0]].is_argument;
    written.targets.push_back(
        is_node ? controls[0] : Emit(Stated(flow.nodes[target].name, {}, &RowOf(ops::kNoOp), {}), {}, controls));
  }
  return written;
}

}  // namespace tensorctl
