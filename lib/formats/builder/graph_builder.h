// Makes a model's graph of ordinary ops, for the readers of formats that are not TensorFlow graphs. Each node is
// checked and inferred as it is added, so a reader can lower a layer by its input's shape.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/graph/model.h"
#include "lib/graph/unique_names.h"
#include "lib/ops/core/op_def.h"
#include "lib/ops/core/tensor_info.h"

namespace tensorctl {

struct BuiltTensor {
  std::string name;  // As an input names it.
  TensorInfo info;
  int body = 0;  // Tells which function body it is in; 0 is the top level.

  DType dtype() const { return info.dtype; }
  const Shape& shape() const { return info.shape; }
};

using BuiltTensors = std::vector<BuiltTensor>;

struct NodeSpec {
  std::string name;  // Taken as it is. UniqueName gives one that is free.
  const OpDef* op = nullptr;
  BuiltTensors inputs;
  AttrMap attrs;                   // Defaults, and types that follow from the inputs, are filled in.
  std::vector<std::string> after;  // Nodes of the same body that must run first.
  int line = 0;
};

// The model must outlive it. A node that its op rejects is not added, and the Error is thrown.
class GraphBuilder {
 public:
  // With kDTypes every shape is unknown, and a mismatch is left for validate or a run to report.
  enum class Inference { kShapes, kDTypes };

  explicit GraphBuilder(Model& model, Inference inference = Inference::kShapes);

  // Puts "name/" before the names of the nodes that are added while it lives.
  class Scope {
   public:
    Scope(GraphBuilder& builder, std::string_view name);
    Scope(const Scope&) = delete;
    ~Scope() { prefix_.resize(outer_length_); }

   private:
    std::string& prefix_;
    size_t outer_length_;
  };

  // Takes a legal name in the current scope: other characters become "_", and a name that is taken gets a number.
  std::string UniqueName(std::string_view name);

  BuiltTensors AddNode(NodeSpec spec);

  // These go through UniqueName, and their errors name the node. Add returns the first output.
  BuiltTensor Add(std::string_view name, OpHandle op, BuiltTensors inputs, AttrMap attrs = {});
  BuiltTensor AddConstant(std::string_view name, const Tensor& value);
  BuiltTensor AddPlaceholder(std::string_view name, DType dtype, const Shape& shape);

  // A top-level node of an op that nobody has, in the place of what the reader cannot lower. Whatever needs one of its
  // `outputs` is refused with `reason`.
  BuiltTensors AddRefusal(std::string_view name, std::string op, const std::string& reason, const BuiltTensors& inputs,
                          std::span<const DType> outputs);

  // Lets a user call a top-level tensor by `name`, which may be any text. The first tensor to get a name keeps it.
  void AddAlias(std::string_view name, const BuiltTensor& tensor);

  // Adds a function's nodes to this builder and returns its results. It is called once. It may use any tensor of the
  // bodies around it, which then becomes a further argument. Its nodes that change state always run.
  using Body = FunctionRef<BuiltTensors(const BuiltTensors& arguments)>;

  BuiltTensors AddCall(std::string_view name, BuiltTensors inputs, Body body);
  BuiltTensors AddIf(std::string_view name, const BuiltTensor& predicate, BuiltTensors inputs, Body then_branch,
                     Body else_branch);
  // The bodies see the shapes of `initial`, which the step must keep. Make a dimension unknown there to let it change.
  BuiltTensors AddWhile(std::string_view name, BuiltTensors initial, Body condition, Body step);

 private:
  // What the bodies of one node have in common.
  struct Interface {
    std::vector<TensorInfo> arguments;
    size_t first_function = 0;  // These bodies, and those inside them, are the graph's functions from here on.
    std::vector<size_t> functions;
    BuiltTensors captures;  // As the node's own body names them. They follow the arguments.
    std::unordered_map<std::string, size_t> capture_positions;
  };

  // The top level, or a body that is being built.
  struct Frame {
    int id = 0;
    Interface* interface = nullptr;
    Function function;
    std::string prefix;
    UniqueNames names;
  };

  struct BuiltBody {
    FunctionName name;
    BuiltTensors results;
  };

  static std::string ArgumentName(size_t position);

  bool is_in_body() const { return frames_.size() > 1; }
  // The tensor as the innermost body names it.
  BuiltTensor Capture(BuiltTensor tensor);
  BuiltTensors Insert(NodeSpec spec, size_t first_function);

  Interface NewInterface(const BuiltTensors& inputs) const;
  BuiltBody AddBody(const std::string& name, Interface& interface, Body body);
  // Hands the captures to the node and its bodies, and adds it.
  BuiltTensors AddWithBodies(NodeSpec spec, const Interface& interface);

  Model& model_;
  Inference inference_;
  std::deque<Frame> frames_;  // From the top level inwards.
  int last_frame_id_ = 0;
  UniqueNames function_names_;
};

}  // namespace tensorctl
