// The sort of layer that an op makes, for views that summarize a graph.
#pragma once

#include <cstdint>
#include <string_view>

namespace tensorctl {

// In order of how much an op tells of the layer that it is in.
enum class OpCategory : uint8_t {
  kControl,  // Loops, branches and recurrent cells.
  kConvolution,
  kMatMul,
  kResampling,  // Pooling and resizing.
  kMinorLayer,  // Normalizations, activations, lookups, decoders and the like.
  kOther,
};

// Takes a name, since it also answers for ops that have no row.
OpCategory CategoryOf(std::string_view op);

}  // namespace tensorctl
