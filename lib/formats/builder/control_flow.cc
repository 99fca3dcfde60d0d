// The builder's calls, branches and loops. Each body becomes a function of the graph. All bodies of one node must take
// the same arguments, so the tensors that any of them captures are appended to them all once the last is built.
#include <algorithm>

#include "lib/analysis/call_budget.h"
#include "lib/base/place.h"
#include "lib/formats/builder/graph_builder.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

Attr DTypesOf(const BuiltTensors& tensors) {
  AttrList dtypes;
  for (const BuiltTensor& tensor : tensors) dtypes.emplace_back(tensor.dtype());
  return dtypes;
}

void AddResult(Function& function, const std::string& tensor, DType dtype) {
  function.outputs.push_back({fmt::format("result_{}", function.outputs.size()), dtype});
  function.returns[function.outputs.back().name] = tensor;
}

// What holds of a loop variable in every iteration. A list's length changes, but a variable keeps its shape.
TensorInfo LoopInvariant(const TensorInfo& initial) {
  return {.dtype = initial.dtype,
          .shape = initial.shape,
          .held = initial.dtype == DType::kResource ? initial.held : nullptr};
}

void RequireSameVariables(const std::string& loop, const BuiltTensors& initial, const BuiltTensors& next) {
  Require(next.size() == initial.size(), "{}: the loop has {} variables, but its step returns {}", loop, initial.size(),
          next.size());
  for (size_t i = 0; i < next.size(); ++i) {
    Require(next[i].dtype() == initial[i].dtype() && Compatible(next[i].shape(), initial[i].shape()),
            "{}: variable {} of the loop starts as {} {}, but its step returns {} {}", loop, i, initial[i].dtype(),
            initial[i].shape(), next[i].dtype(), next[i].shape());
  }
}

}  // namespace

GraphBuilder::Interface GraphBuilder::NewInterface(const BuiltTensors& inputs) const {
  Interface interface;
  interface.first_function = model_.graph.functions.size();
  for (const BuiltTensor& input : inputs) interface.arguments.push_back(input.info);
  return interface;
}

GraphBuilder::BuiltBody GraphBuilder::AddBody(const std::string& name, Interface& interface, Body body) {
  Require(std::ssize(frames_) <= kMostNestedCalls, "function {} is nested more than {} deep", name, kMostNestedCalls);
  Frame& frame = frames_.emplace_back(Frame{.id = ++last_frame_id_, .interface = &interface});
  BuiltTensors arguments;
  for (const TensorInfo& info : interface.arguments) {
    arguments.push_back({ArgumentName(arguments.size()), info, frame.id});
    frame.function.inputs.push_back({arguments.back().name, info.dtype});
  }
  BuiltTensors results;
  try {
    results = body(arguments);
    for (const BuiltTensor& result : results) AddResult(frame.function, Capture(result).name, result.dtype());
  } catch (...) {
    frames_.pop_back();  // A reader may go on, to list all that it cannot lower.
    throw;
  }
  std::string flat_name = name;
  std::ranges::replace(flat_name, '/', '_');
  frame.function.name = function_names_.TakeLike(flat_name);
  interface.functions.push_back(model_.graph.functions.size());
  model_.graph.functions.push_back(std::move(frame.function));
  frames_.pop_back();
  return {{model_.graph.functions.back().name}, std::move(results)};
}

BuiltTensors GraphBuilder::AddWithBodies(NodeSpec spec, const Interface& interface) {
  for (const BuiltTensor& capture : interface.captures) {
    spec.inputs.push_back(capture);
    for (const size_t function : interface.functions) {
      std::vector<Function::Argument>& inputs = model_.graph.functions[function].inputs;
      inputs.push_back({ArgumentName(inputs.size()), capture.dtype()});
    }
  }
  return At(fmt::format("{} ({})", spec.name, spec.op->name),
            [&] { return Insert(std::move(spec), interface.first_function); });
}

BuiltTensors GraphBuilder::AddCall(std::string_view name, BuiltTensors inputs, Body body) {
  const std::string node = UniqueName(name);
  Interface interface = NewInterface(inputs);
  const BuiltBody callee = AddBody(node + "_function", interface, body);
  const AttrMap attrs = {{"f", callee.name}, {"Tout", DTypesOf(callee.results)}};
  return AddWithBodies({node, &RowOf(ops::kStatefulPartitionedCall), std::move(inputs), attrs}, interface);
}

BuiltTensors GraphBuilder::AddIf(std::string_view name, const BuiltTensor& predicate, BuiltTensors inputs,
                                 Body then_branch, Body else_branch) {
  const std::string node = UniqueName(name);
  Interface interface = NewInterface(inputs);
  const BuiltBody first = AddBody(node + "_then", interface, then_branch);
  const BuiltBody second = AddBody(node + "_else", interface, else_branch);
  const Attr dtypes = DTypesOf(first.results);
  Require(Identical(dtypes, DTypesOf(second.results)), "{}: one branch returns {}, and the other {}", node,
          ToString(dtypes), ToString(DTypesOf(second.results)));
  inputs.insert(inputs.begin(), predicate);
  const AttrMap attrs = {{"then_branch", first.name}, {"else_branch", second.name}, {"Tout", dtypes}};
  return AddWithBodies({node, &RowOf(ops::kIf), std::move(inputs), attrs}, interface);
}

BuiltTensors GraphBuilder::AddWhile(std::string_view name, BuiltTensors initial, Body condition, Body step) {
  const std::string node = UniqueName(name);
  Interface interface = NewInterface(initial);
  for (TensorInfo& argument : interface.arguments) argument = LoopInvariant(argument);
  const BuiltBody built_condition = AddBody(node + "_cond", interface, condition);
  const BuiltBody built_step = AddBody(node + "_body", interface, step);
  RequireSameVariables(node, initial, built_step.results);
  // A capture is a loop variable that the step hands on.
  const size_t count = initial.size();
  for (size_t i = 0; i < interface.captures.size(); ++i)
    AddResult(model_.graph.functions.back(), ArgumentName(count + i), interface.captures[i].dtype());
  const AttrMap attrs = {{"cond", built_condition.name}, {"body", built_step.name}};
  BuiltTensors results = AddWithBodies({node, &RowOf(ops::kWhile), std::move(initial), attrs}, interface);
  results.resize(count);
  return results;
}

}  // namespace tensorctl
