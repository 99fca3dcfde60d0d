// Takes a model's graph to a flow and back, so that convert has the rewrites that a run has.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/base/function_ref.h"
#include "lib/graph/model.h"
#include "lib/passes/pipeline.h"

namespace tensorctl {

// What has to stay in a graph, under its name.
struct Roots {
  std::vector<std::string> tensors;
  std::vector<std::string> optional_tensors;
  std::vector<std::string> nodes;  // That run for their effects.

  std::vector<std::string> All() const;
};

// The graph becomes what the roots need of the rewritten flow. A node that was not rewritten is written as it was read,
// even if we lack its op.
void RewriteAsFlow(Model& model, const Roots& roots, Inlining inlining, FunctionRef<void(Flow&)> rewrite);

// Puts at the top level the roots that are inside functions, by inlining the calls that lead to them. Each of `inputs`,
// which are inside functions too, becomes a Placeholder, whose tensor is returned.
std::vector<std::string> LiftOutOfFunctions(Model& model, const Roots& roots, std::span<const std::string> inputs);

// RewriteAsFlow with the portable passes. They are told nothing of the inputs' shapes, which the result may yet be
// freed of. An optional tensor in a branch that they rule out is taken off the roots.
void RunPortablePasses(Model& model, Roots& roots, PassUse use, const PassOptions& options);

// The names of the nodes inside TensorFlow 1's loops, whose values cannot be had outside.
std::set<std::string> NodesInLoops(Graph& graph);

}  // namespace tensorctl
