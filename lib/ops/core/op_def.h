// One row of the op table.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/common/float_function.h"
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
  // A table that may be empty and change later, so that what fills it need not be its initializer.
  kMutableTable = 1 << 3,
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
  // Its alias, but handing on a reference variable as a reference.
  kReferenceForm = 1 << 9,
  // Is not folded with other constants, since its reader may do without it.
  kLeftUnfolded = 1 << 10,
  // An output whose first axis inference leaves open has a row per hit: per match, box, token or distinct value.
  kGivesHits = 1 << 11,
};

// The part that an op plays in a graph, where several ops can play it.
enum class OpRole : uint8_t {
  kNone,
  kPlaceholder,  // Needs a feed.
  kVariable,     // Output 0 is the variable that ResourceName() names.
  kTable,        // Likewise, a table.
  kRead,         // Only looks at the variable that is its input 0.
  kAssign,       // Gives that variable a whole new value.
  kFillTable,    // Gives the table that is its input 0 all its entries.
  kRestore,      // Reads a checkpoint.
  kSwitch,
  kMerge,
  kLoop,       // Its bodies are a condition and a step, and both take all its inputs.
  kBranch,     // Input 0 picks the body that gets the others.
  kCall,       // Its one body takes all its inputs.
  kComposite,  // Stands for other ops; see lib/ops/fused/composites.h.
};

// One row of the table, for code that needs that very op. lib/ops/handles.h has them all.
struct OpHandle {
  std::string_view name;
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
  OpRole role = OpRole::kNone;
  // The canonical op that does the same with the same inputs, if this is an older, newer or narrower form of it.
  std::string_view alias;
  std::optional<FloatFunction> function;  // What it is on float32, with the inputs as arguments.

  // For a row that a function makes: the same with one more fact.
  constexpr OpDef As(OpRole part) const {
    OpDef row = *this;
    row.role = part;
    return row;
  }
  constexpr OpDef AliasOf(std::string_view canonical) const {
    OpDef row = *this;
    row.alias = canonical;
    return row;
  }
  constexpr OpDef Computing(FloatFunction what) const {
    OpDef row = *this;
    row.function = std::optional(what);
    return row;
  }
  constexpr OpDef Having(OpTrait trait) const {
    OpDef row = *this;
    row.traits |= trait;
    return row;
  }

  bool has(OpTrait trait) const { return (traits & trait) != 0; }
  bool Is(OpRole other) const { return role == other; }
  bool Is(OpHandle handle) const { return name == handle.name || alias == handle.name; }
  bool holds_state() const { return role == OpRole::kVariable || role == OpRole::kTable; }
  bool is_internal() const { return name.starts_with('@'); }  // One of our own, which no file can name.
};

// What a node needs that TensorFlow's attributes have no form for. Immutable, so copies of the node share it.
struct OpParameters {
  virtual ~OpParameters() = default;

  virtual std::string Describe() const = 0;  // For a dump of the flow.
};

// An op with its attributes: the part of a node that inference and kernels see.
struct OpNode {
  std::string name;
  const OpDef* op = nullptr;  // Null for an op that we do not have.
  AttrMap attrs;
  std::shared_ptr<const OpParameters> parameters;

  // Whether it has one of these roles, or is one of these ops or an alias of one.
  template <class... Kinds>
  bool Is(Kinds... kinds) const {
    return op != nullptr && (op->Is(kinds) || ...);
  }

  // Null if it has none of that type.
  template <class T>
  const T* ParametersAs() const {
    return dynamic_cast<const T*>(parameters.get());
  }
};

// The name under which a variable's or table's node keeps its resource: its shared_name, or else its own.
std::string ResourceName(const OpNode& node);

}  // namespace tensorctl
