// Saying what a format cannot express, and how to cut it off.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/analysis/names.h"
#include "lib/export/node_view.h"

namespace tensorctl::exporter {

struct Refusal {
  std::string node;
  std::string op;
  std::string reason;
  std::string outermost;  // The main flow's node that it is, is inside or comes from. Empty if no cut would help.
};

// The flags that leave out those nodes of the flow: "--input a --fetch b". Empty if there is no such cut.
std::string CutAround(const Flow& flow, const std::vector<int>& refused, std::span<const Endpoint> outputs);

// Throws one error that lists them all.
[[noreturn]] void FailRefused(std::string_view target, std::span<const Refusal> refusals, const std::string& cut);

}  // namespace tensorctl::exporter
