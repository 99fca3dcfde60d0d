#include "tests/fuzz/graph_mutator.h"

#include <algorithm>

#include "lib/base/cast.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"
#include "tests/fuzz/chance.h"
#include "tests/fuzz/targets.h"

namespace tensorctl {
namespace {

constexpr int64_t kMostElements = 2048;
constexpr int64_t kDims[] = {0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 65};

class Mutator : Chance {
 public:
  Mutator(std::vector<Node>& nodes, bool is_function, uint32_t seed)
      : Chance(seed), nodes_(nodes), is_function_(is_function) {}

  void Mutate() {
    constexpr void (Mutator::*kChanges[])() = {
        &Mutator::ChangeElement, &Mutator::ChangeElement, &Mutator::ChangeElement, &Mutator::ChangeElement,
        &Mutator::ChangeShape,   &Mutator::ChangeShape,   &Mutator::ChangeExtent,  &Mutator::ChangeExtent,
        &Mutator::ChangeAttr,    &Mutator::ChangeAttr,    &Mutator::ChangeAttr,    &Mutator::ChangeDType,
        &Mutator::ChangeOp,      &Mutator::ChangeEdge,    &Mutator::AddOp,         &Mutator::InsertOp,
        &Mutator::InsertOp,      &Mutator::SwapInputs,    &Mutator::AddReader,     &Mutator::AddControlEdge};
    if (nodes_.empty()) AddOp();
    for (int64_t left = OneIn(2) ? 1 : 2 + Below(2); left > 0; --left) Accepts([&] { (this->*Pick(kChanges))(); });
  }

 private:
  Node& PickNode(bool constant) {
    std::vector<Node*> found;
    for (Node& node : nodes_) {
      if (constant ? node.op == "Const" : node.op != "Const" && node.op != "Identity") found.push_back(&node);
    }
    return *Pick(found);
  }

  // A function's nodes refer to an output by its name.
  std::string EdgeFrom(const Node& node, int64_t output = 0) {
    const OpDef* op = is_function_ ? FindOp(node.op) : nullptr;
    if (op == nullptr) return fmt::format("{}:{}", node.name, output);
    return fmt::format("{}:{}:{}", node.name, Pick(SignatureOf(*op).outputs).name, output);
  }

  std::string AnyEdge() {
    const Node& node = Pick(nodes_);
    return OneIn(2) && !node.inputs.empty() ? Pick(node.inputs) : EdgeFrom(node, OneIn(4) ? Below(3) : 0);
  }

  std::string Add(const char* op, std::vector<std::string> inputs) {
    return EdgeFrom(nodes_.emplace_back(Node{fmt::format("n{}", nodes_.size()), op, std::move(inputs)}));
  }

  std::string AddConstant(const Tensor& value) {
    std::string edge = Add("Const", {});
    SetValue(nodes_.back(), value);
    return edge;
  }

  DType AnyDType(DTypeSet allowed) {
    if (allowed.bits == 0) allowed = kPlainTypes | kStrings;
    for (;;) {
      if (const auto dtype = static_cast<DType>(Below(kDTypeCount)); allowed.contains(dtype)) return dtype;
    }
  }

  Shape AnyShape(int64_t least_dim) {
    Shape shape;
    for (int64_t rank = OneIn(2) ? Below(2) : Below(6); rank > 0; --rank) shape.Append(least_dim + Below(4));
    return shape;
  }

  static Tensor ValueOf(const Node& node) { return node.attrs.ConstantValue("value").ToTensor().Clone(); }

  static void SetValue(Node& node, const Tensor& value) {
    node.attrs.Set("value", Constant::Of(value));
    node.attrs.Set("dtype", value.dtype());
  }

  // Repeats or drops elements.
  static void Resize(Node& node, const Shape& shape) {
    Require(shape.size() <= kMostElements, "it would be too large");
    const Tensor old = ValueOf(node);
    Tensor value = Tensor::Zeros(old.dtype(), shape);
    for (int64_t i = 0; old.size() > 0 && i < value.size(); i += old.size())
      CopyElements(old, 0, value, i, std::min(old.size(), value.size() - i));
    SetValue(node, value);
  }

  static Tensor CastAny(const Tensor& value, DType dtype) {
    if (value.dtype() == DType::kString || dtype == DType::kString) return Tensor::Zeros(dtype, value.shape());
    return Cast(value.Reinterpreted(StorageType(value.dtype()), value.shape()), StorageType(dtype))
        .Reinterpreted(dtype, value.shape());
  }

