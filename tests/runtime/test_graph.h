// Builds small graphs in a test, and runs them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/runtime/session.h"

namespace tensorctl {

using Feeds = std::map<std::string, Tensor>;

inline Attr Ints(const std::vector<int64_t>& values) { return Attr::ListOf(values); }
inline Attr Text(const char* text) { return std::string(text); }

class TestGraph {
 public:
  TestGraph() { model.graph.producer_version = 1000; }

  // Each returns the node's name, which is its op and a number unless one is given.
  std::string Op(const std::string& op, std::vector<std::string> inputs, AttrMap attrs = {}, std::string name = "");
  std::string Const(const Tensor& value);
  std::string Const(float value) { return Const(Tensor::Scalar(value)); }
  std::string Int(int32_t value) { return Const(Tensor::Scalar(value)); }
  std::string Input(const std::string& name, DType dtype = DType::kFloat32, const Shape& shape = Shape::Unknown());

  // Verifies each pass, and notes the ops of the steps that ran.
  std::vector<Tensor> Fetch(const Feeds& feeds, std::vector<std::string> fetches, SessionOptions options = {});
  // Expects three runs to give the results of the graph as written: packed weights appear only in the later ones.
  // Returns the ops of the steps.
  std::vector<std::string> RewrittenSteps(const Feeds& feeds, const std::vector<std::string>& fetches,
                                          PassOptions passes = {});
  // The message of the error that running gives, or "".
  std::string Refusal(const Feeds& feeds, std::vector<std::string> fetches);

  Model model;
  std::vector<std::string> steps;
  std::vector<StepProfile> profile;

 private:
  std::vector<std::vector<Tensor>> FetchEach(int runs, const Feeds& feeds, SessionOptions options);
};

}  // namespace tensorctl
