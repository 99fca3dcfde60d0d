// The parts of what inspect prints.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/codecs/tensor_file.h"
#include "lib/inspect/costs.h"
#include "lib/inspect/inspection.h"
#include "lib/validate/examine.h"

namespace tensorctl {

// The format, size, signatures, inputs and outputs, and a command that runs the model. `flags` are those that
// picked the model's parts, which that command repeats.
void AddOverview(const Names& names, const Examination& examination, std::span<const Cost> costs,
                 std::span<const std::string> flags, Inspection& out);
// `costs` are those of CostsByNode.
void AddLayers(const Model& model, const Flow& flow, std::span<const Cost> costs, Inspection& out);
void AddScopes(const Flow& flow, std::span<const Cost> costs, int depth, Inspection& out);
void AddOpCounts(const Graph& graph, Inspection& out);
// With the shapes of those of its tensors that the flow has.
void AddNode(const Graph& graph, const Flow& flow, const Origin& origin, Inspection& out);
// Those of the checkpoint if there is one, and else those that the graph declares.
void AddVariables(const Model& model, Inspection& out);
void AddTensorSummaries(std::span<const TensorSource> tensors, Inspection& out);

}  // namespace tensorctl