  void ChangeElement() {
    Node& node = PickNode(true);
    Tensor value = ValueOf(node);
    if (value.size() == 0) return;
    const int64_t at = Below(value.size());
    const DType dtype = value.dtype();
    const Tensor element = dtype == DType::kString ? Tensor::Scalar(ChangedText(value.data<std::string>()[at]))
                           : kInts.contains(StorageType(dtype)) ? CastAny(Tensor::Scalar(AnyInt()), dtype)
                                                                : CastAny(Tensor::Scalar(AnyFloat()), dtype);
    FillElements(element, 0, value, at, OneIn(4) ? value.size() - at : 1);
    SetValue(node, value);
  }

  void ChangeShape() {
    Node& node = PickNode(true);
    Shape shape = node.attrs.ConstantValue("value").shape;
    if (shape.rank() <= 0 || OneIn(4)) {
      shape.Insert(static_cast<int>(Below(std::max(shape.rank(), 0) + 1)), Below(3));
    } else if (OneIn(4)) {
      shape.Erase(Below(shape.rank()));
    } else {
      // An empty tensor can have any other dimension at no cost.
      const int64_t axis = Below(shape.rank());
      shape.Set(axis, shape.size() == 0 ? std::max<int64_t>(AnyInt(), 0) : Pick(kDims));
    }
    Resize(node, shape);
  }

  // The same change to every constant, so that dimensions that have to agree still do.
  void ChangeExtent() {
    const Shape model = PickNode(true).attrs.ConstantValue("value").shape;
    const int64_t from = Pick(model.dims());
    const int64_t to = model.size() == 0 && from != 0 ? std::max<int64_t>(AnyInt(), 0) : Pick(kDims);
    for (Node& node : nodes_) {
      if (node.op != "Const") continue;
      std::vector<int64_t> dims = node.attrs.ConstantValue("value").shape.dims();
      if (dims.size() > 1 || OneIn(2)) std::ranges::replace(dims, from, to);
      Resize(node, Shape(dims));
    }
  }

  void ChangeDType() {
    const DType from = PickNode(true).attrs.Type("dtype");
    const DType to = from == DType::kInt32 && OneIn(2) ? DType::kInt64 : AnyDType({});
    for (Node& node : nodes_) {
      if (node.op == "Const" && node.attrs.Type("dtype") == from) SetValue(node, CastAny(ValueOf(node), to));
      for (const auto& [name, attr] : AttrMap(node.attrs)) {
        if (const auto* dtype = attr.get_if<DType>(); dtype != nullptr && *dtype == from) node.attrs.Set(name, to);
      }
    }
  }

  Attr AnyValue(const AttrSpec& spec, const Attr* old) {
    const std::string* text = old != nullptr ? old->get_if<std::string>() : nullptr;
    switch (spec.kind) {
      case AttrSpec::Kind::kString:
        return spec.allowed_strings.empty() ? ChangedText(text != nullptr ? *text : "") : Pick(spec.allowed_strings);
      case AttrSpec::Kind::kInt:
        return old != nullptr ? AnyInt() : 1 + Below(2);
      case AttrSpec::Kind::kFloat:
        return Cast(Tensor::Scalar(AnyFloat()), DType::kFloat32).scalar<float>();
      case AttrSpec::Kind::kBool:
        return OneIn(2);
      case AttrSpec::Kind::kType:
        return AnyDType(spec.allowed_dtypes);
      case AttrSpec::Kind::kShape:
        return OneIn(4)   ? Shape::Unknown()
               : OneIn(4) ? Shape{std::max<int64_t>(AnyInt(), -1)} + AnyShape(0)
                          : AnyShape(-1);
      default:
        return old != nullptr ? *old : Attr();
    }
  }

  void SetAttr(Node& node, const AttrSpec& spec) {
    const Attr* old = node.attrs.Find(spec.name);
    if (old == nullptr && spec.default_value) old = &*spec.default_value;
    if (!spec.is_list) return node.attrs.Set(spec.name, AnyValue(spec, old));
    AttrList list;
    if (old != nullptr && old->get_if<AttrList>() != nullptr) list = *old->get_if<AttrList>();
    if (list.empty()) {
      for (int64_t left = 1 + Below(4); left > 0; --left) list.push_back(AnyValue(spec, nullptr));
    } else if (OneIn(4)) {
      list.resize(Below(std::ssize(list) + 2), Attr(list.back()));
    } else {
      Attr& element = Pick(list);
      element = AnyValue(spec, &element);
    }
    node.attrs.Set(spec.name, list);
  }

