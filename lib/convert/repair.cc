#include <algorithm>

#include "lib/analysis/references.h"
#include "lib/base/place.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/fused/composites.h"
#include "lib/ops/removed.h"
#include "lib/passes/portable/channels_last.h"

namespace tensorctl {
namespace {

// Builds the nodes that take one node's place, each of its dtype and waiting for what it waited for.
class Legalizer {
 public:
  Legalizer(NodeEditor& editor, Node& node) : editor_(editor), node_(node), in_(DataInputs(node)) {}

  void Legalize() {
    if (Is(node_, OpRole::kComposite)) return Finish(Pieces());
    if (Is(node_, ops::kPrelu)) return Finish(Prelu(Input(0), Input(1)));
    if (Is(node_, ops::kTopK)) {
      const std::string k = Constant(Tensor::Scalar(static_cast<int32_t>(node_.attrs.Int("k"))));
      return editor_.Replace(node_, std::string(ops::kTopKV2.name), {Input(0), k}, node_.attrs);
    }
    if (const std::string_view successor = SuccessorOf(node_.op); !successor.empty())
      editor_.Replace(node_, std::string(successor), in_, node_.attrs);
  }

 private:
  const std::string& Input(size_t index) const {
    Require(index < in_.size(), "it has {} inputs, which is too few", in_.size());
    return in_[index];
  }

  std::string Add(const std::string& op, std::vector<std::string> inputs, AttrMap attrs = {}) {
    attrs.Set("T", TypeOf(node_));
    for (std::string& control : ControlInputs(node_)) inputs.push_back(std::move(control));
    return editor_.Add(node_.name + '/' + op, op, std::move(inputs), std::move(attrs));
  }

  std::string Constant(const Tensor& value) {
    return editor_.AddConstantBeside(Input(0), node_.name + "/Const", value);
  }

  void Finish(const std::string& result) { editor_.Replace(node_, "Identity", {result}, {{"T", TypeOf(node_)}}); }

  std::string Prelu(const std::string& x, const std::string& alpha) {
    const std::string positive = Add("Relu", {x});
    return Add("Sub", {positive, Add("Mul", {alpha, Add("Relu", {Add("Neg", {x})})})});
  }

  // The attributes that each piece does not have are dropped later, with all unknown ones.
  std::string Pieces() {
    OpNode complete{node_.name, FindOp(node_.op), node_.attrs};
    CompleteAttrs(complete, static_cast<int>(in_.size()));
    std::vector<std::string> values = in_;
    for (const Piece& piece : PiecesOf(complete, in_.size())) {
      std::vector<std::string> inputs;
      inputs.reserve(piece.operands.size());
      for (const size_t operand : piece.operands) inputs.push_back(values[operand]);
      values.push_back(piece.value                       ? Constant(piece.value)
                       : RowOf(piece.op).Is(ops::kPrelu) ? Prelu(inputs[0], inputs[1])
                                                         : Add(std::string(piece.op.name), inputs, piece.attrs));
    }
    return values.back();
  }

  NodeEditor& editor_;
  Node& node_;
  const std::vector<std::string> in_;
};

void DropUnknownAttrs(Node& node) {
  const OpDef* op = FindOp(node.op);
  if (op == nullptr) return;
  for (const auto& [name, attr] : AttrMap(node.attrs)) {
    const auto& known = SignatureOf(*op).attrs;
    if (!name.starts_with('_') && std::ranges::find(known, name, &AttrSpec::name) == known.end())
      node.attrs.Erase(name);
  }
}

// Repair drops nothing that could be fetched or run.
Roots EveryNode(Model& model) {
  const std::set<std::string> in_loops = NodesInLoops(model.graph);
  Roots roots;
  for (const Node& node : model.graph.nodes) {
    if (!in_loops.contains(node.name)) roots.nodes.push_back(node.name);
  }
  return roots;
}

}  // namespace

void RepairReferences(Graph& graph) {
  NodeEditor editor(graph);
  const auto gives_value = [&](const std::string& input) {
    const Node* source = editor.Find(input);
    return source != nullptr && FindOp(source->op) != nullptr && !GivesReference(*source);
  };
  for (Node* node : editor.Ordered()) {
    const std::vector<std::string> inputs = DataInputs(*node);
    const OpDef* op = OpOf(*node);
    if (op == nullptr || inputs.empty()) continue;
    if (op->has(kReferenceForm)) {
      if (op->Is(OpRole::kMerge) ? std::ranges::any_of(inputs, gives_value) : gives_value(inputs[0]))
        node->op = op->alias;
    } else if (const std::optional<OpHandle> plain = UpdateOfValue(*op);
               plain && inputs.size() == 2 && gives_value(inputs[0])) {
      editor.Replace(*node, std::string(plain->name), op->Is(ops::kAssign) ? std::vector{inputs[1]} : inputs,
                     {{"T", TypeOf(*node)}});
    }
  }
}

void Repair(Model& model, const PassOptions& options) {
  RepairReferences(model.graph);
  bool has_channels_first = false;
  EditEverywhere(model.graph, [&](NodeEditor& editor) {
    for (Node* node : editor.Ordered()) At(std::string(node->name), [&] { Legalizer(editor, *node).Legalize(); });
    for (Node* node : editor.Ordered()) {
      node->device.clear();
      DropUnknownAttrs(*node);
      has_channels_first =
          has_channels_first || (OpOf(*node) != nullptr && NeedsChannelsLast(*OpOf(*node), node->attrs));
    }
  });
  if (!has_channels_first) return;
  Roots roots = EveryNode(model);
  RunPortablePasses(model, roots, kRepairing, options);
}

}  // namespace tensorctl
