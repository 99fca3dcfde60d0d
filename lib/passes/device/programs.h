// What the passes share that make one FloatProgram of several nodes.
#pragma once

#include <span>
#include <vector>

#include "lib/passes/editor.h"

namespace tensorctl {

// With two inputs of its own for each, a program still fits a BlockProgram and, with one, a GPU's.
inline constexpr size_t kMostProgramNodes = 19;

// Of an "@Elementwise" with one instruction, or of a float32 reduction along the last axis that keeps it.
std::optional<FloatFunction> StepOf(const Editor& editor, int index);

// `members` are such nodes, in order. `inputs` gets those that they read from outside, after any that it has.
FloatProgram ProgramOfNodes(const Editor& editor, std::span<const int> members, std::vector<Port>& inputs);

// Groups of at least two nodes, each in order, and with all its readers in the group but for the last. From the last
// node back, a node joins the group that holds all its readers if `joins(node, group)`, and else starts one if
// `starts`.
std::vector<std::vector<int>> GroupByReaders(Editor& editor, FunctionRef<bool(int)> starts,
                                             FunctionRef<bool(int, const std::vector<int>&)> joins);

}  // namespace tensorctl
