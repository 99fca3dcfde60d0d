#include <algorithm>

#include "lib/analysis/composites.h"
#include "lib/base/place.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

// Builds the nodes that take one node's place, each of its dtype and waiting for what it waited for.
class Legalizer {
 public:
  Legalizer(NodeEditor& editor, Node& node) : editor_(editor), node_(node), in_(DataInputs(node)) {}

  void Legalize() {
    if (IsComposite(node_.op)) return Finish(Pieces());
    if (node_.op == "Prelu") return Finish(Prelu(Input(0), Input(1)));
    if (node_.op == "TopK") {
      const std::string k = Constant(Tensor::Scalar(static_cast<int32_t>(node_.attrs.Int("k"))));
      return editor_.Replace(node_, "TopKV2", {Input(0), k}, node_.attrs);
    }
    for (std::string_view prefix :
         {"BatchFFT", "BatchIFFT", "BatchMatrix", "BatchCholesky", "BatchSvd", "BatchSelfAdjointEigV2"}) {
      if (node_.op.starts_with(prefix)) return editor_.Replace(node_, node_.op.substr(5), in_, node_.attrs);
    }
  }

  // TensorFlow's CPU kernels for these take only channels last.
  void PutChannelsLast() {
    const auto* format = node_.attrs.FindAs<std::string>("data_format");
    if (format == nullptr || (*format != "NCHW" && *format != "NCDHW")) return;
    const bool has_window = node_.attrs.Find("strides") != nullptr;
    if (!has_window && node_.op != "DepthToSpace" && node_.op != "SpaceToDepth") return;
    const bool is_3d = *format == "NCDHW";
    const std::vector<int32_t> to_last = is_3d ? std::vector{0, 2, 3, 4, 1} : std::vector{0, 2, 3, 1};
    const std::vector<int32_t> to_first = is_3d ? std::vector{0, 4, 1, 2, 3} : std::vector{0, 3, 1, 2};

    AttrMap attrs = node_.attrs;
    attrs.Set("data_format", std::string(is_3d ? "NDHWC" : "NHWC"));
    for (const char* name : {"strides", "ksize", "dilations", "explicit_paddings"}) {
      if (attrs.Find(name) == nullptr) continue;
      std::vector<int64_t> values = attrs.Ints(name);
      const auto per_axis = std::ssize(values) / std::ssize(to_last);
      std::rotate(values.begin() + per_axis, values.begin() + 2 * per_axis, values.end());
      attrs.Set(name, Attr::ListOf(values));
    }
    std::vector<std::string> inputs = in_;
    const std::string order = Constant(Tensor::Vector(to_last));
    const bool is_transposed = node_.op.find("BackpropInput") != std::string::npos;
    const size_t image = is_transposed ? 2 : 0;
    inputs.at(image) = Add("Transpose", {Input(image), order});
    if (is_transposed) {
      const DType index = attrs.Find("Tshape") != nullptr ? attrs.Type("Tshape") : DType::kInt32;
      inputs[0] = editor_.Add(node_.name + "/sizes", "Gather", {Input(0), order},
                              {{"Tparams", index}, {"Tindices", DType::kInt32}});
    }
    Finish(Add("Transpose", {Add(node_.op, inputs, attrs), Constant(Tensor::Vector(to_first))}));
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
    for (const Piece& piece : PiecesOf(node_.op, complete.attrs, in_.size())) {
      std::vector<std::string> inputs;
      inputs.reserve(piece.operands.size());
      for (const size_t operand : piece.operands) inputs.push_back(values[operand]);
      values.push_back(piece.value           ? Constant(piece.value)
                       : piece.op == "Prelu" ? Prelu(inputs[0], inputs[1])
                                             : Add(piece.op, inputs, piece.attrs));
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

}  // namespace

void RepairReferences(Graph& graph) {
  NodeEditor editor(graph);
  const auto gives_value = [&](const std::string& input) {
    const Node* source = editor.Find(input);
    return source != nullptr && FindOp(source->op) != nullptr && !GivesReference(*source);
  };
  for (Node* node : editor.Ordered()) {
    const std::vector<std::string> inputs = DataInputs(*node);
    if (node->op.starts_with("Ref") && FindOp(node->op.substr(3)) != nullptr) {
      const bool is_merge = node->op == "RefMerge";
      if (!inputs.empty() && (is_merge ? std::ranges::any_of(inputs, gives_value) : gives_value(inputs[0])))
        node->op.erase(0, 3);
    } else if (inputs.size() == 2 && gives_value(inputs[0])) {
      if (node->op == "Assign") editor.Replace(*node, "Identity", {inputs[1]}, {{"T", TypeOf(*node)}});
      if (node->op == "AssignAdd" || node->op == "AssignSub")
        editor.Replace(*node, node->op.substr(6), inputs, {{"T", TypeOf(*node)}});
    }
  }
}

void Repair(Graph& graph) {
  RepairReferences(graph);
  EditEverywhere(graph, [](NodeEditor& editor) {
    for (Node* node : editor.Ordered()) At(std::string(node->name), [&] { Legalizer(editor, *node).Legalize(); });
    for (Node* node : editor.Ordered())
      At(std::string(node->name), [&] { Legalizer(editor, *node).PutChannelsLast(); });
    for (Node* node : editor.Ordered()) {
      node->device.clear();
      DropUnknownAttrs(*node);
    }
  });
}

}  // namespace tensorctl
