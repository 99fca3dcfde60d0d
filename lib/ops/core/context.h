// What an op's three functions are given: InferContext to infer, PrepareContext to choose and set up a
// kernel, and RunContext to that kernel. To refuse, they call Fail or Require; the caller adds the node.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lib/ops/core/op_def.h"
#include "lib/ops/core/tensor_info.h"

namespace tensorctl {

class Bodies;
class Resources;
struct Environment;

// The positions of one argument, which may be a list.
struct ArgRange {
  int begin = 0;
  int count = 0;
};

// One node with what is known of its inputs. It records which input values were asked for: a node that
// needs one that only a run can give is inferred and prepared then, and again whenever it changes.
struct NodeState {
  const OpNode* node = nullptr;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  const Environment* environment = nullptr;
  const Bodies* bodies = nullptr;
  std::vector<Tensor> run_values;  // Every input, when inferring during a run.
  std::vector<int> asked_inputs;
  bool lacked_value = false;
};

class NodeContext {
 public:
  explicit NodeContext(NodeState& state) : state_(state) {}

  const OpNode& node() const { return *state_.node; }
  const OpDef& op() const { return *node().op; }
  const AttrMap& attrs() const { return node().attrs; }  // Complete, and of the kinds that the signature says.
  const Environment& environment() const { return *state_.environment; }
  const Bodies& bodies() const { return *state_.bodies; }

  int num_inputs() const { return static_cast<int>(state_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(state_.outputs.size()); }
  ArgRange InputsNamed(std::string_view name) const;
  ArgRange OutputsNamed(std::string_view name) const;
  // The signature's name for an input, for messages: "filter", "values[2]".
  std::string InputName(int i) const;

  // Its value and elements are what holds for every run. Use them to pass knowledge on or to do work
  // ahead of time; a shape or a check that depends on a value takes it from value().
  const TensorInfo& input(int i) const { return state_.inputs[i]; }
  DType dtype(int i) const { return input(i).dtype; }
  const Shape& shape(int i) const { return input(i).shape; }

 protected:
  const Tensor* AskValue(int i) const;

  NodeState& state_;
};

// Any shape may be partly or wholly unknown.
class InferContext : public NodeContext {
 public:
  using NodeContext::NodeContext;

  TensorInfo& output(int i) { return state_.outputs[i]; }
  void set_shape(int i, Shape shape) { output(i).shape = std::move(shape); }

  // The input's shape, which must have that rank. If its rank is unknown: that many unknown dimensions.
  Shape ShapeOfRank(int i, int rank) const;
  // The input's shape, whose rank must be unknown or within the bounds.
  const Shape& ShapeOfRankBetween(int i, int least, int most = kMaxRank) const;
  void RequireScalar(int i) const { ShapeOfRank(i, 0); }
  // The one shape that `count` inputs from `first` on must all have.
  Shape MergedShape(int first, int count) const;

  // These give nothing when the value is not known yet.
  const Tensor* value(int i) const { return AskValue(i); }
  std::optional<int64_t> Int(int i) const;
  std::optional<std::vector<int64_t>> Ints(int i) const;
  // As far as they are known; nothing if even their number is not.
  std::optional<PartialInts> Elements(int i) const;
  // The shape that an integer vector spells, as far as it is known. A negative element is bad input.
  Shape ShapeFromValue(int i) const;
};

// Every input shape is known, unless the op is kAnyShape, and so is every output shape that does not
// depend on data. Capture copies in the kernel: the context does not outlive the call.
class PrepareContext : public NodeContext {
 public:
  using NodeContext::NodeContext;

  const TensorInfo& output(int i) const { return state_.outputs[i]; }

  // For inputs that steer the kernel, such as axes. Data is read from the RunContext.
  const Tensor& value(int i) const;
  int64_t Int(int i) const { return value(i).ToInt(); }
  std::vector<int64_t> Ints(int i) const { return value(i).ToInts(); }
};

// One call of a kernel. Inputs may be overwritten once it returns, unless the op takes or gives a
// resource or variant: only those may keep an input.
class RunContext {
 public:
  struct Operand {
    int slot;
    bool is_last_use;
  };

  // A slot in `outputs` is null, a spare of the inferred shape, or a borrowed tensor in which the result has to end up.
  RunContext(Tensor* slots, std::span<const Operand> inputs, Tensor* outputs, std::span<const TensorInfo> output_infos,
             Resources* resources)
      : slots_(slots), inputs_(inputs), outputs_(outputs), output_infos_(output_infos), resources_(resources) {}

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(output_infos_.size()); }

  const Tensor& input(int i) const { return slots_[inputs_[i].slot]; }
  // The input, taken from the run if nothing else will read it, so that it may be unique(). Do not ask for it again.
  Tensor Take(int i);

  // An output of the inferred shape, uninitialized. Ask for it before a parallel loop, not inside.
  Tensor& output(int i) { return outputs_[i] ? outputs_[i] : Allocate(i, output_infos_[i].shape); }
  // An output whose shape depends on data.
  Tensor& Allocate(int i, Shape shape);
  // An output that exists already, such as an input. It is copied only if it has to be.
  void set_output(int i, Tensor tensor);

  Resources& resources() const { return *resources_; }

 private:
  void CheckOutput(int i, DType dtype, const Shape& shape) const;

  Tensor* slots_;
  std::span<const Operand> inputs_;
  Tensor* outputs_;
  std::span<const TensorInfo> output_infos_;
  Resources* resources_;
};

// Inference that many ops share.
void InferSameShape(InferContext& c);  // Output 0 has the shape of input 0.
void InferBroadcast(InferContext& c);  // Output 0 has the shape to which all inputs broadcast.
void InferScalars(InferContext& c);    // Every output is a scalar.
void InferNothing(InferContext& c);

}  // namespace tensorctl
