// Walks a canonical flow, and has each node's row add the target's ops.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/convert/rewrites.h"
#include "lib/export/refusals.h"
#include "lib/export/target.h"

namespace tensorctl::exporter {

struct Lowering {
  const Target& target;
  const std::map<std::string, TableEntries>& tables;  // Those that no run changes.
  TargetModel model;
  std::vector<Refusal> refusals;

  int graph = 0;          // That nodes are added to.
  std::string outermost;  // The main flow's node that is being lowered.
  std::unordered_multimap<size_t, TensorId> constants;
  std::map<std::string, TensorId> conversions;  // Of the current graph and those that it can see.
};

// Leaves `refusals` empty if the model is whole.
void LowerModel(Lowering& lowering, const Flow& flow);

// A node that is being lowered. All that it adds goes to the current graph.
class LoweringCall : public NodeView {
 public:
  LoweringCall(Lowering& lowering, const NodeView& view, std::vector<Values>& values)
      : NodeView(view), lowering_(lowering), values_(values) {}

  Lowering& lowering() const { return lowering_; }
  const Target& target() const { return lowering_.target; }
  std::string_view op() const { return target().RowFor(node())->target_op; }
  TargetTensor& tensor(TensorId id) const { return lowering_.model.tensors[id]; }

  Value ValueOf(Port port) const;
  Value Laid(int input) const { return ValueOf(port(input)); }  // In whatever order of axes it has.
  // With its axes in that order, or in the flow's own.
  TensorId InOrder(const Value& value, const Ints& order = {});
  bool HasInOrder(const Value& value) const;  // In the flow's own, with no further transpose.
  TensorId Input(int input) { return InOrder(Laid(input)); }
  TensorId InputAs(int input, DType dtype) { return CastTo(Input(input), dtype); }
  TensorIds Inputs();

  TensorId Constant(const Tensor& value) const;
  TensorId Constant(const Ints& values, DType dtype) const;
  TensorId Scalar(double value, DType dtype) const;
  TensorId CastTo(TensorId id, DType dtype);

  // Adds an op that has one result. Unless it is stated, that has the first input's dtype and an unknown shape; the
  // node's own results get their shapes later.
  TensorId Emit(std::string_view op, TensorIds inputs, AttrMap attrs = {});
  TensorId EmitAs(const TensorInfo& result, std::string_view op, TensorIds inputs, AttrMap attrs = {});
  TensorIds EmitAll(std::span<const TensorInfo> results, TargetNode node);
  TensorId EmitConversion(TensorId from, DType dtype, Quantization quantization = {});

  // Gives a later node its value, so that it is not lowered itself.
  void Define(const NodeView& later, Value value);

  // Adds a graph, whose inputs are like `arguments` and whose outputs `build` returns.
  int AddGraph(std::string_view role, std::span<const TensorInfo> arguments,
               FunctionRef<TensorIds(const TensorIds&)> build);
  // Lowers one of the node's bodies into the current graph. The results have the flow's order of axes.
  TensorIds Inline(int body, const TensorIds& arguments);
  // The same tensors, with a copy for each that the current graph does not compute, or that is there twice.
  TensorIds AsOutputs(TensorIds ids);

 private:
  TensorId Once(const std::string& key, FunctionRef<TensorId()> make);

  Lowering& lowering_;
  std::vector<Values>& values_;  // By node.
};

// The rows of both targets use these.
Values LowerUnchanged(LoweringCall& call);
void RequireFreeRandomNumbers(const LoweringCall& call);
Values LowerTable(LoweringCall& call);
const TableEntries& TableAt(LoweringCall& call, int input);
Values LowerFakeQuantization(LoweringCall& call);
inline bool IsOfFloats(const NodeView& view, const Target& /*target*/) { return !kInts.contains(view.dtype()); }
bool TakesFakeQuantization(const NodeView& view, const Target& target);

// The operand of a Reshape to that shape, if it can be a constant: at most one length is free.
std::optional<Ints> FixedReshape(const Shape& shape);
Shape Permuted(const Shape& shape, const Ints& order);

}  // namespace tensorctl::exporter