  void ChangeAttr() {
    Node& node = PickNode(false);
    const OpDef* op = FindOp(node.op);
    if (op == nullptr) return;
    std::vector<AttrSpec> specs = SignatureOf(*op).attrs;
    if (!OneIn(8)) std::erase_if(specs, [](const AttrSpec& spec) { return spec.follows_inputs; });
    SetAttr(node, Pick(specs));
  }

  const OpDef& AnyOp() {
    static const std::vector<const OpDef*> ops = AllOps();
    return *Pick(ops);
  }

  void SetOp(Node& node, const OpDef& op) {
    node.op = op.name;
    for (const AttrSpec& spec : SignatureOf(op).attrs) {
      if (!spec.default_value && node.attrs.Find(spec.name) == nullptr) SetAttr(node, spec);
    }
  }

  // Prefers an op that takes the same inputs.
  void ChangeOp() {
    Node& node = PickNode(false);
    const OpDef* old = FindOp(node.op);
    const OpDef* op = &AnyOp();
    for (int left = 300; left > 0 && old != nullptr && op->inputs != old->inputs; --left) {
      const OpDef& other = AnyOp();
      if (SignatureOf(other).inputs.size() == SignatureOf(*old).inputs.size()) op = &other;
    }
    SetOp(node, *op);
  }

  void ChangeEdge() { Pick(PickNode(false).inputs) = AnyEdge(); }

  // These four mostly leave the graph valid, but no longer quite the pattern that a rewrite looks for.
  void InsertOp() {
    constexpr const char* kUnary[] = {"Identity", "Neg",  "Relu",   "Relu6",  "LeakyRelu",
                                      "Sigmoid",  "Tanh", "Square", "Softmax"};
    constexpr const char* kBinary[] = {"AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "BiasAdd"};
    const size_t reader = &PickNode(false) - nodes_.data();
    const size_t input = &Pick(nodes_[reader].inputs) - nodes_[reader].inputs.data();
    std::vector<std::string> operands = {nodes_[reader].inputs[input]};
    if (OneIn(2)) {
      Tensor numbers(DType::kFloat32, OneIn(2) ? Shape()
                                      : OneIn(2)
                                          ? AnyShape(1)
                                          : Shape{Pick(PickNode(true).attrs.ConstantValue("value").shape.dims())});
      for (float& number : numbers.mutable_values<float>()) number = static_cast<float>(Below(13) - 6) / 2;
      operands.insert(operands.begin() + Below(2), OneIn(3) ? AnyEdge() : AddConstant(numbers));
    }
    const std::string edge = Add(operands.size() == 1 ? Pick(kUnary) : Pick(kBinary), operands);
    nodes_[reader].inputs[input] = edge;
  }

  void SwapInputs() {
    Node& node = PickNode(false);
    std::swap(Pick(node.inputs), Pick(node.inputs));
  }

  void AddReader() { Add("Identity", {AnyEdge()}); }

  void AddControlEdge() {
    const std::string edge = "^" + Pick(nodes_).name;
    Pick(nodes_).inputs.push_back(edge);
  }

  // Its inputs are new constants of the right dtypes, and now and then a tensor that is there.
  void AddOp() {
    const OpDef& op = AnyOp();
    Node node;
    SetOp(node, op);
    const std::vector<ArgSpec>& inputs = SignatureOf(op).inputs;
    const Shape common = AnyShape(1);
    for (int i = 0; i < CountArgs(inputs, node.attrs); ++i) {
      DType dtype = DeclaredType(inputs, node.attrs, i);
      if (dtype == DType::kUnknown) dtype = DType::kInt32;
      if (kHandles.contains(dtype) || ArgAt(inputs, node.attrs, i).is_ref || (!nodes_.empty() && OneIn(8))) {
        node.inputs.push_back(AnyEdge());
        continue;
      }
      Tensor value(DType::kInt64, OneIn(2) ? common : AnyShape(1));
      for (int64_t& element : value.mutable_values<int64_t>()) element = Below(4);
      node.inputs.push_back(AddConstant(CastAny(value, dtype)));
    }
    node.name = fmt::format("n{}", nodes_.size());
    nodes_.push_back(std::move(node));
  }

  std::vector<Node>& nodes_;
  bool is_function_;
};

}  // namespace

void MutateGraph(Graph& graph, uint32_t seed) {
  const bool changes_function = !graph.functions.empty() && seed % 2 == 0;
  std::vector<Node>& nodes = changes_function ? graph.functions[seed / 2 % graph.functions.size()].nodes : graph.nodes;
  Accepts([&] { Mutator(nodes, changes_function, seed).Mutate(); });
}

}  // namespace tensorctl
