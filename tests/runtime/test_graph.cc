#include "tests/runtime/test_graph.h"

#include <gtest/gtest.h>

#include "tests/kernels/random_tensors.h"

namespace tensorctl {

std::string TestGraph::Op(const std::string& op, std::vector<std::string> inputs, AttrMap attrs, std::string name) {
  // Otherwise Relu6 as node 504 would have the name of Relu as node 6504.
  const char* const separator = '0' <= op.back() && op.back() <= '9' ? "_" : "";
  if (name.empty()) name = op + separator + std::to_string(model.graph.nodes.size());
  model.graph.nodes.push_back({name, op, std::move(inputs), std::move(attrs)});
  return name;
}

std::string TestGraph::Const(const Tensor& value) {
  return Op("Const", {}, {{"dtype", value.dtype()}, {"value", Constant::Of(value)}});
}

std::string TestGraph::Input(const std::string& name, DType dtype, const Shape& shape) {
  return Op("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}, name);
}

std::vector<std::vector<Tensor>> TestGraph::FetchEach(int runs, const Feeds& feeds, SessionOptions options) {
  std::vector<Tensor> values;
  for (const auto& [name, value] : feeds) {
    options.inputs.push_back(name);
    values.push_back(value);
  }
  options.passes.verifies = true;
  Session session(model, std::move(options));
  std::vector<std::vector<Tensor>> results;
  profile.clear();
  for (int run = 1; run <= runs; ++run) results.push_back(session.Run(values, run == runs ? &profile : nullptr));
  steps.clear();
  for (const StepProfile& step : profile) steps.push_back(step.op);
  return results;
}

std::vector<Tensor> TestGraph::Fetch(const Feeds& feeds, std::vector<std::string> fetches, SessionOptions options) {
  options.outputs = std::move(fetches);
  return FetchEach(1, feeds, std::move(options))[0];
}

std::vector<std::string> TestGraph::RewrittenSteps(const Feeds& feeds, const std::vector<std::string>& fetches,
                                                   PassOptions passes) {
  const std::vector<Tensor> plain = Fetch(feeds, fetches, {.rewrite = false});
  const std::vector<std::vector<Tensor>> runs = FetchEach(3, feeds, {.outputs = fetches, .passes = std::move(passes)});
  for (size_t run = 0; run < runs.size(); ++run) {
    for (size_t i = 0; i < plain.size(); ++i)
      EXPECT_TRUE(Close(runs[run][i], plain[i])) << fetches[i] << " in run " << run + 1;
  }
  return steps;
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
