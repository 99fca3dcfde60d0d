#include "tests/runtime/test_graph.h"

namespace tensorctl {

std::string TestGraph::Op(const std::string& op, std::vector<std::string> inputs, AttrMap attrs, std::string name) {
  if (name.empty()) name = op + std::to_string(model.graph.nodes.size());
  model.graph.nodes.push_back({name, op, std::move(inputs), std::move(attrs)});
  return name;
}

std::string TestGraph::Const(const Tensor& value) {
  return Op("Const", {}, {{"dtype", value.dtype()}, {"value", Constant::Of(value)}});
}

std::string TestGraph::Input(const std::string& name, DType dtype, const Shape& shape) {
  return Op("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}, name);
}

std::vector<Tensor> TestGraph::Fetch(const Feeds& feeds, std::vector<std::string> fetches, SessionOptions options) {
  std::vector<Tensor> values;
  for (const auto& [name, value] : feeds) {
    options.inputs.push_back(name);
    values.push_back(value);
  }
  options.outputs = std::move(fetches);
  std::vector<StepProfile> profile;
  std::vector<Tensor> results = Session(model, std::move(options)).Run(values, &profile);
  steps.clear();
  for (const StepProfile& step : profile) steps.push_back(step.op);
  return results;
}

std::string TestGraph::Refusal(const Feeds& feeds, std::vector<std::string> fetches) {
  try {
    Fetch(feeds, std::move(fetches));
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace tensorctl
