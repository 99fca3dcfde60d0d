// The stages of BuildFlow. Between them a flow is in no order, and may have cycles.
#pragma once

#include <map>

#include "lib/analysis/flow.h"

namespace tensorctl {

// Copies the nodes that the request needs, inlines calls, and builds the bodies of If, Case and While.
Flow ExpandGraph(const Graph& graph, const FlowRequest& request, Findings& findings);

// What the graph declares of a tensor that is fed. Its node need not be one that we can run.
FlowNode InputFor(const Graph& graph, const Node& node, int output);

// Puts inputs in the place of tensors inside functions, and drops what only led to those, with its findings.
void FeedInside(Flow& flow, const std::map<Port, int>& inputs, Findings& findings);

inline bool IsControlInput(std::string_view input) { return input.starts_with('^'); }
int CountDataInputs(const Node& node);

// Replaces the ops that stand for several others, such as _FusedConv2D, with those.
void DecomposeComposites(Flow& flow, Findings& findings);

// Makes reference variables resources, with a read in front of every op that wants the value.
void LowerReferences(Flow& flow);

// Replaces TensorFlow 1's Enter, Merge, Switch, NextIteration and Exit with While nodes.
void RaiseLoops(Flow& flow, Findings& findings);

// DecomposeComposites, LowerReferences, RaiseLoops and OrderNodes.
void Legalize(Flow& flow, Findings& findings);

}  // namespace tensorctl
