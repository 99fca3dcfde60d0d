// The parts of what inspect prints.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/codecs/json_text.h"
#include "lib/codecs/tensor_file.h"
#include "lib/validate/examine.h"

namespace tensorctl {

// Each part adds itself to both forms. The text is safe for a terminal.
struct Inspection {
  std::string text;
  JsonObject json;
};

// The format, size, signatures, inputs and outputs, and a command that runs the model. `flags` are those that
// picked the model's parts, which that command repeats.
void AddOverview(const Names& names, const Examination& examination, std::span<const std::string> flags,
                 Inspection& out);
void AddScopes(const Examination& examination, int depth, Inspection& out);
void AddOpCounts(const Graph& graph, Inspection& out);
void AddNode(const Names& names, const Examination& examination, const Node& node, Inspection& out);
// Those of the checkpoint if there is one, and else those that the graph declares.
void AddVariables(const Checkpoint* checkpoint, const Graph& graph, Inspection& out);
void AddTensorSummaries(std::span<const TensorSource> tensors, Inspection& out);

}  // namespace tensorctl
