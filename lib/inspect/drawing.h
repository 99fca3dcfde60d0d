// A picture of the path from a model's inputs to its outputs.
#pragma once

#include <string>

#include "lib/validate/examine.h"

namespace tensorctl {

// In Graphviz's DOT language. Scopes below `depth` are folded into boxes; 0 picks the layers, or else a depth that fits
// a page.
std::string DrawAsDot(const Examination& examination, int depth, std::span<const ListedLayer> layers = {});

// Runs Graphviz's `dot`, which must be on the PATH.
std::string DotToSvg(const std::string& dot);

}  // namespace tensorctl
