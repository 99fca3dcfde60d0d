#include "lib/convert/function_writer.h"

#include "lib/convert/flow_writer.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

// All of the function but its nodes, and what is said of the arguments that it used to have.
Function Shell(const Function& original) {
  Function function{.name = original.name,
                    .inputs = original.inputs,
                    .outputs = original.outputs,
                    .attrs = original.attrs,
                    .uninterpreted = original.uninterpreted};
  ForgetArgumentAttrs(function);
  // TensorFlow would swap in a twin of the same API, which has not been rewritten.
  for (const char* attr :
       {"_input_shapes", "api_implements", "api_preferred_device", "forward_function_name", "backward_function_name"})
    function.attrs.Erase(attr);
  return function;
}

void Retype(Function::Argument& argument, DType dtype) {
  if (dtype != DType::kUnknown && dtype != argument.dtype) argument = {argument.name, dtype};
}

}  // namespace

FunctionWriter::FunctionWriter(const Graph& graph) {
  for (const Function& function : graph.functions) function_names_.Take(function.name);
}

void FunctionWriter::NameBodies(const FlowNode& node, AttrMap& attrs) {
  if (node.bodies.empty()) return;
  auto body = node.bodies.begin();
  const auto rename = [&](FunctionName& function) {
    if ((*body)->is_rewritten) function.name = Write(**body);
    ++body;
  };
  for (const AttrSpec& spec : SignatureOf(*node.op).attrs) {
    if (spec.kind != AttrSpec::Kind::kFunction) continue;
    std::vector<FunctionName> names =
        spec.is_list ? attrs.Functions(spec.name) : std::vector{attrs.Function(spec.name)};
    for (FunctionName& name : names) rename(name);
    attrs.Set(spec.name, spec.is_list ? Attr::ListOf(names) : Attr(names[0]));
  }
}

std::string FunctionWriter::Write(const Flow& body) {
  const Function& original = *body.call->function;
  Function function = Shell(original);
  Draft draft(true);
  std::vector<Written> arguments;
  for (size_t k = 0; k < body.inputs.size(); ++k) {
    Retype(function.inputs[k], body.info({body.inputs[k], 0}).dtype);
    const int index = draft.Add({.node = {function.inputs[k].name}, .is_argument = true});
    draft.Claim(index, function.inputs[k].name);
    arguments.push_back({{index, 0}, {}, function.inputs[k].dtype});
  }
  FlowWriter writer(draft, *this, body.call->prefix);
  const WrittenFlow written = writer.Write(body, arguments);
  std::vector<Port> results;
  results.reserve(written.outputs.size());
  for (const Written& output : written.outputs) results.push_back(writer.Settled(output));
  function.nodes = draft.Finish();
  for (size_t k = 0; k < results.size(); ++k) {
    Retype(function.outputs[k], written.outputs[k].dtype);
    function.returns[function.outputs[k].name] = draft.NameOf(results[k]);
  }
  // The signature lists these keys too. A flow's targets start with them, in their order.
  auto target = written.targets.begin();
  for (const auto& [key, node] : original.control_returns) function.control_returns[key] = draft.NameOf(*target++);
  do {
    function.name = fmt::format("{}_frozen_{}", original.name, ++count_);
  } while (!function_names_.Take(function.name));
  return functions_.emplace_back(std::move(function)).name;
}

}  // namespace tensorctl
