// One row of the op table.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "lib/graph/attr.h"

namespace tensorctl {

class InferContext;
class PrepareContext;
class RunContext;

// All that a run pays for. Threads may call one kernel at the same time.
using Kernel = std::function<void(RunContext&)>;

enum OpTrait : uint32_t {
  // The kernel never sees float16 or bfloat16: it gets float32, and its results are narrowed. So it
  // must go by the dtypes of its inputs and outputs, not by attributes.
  kWidensHalves = 1 << 0,
  // Output 0 is input 0's elements in the inferred shape. Such an op has no kernel and moves no data.
  kView = 1 << 1,
  // Has an effect, or gives other results from the same inputs, so it is never folded. Ops that take
  // or give a resource are stateful without saying so.
  kStateful = 1 << 2,
  // Output 0 is the resource that ResourceName() names: a variable or a table.
  kHoldsState = 1 << 3,
  // Changes the resource that is its input 0.
  kWritesState = 1 << 4,
  // Is prepared once, even when its input shapes are unknown. The kernel then checks them itself.
  kAnyShape = 1 << 5,
  // Takes weights unaligned, straight from a mapped file. Every other kernel gets aligned inputs.
  kReadsUnaligned = 1 << 6,
  kRandom = 1 << 7,
  // Its outputs are its inputs or parts of them, so neither can live in the arena. Ops that have bodies, or that take
  // or give a handle, keep tensors without saying so.
  kKeepsTensors = 1 << 8,
};

// The notation follows TensorFlow's, with `;` between entries. Names and order must be TensorFlow's,
// since functions refer to outputs by name.
//
//   inputs, outputs   "x: T; axis: int32; values: N * T; args: Tin; ref: Ref(T)"
//   attrs             "T: type; Tidx: {index} = int32; U: {floats, complex, int32}; Tin: list(type) >= 1;
//                      N: int >= 2; alpha: float = 0.2; keep: bool = false; name: string = '';
//                      padding: {'SAME', 'VALID'}; strides: list(int) = [1, 1]; shape: shape = unknown;
//                      value: tensor; body: func"
//
// Classes of dtypes: floats (all four), complex, ints, signed, unsigned, index (int32 and int64),
// quantized, real (floats and ints) and number (real, complex and quantized).
// A Ref argument reaches inference and the kernel as the resource that it refers to.
struct OpDef {
  std::string_view name;
  std::string_view inputs;
  std::string_view outputs;
  std::string_view attrs;
  // The only shape logic, and every check that needs no data. Outputs start with the signature's
  // dtypes and unknown shapes. Before a kernel is prepared it has run on the real shapes.
  void (*infer)(InferContext&) = nullptr;
  // Called once per set of input shapes, and not at all if every output is known to be empty.
  Kernel (*cpu)(const PrepareContext&) = nullptr;
  uint32_t traits = 0;
  int variant = 0;  // Tells apart the rows that share their functions.
  // Arithmetic operations in one run, for ops that do much more than one per element.
  double (*flops)(const PrepareContext&) = nullptr;

  bool has(OpTrait trait) const { return (traits & trait) != 0; }
};

// An op with its attributes: the part of a node that inference and kernels see.
struct OpNode {
  std::string name;
  const OpDef* op = nullptr;  // Null for an op that we do not have.
  AttrMap attrs;
};

// The name under which a kHoldsState node keeps its resource: its shared_name, or else its own.
std::string ResourceName(const OpNode& node);

}  // namespace tensorctl
