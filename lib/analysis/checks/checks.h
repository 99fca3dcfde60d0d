// The checks that validate makes beyond building a flow and propagating its shapes. docs/validate.md lists their codes.
#pragma once

#include <string_view>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/analysis/names.h"

namespace tensorctl {

inline constexpr std::string_view kNodeNameRule =
    "a name starts with a letter, a digit or \".\", and goes on with those or _ - / >";
bool IsLegalNodeName(std::string_view name);

// What the checks of a whole model are given.
struct CheckedModel {
  const Model& model;
  const NodeIndex& index;
  std::vector<bool> needed;  // For each node, whether the outputs depend on it.
  Findings& findings;

  void Report(Severity severity, std::string code, const Node& node, std::string message) const {
    findings.push_back({severity, std::move(code), node.name, node.op, std::move(message), node.line});
  }
};

void CheckNames(const CheckedModel& checked);
// Every node's name must match the regular expression as a whole.
void CheckNamePattern(const CheckedModel& checked, const std::string& pattern);
// Signatures, assets, access to files, and the nodes that the outputs do not need, which no flow looks at.
void CheckStructure(const CheckedModel& checked);
// An input must not be declared with a dtype that we lack.
void CheckInputType(const CheckedModel& checked, std::string_view tensor);
// The variables against the checkpoint and against each other, and the weights' values.
void CheckWeights(const CheckedModel& checked, const Flow& flow);

// These take a flow whose shapes have been propagated.
void CheckHabits(const Flow& flow, Findings& findings);
// Adds to each mismatch where the node's inputs came from.
void TraceMismatches(const Flow& flow, Findings& findings);
// The flow's outputs against what the signature says of them.
void CheckDeclaredOutputs(const Flow& flow, const Signature& signature, std::span<const Endpoint> outputs,
                          Findings& findings);

}  // namespace tensorctl
