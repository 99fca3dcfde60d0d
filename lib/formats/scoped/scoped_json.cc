#include "lib/formats/scoped/scoped_json.h"

#include <algorithm>
#include <map>

#include "lib/analysis/names.h"
#include "lib/analysis/real_outputs.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/scoped/fields.h"
#include "lib/formats/scoped/scoped_builder.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

constexpr int kVersion = 1;
constexpr int kProducerVersion = 134;  // That of TensorFlow 1.15, whose graphs these are.

using Scope = ScopedBuilder::Scope;
using Tensors = std::vector<ScopedTensor>;

enum class Reuse { kNo, kYes, kAuto };

struct VariableScope {
  std::string prefix;  // Empty, or ending in "/".
  Reuse reuse = Reuse::kNo;
};

std::string NameOf(const Json& node, const std::string& fallback) {
  if (!node.contains("name")) return fallback;
  const std::string& name = TextFromJson(node["name"], "name");
  Require(!name.empty(), "its name is empty");
  return name;
}

DType DTypeOf(const Json& node, DType fallback) {
  return node.contains("dtype") ? DTypeFromJson(node["dtype"]) : fallback;
}

const Json& InputsOf(const Json& node, size_t count) {
  Require(node["inputs"].is_array() && node["inputs"].size() == count, "inputs must be a list of {}", count);
  return node["inputs"];
}

const OpDef& OpNamed(const std::string& name) {
  const OpDef* op = FindOp(name);
  if (op != nullptr && !op->is_internal()) return *op;
  std::vector<std::string_view> known = {"constant",       "placeholder", "variable",      "get_variable", "name_scope",
                                         "variable_scope", "slice",       "sparse_tensor", "to_dense"};
  for (const OpDef* other : AllOps()) known.push_back(other->name);
  const std::vector<std::string> near = NearestNames(name, known);
  FailUnsupported("there is no op {} here{}", name, near.empty() ? "" : "; the nearest are " + JoinNames(near));
}

class Reader {
 public:
  Reader(std::string_view text, Model& model) : model_(model), builder_(model), lines_(NodeLines(text)) {}

  void ReadDocument(const Json& document) {
    if (document["tensorctl_graph"] != kVersion) {
      FailUnsupported("tensorctl_graph is {:.20}, but only version {} is known", document["tensorctl_graph"].dump(),
                      kVersion);
    }
    CheckKeys(document, "tensorctl_graph nodes", "outputs $schema");
    model_.graph.producer_version = kProducerVersion;
    ReadNodes(document, "", {});
    const Json outputs = document.value("outputs", Json::object());
    Require(outputs.is_object(), "outputs must be an object, from keys to ids");
    for (const auto& item : outputs.items()) {
      const ScopedTensor tensor =
          At("outputs." + item.key(), [&] { return Resolve(TextFromJson(item.value(), "it")); });
      signature_.outputs.push_back({item.key(), ToString(TensorName::Parse(tensor.name)), tensor.dtype()});
    }
    if (outputs.empty()) {
      for (const std::string& tensor : RealOutputs(model_.graph, NodeIndex(model_.graph.nodes)))
        signature_.outputs.push_back({tensor, tensor});
    }
    model_.signatures.push_back(std::move(signature_));
  }

 private:
  struct Definition {
    Tensors outputs;  // Of a sparse tensor: its indices, values and dense shape.
    bool is_sparse = false;
    std::string place;
  };

  struct SharedVariable {
    ScopedTensor value;
    Shape shape;
    std::string place;
  };

  void ReadNodes(const Json& parent, const std::string& path, const VariableScope& variables) {
    const Json& nodes = parent["nodes"];
    Require(nodes.is_array(), "{}nodes must be a list", path);
    for (size_t i = 0; i < nodes.size(); ++i) {
      const Json& node = nodes[i];
      const std::string node_path = fmt::format("{}nodes[{}]", path, i);
      Require(node.is_object() && node.contains("op") && node["op"].is_string(), "{} must be an object with an \"op\"",
              node_path);
      const int line = next_line_ < lines_.size() ? lines_[next_line_++] : 0;
      builder_.set_line(line);
      place_ = fmt::format("line {} ({})", line, node_path);
      if (node["op"] != "name_scope" && node["op"] != "variable_scope") {
        At(place_, [&] { Define(node, variables); });
        continue;
      }
      std::optional<Scope> scope;
      const VariableScope inner = At(place_, [&] { return Enter(node, variables, scope); });
      ReadNodes(node, node_path + '.', inner);
    }
  }

  VariableScope Enter(const Json& node, VariableScope variables, std::optional<Scope>& scope) {
    const bool is_variable_scope = node["op"] == "variable_scope";
    CheckKeys(node, "op name nodes", is_variable_scope ? "reuse" : "");
    scope.emplace(builder_, NameOf(node, ""));
    if (!is_variable_scope) return variables;
    variables.prefix += NameOf(node, "") + '/';
    const Json reuse = node.value("reuse", Json(false));
    Require(reuse.is_boolean() || reuse == "auto", "reuse must be true or \"auto\"");
    if (reuse != false) variables.reuse = reuse == "auto" ? Reuse::kAuto : Reuse::kYes;
    return variables;
  }

  void Define(const Json& node, const VariableScope& variables) {
    Definition definition{Build(node, variables), node["op"] == "sparse_tensor", place_};
    if (!node.contains("id")) return;
    const std::string& id = TextFromJson(node["id"], "id");
    Require(!id.empty() && id.find(':') == std::string::npos, "the id \"{}\" is empty or has a colon", id);
    const auto [entry, is_new] = definitions_.try_emplace(id, std::move(definition));
    Require(is_new, "the id \"{}\" is taken, at {}", id, entry->second.place);
  }

  Tensors Build(const Json& node, const VariableScope& variables) {
    const std::string& op = TextFromJson(node["op"], "op");
    if (op == "constant") return {AddConstant(node)};
    if (op == "placeholder") return {AddPlaceholder(node)};
    if (op == "variable") return {AddVariable(node)};
    if (op == "get_variable") return {GetVariable(node, variables)};
    if (op == "+" || op == "-" || op == "*" || op == "/") return AddArithmetic(node, op[0]);
    if (op == "slice") return AddSlice(node);
    if (op == "sparse_tensor") return AddSparseTensor(node);
    if (op == "to_dense") return {AddToDense(node)};
    return AddOp(node, OpNamed(op));
  }

  const Definition& Find(const std::string& id) const {
    const auto found = definitions_.find(id);
    Require(found != definitions_.end(), "no node before this has the id \"{}\"", id);
    return found->second;
  }

  ScopedTensor Resolve(const std::string& reference) const {
    const TensorName name = TensorName::Parse(reference);
    const Definition& definition = Find(std::string(name.node));
    Require(!definition.is_sparse, "{} is a sparse tensor; pass it through to_dense", reference);
    Require(name.output >= 0 && name.output < std::ssize(definition.outputs), "{} is not among the {} of {}", reference,
            Counted(std::ssize(definition.outputs), "output"), name.node);
    return definition.outputs[name.output];
  }

  Tensor Value(const Json& value, DType dtype) const { return ValueFromJson(value, dtype, model_.folder); }

  ScopedTensor AddConstant(const Json& node) {
    CheckKeys(node, "op value", "id name dtype shape");
    const Tensor value = Value(node["value"], DTypeOf(node, DType::kUnknown));
    return builder_.AddConstant(NameOf(node, "Const"), value,
                                node.contains("shape") ? ShapeFromJson(node["shape"]) : value.shape());
  }

  ScopedTensor AddPlaceholder(const Json& node) {
    CheckKeys(node, "op dtype", "id name shape");
    const Shape shape = ShapeFromJson(node.value("shape", Json()));
    ScopedTensor tensor = builder_.Add(NameOf(node, "Placeholder"), "Placeholder", {},
                                       {{"dtype", DTypeFromJson(node["dtype"])}, {"shape", shape}});
    if (node.contains("id"))
      signature_.inputs.push_back({TextFromJson(node["id"], "id"), tensor.name + ":0", tensor.dtype(), shape});
    return tensor;
  }

  ScopedTensor AddVariable(const Json& node) {
    CheckKeys(node, "op value", "id name dtype");
    const Tensor value = Value(node["value"], DTypeOf(node, DType::kUnknown));
    const Scope scope(builder_, NameOf(node, "Variable"));
    return builder_.FinishVariable(builder_.AddConstant("initial_value", value), value.shape());
  }

  ScopedTensor GetVariable(const Json& node, const VariableScope& variables) {
    CheckKeys(node, "op name", "id shape dtype initializer");
    const std::string name = variables.prefix + NameOf(node, "");
    const DType dtype = DTypeOf(node, DType::kFloat32);
    const Tensor initial = node.contains("initializer") ? Value(node["initializer"], dtype) : Tensor();
    const Shape shape =
        node.contains("shape") || !initial ? ShapeFromJson(node.value("shape", Json())) : initial.shape();
    if (const auto found = shared_.find(name); found != shared_.end()) {
      const SharedVariable& shared = found->second;
      Require(variables.reuse != Reuse::kNo,
              "variable {} was made at {}; to share it, set \"reuse\" to true or \"auto\" on a variable_scope", name,
              shared.place);
      Require(Compatible(shape, shared.shape) && dtype == shared.value.dtype(),
              "cannot reuse variable {} as {} {}: it was made as {} {} at {}", name, dtype, shape, shared.value.dtype(),
              shared.shape, shared.place);
      return shared.value;
    }
    Require(variables.reuse != Reuse::kYes,
            "cannot reuse variable {}, which does not exist; \"reuse\": \"auto\" would make it", name);
    Require(shape.is_known(), "variable {} needs a shape that is fully known, or an initializer", name);
    const Scope top_level(builder_, "");
    const Scope scope(builder_, name);
    const auto add_initializer = [&] {
      const Scope inner(builder_, "Initializer");
      return initial ? builder_.AddConstant("Const", initial, shape) : builder_.AddDefaultInitializer(dtype, shape);
    };
    return shared_.try_emplace(name, SharedVariable{builder_.FinishVariable(add_initializer(), shape), shape, place_})
        .first->second.value;
  }

  // A literal becomes a constant named after its argument, in the dtype that the op or the other inputs call for.
  Tensors ReadInputs(const Json& given, const OpDef& op, AttrMap attrs) {
    Require(given.is_array(), "inputs must be a list");
    const int count = static_cast<int>(given.size());
    OpNode node{"", &op, attrs};
    CompleteAttrs(node, count);
    const std::vector<ArgSpec>& args = SignatureOf(op).inputs;
    Tensors inputs(count);
    for (const bool wants_literals : {false, true}) {
      for (int i = 0; i < count; ++i) {
        if (given[i].is_string() == wants_literals) continue;
        const ArgSpec& arg = ArgAt(args, node.attrs, i);
        const DType* bound = attrs.FindAs<DType>(arg.type_attr);
        std::string name = ArgName(args, node.attrs, i);
        std::ranges::replace(name, '[', '_');
        std::erase(name, ']');
        inputs[i] = At(name, [&] {
          return wants_literals ? builder_.AddConstant(name, Value(given[i], bound != nullptr ? *bound : arg.dtype))
                                : Resolve(TextFromJson(given[i], "it"));
        });
        if (bound == nullptr && !arg.type_attr.empty()) attrs.Set(arg.type_attr, inputs[i].dtype());
      }
    }
    return inputs;
  }

  Tensors AddOp(const Json& node, const OpDef& op) {
    CheckKeys(node, "op", "id name inputs attrs");
    AttrMap attrs;
    const Json given = node.value("attrs", Json::object());
    Require(given.is_object(), "attrs must be an object");
    const std::vector<AttrSpec>& specs = SignatureOf(op).attrs;
    for (const auto& item : given.items()) {
      const auto spec = std::ranges::find(specs, item.key(), &AttrSpec::name);
      Require(spec != specs.end(), "{} has no attribute {}; it has {}", op.name, item.key(), op.attrs);
      attrs.Set(item.key(), At(item.key(), [&] { return AttrFromJson(item.value(), *spec, model_.folder); }));
    }
    const Scope scope(builder_, NameOf(node, std::string(op.name)));
    return builder_.Finish(op.name, ReadInputs(node.value("inputs", Json::array()), op, attrs), attrs);
  }

  Tensors AddArithmetic(const Json& node, char sign) {
    CheckKeys(node, "op inputs", "id name");
    const Scope scope(builder_, NameOf(node, sign == '+'   ? "add"
                                             : sign == '-' ? "sub"
                                             : sign == '*' ? "mul"
                                                           : "truediv"));
    std::string op = sign == '+' ? "AddV2" : sign == '-' ? "Sub" : sign == '*' ? "Mul" : "RealDiv";
    Tensors inputs = ReadInputs(InputsOf(node, 2), OpNamed(op), {});
    const DType dtype = inputs[0].dtype();
    if (sign == '+' && dtype == DType::kString) op = "Add";
    if (sign == '/' && kInts.contains(dtype) && inputs[1].dtype() == dtype) {
      const DType wide = SizeOf(dtype) > 2 ? DType::kFloat64 : DType::kFloat32;
      for (ScopedTensor& input : inputs) input = builder_.Add("Cast", "Cast", {input}, {{"DstT", wide}});
    }
    return builder_.Finish(op, inputs);
  }

  Tensors AddSlice(const Json& node) {
    CheckKeys(node, "op inputs index", "id name");
    const SliceIndex index = ParseSliceIndex(TextFromJson(node["index"], "index"));
    const Scope scope(builder_, NameOf(node, "strided_slice"));
    Tensors inputs = ReadInputs(InputsOf(node, 1), OpNamed("Identity"), {});
    for (const auto* bound : {&index.begin, &index.end, &index.strides})
      inputs.push_back(builder_.AddConstant("stack", Tensor::Vector(*bound)));
    return builder_.Finish("StridedSlice", inputs, index.masks);
  }

  Tensors AddSparseTensor(const Json& node) {
    CheckKeys(node, "op indices values dense_shape", "id name");
    const Scope scope(builder_, NameOf(node, "SparseTensor"));
    const auto part = [&](const char* key, DType dtype) {
      return At(key, [&] {
        return node[key].is_string() ? Resolve(TextFromJson(node[key], key))
                                     : builder_.AddConstant(key, Value(node[key], dtype));
      });
    };
    return {part("indices", DType::kInt64), part("values", DType::kUnknown), part("dense_shape", DType::kInt64)};
  }

  ScopedTensor AddToDense(const Json& node) {
    CheckKeys(node, "op inputs", "id name");
    const Definition& sparse = Find(TextFromJson(InputsOf(node, 1)[0], "the input"));
    Require(sparse.is_sparse, "its input is not a sparse_tensor");
    const Tensors& parts = sparse.outputs;
    const ScopedTensor zero = builder_.AddConstant("zeros", Tensor::Zeros(parts[1].dtype(), {}));
    return builder_.Add(NameOf(node, "SparseToDense"), "SparseToDense", {parts[0], parts[2], parts[1], zero});
  }

  Model& model_;
  ScopedBuilder builder_;
  Signature signature_{.key = "serving_default"};
  std::map<std::string, Definition> definitions_;  // By id.
  std::map<std::string, SharedVariable> shared_;   // Those of get_variable, by full name.
  std::vector<int> lines_;
  size_t next_line_ = 0;
  std::string place_;  // Of the node being read.
};

}  // namespace

bool IsScopedJson(const ModelFile& file) { return file.HasJsonKey("tensorctl_graph"); }

void ReadScopedJson(const ModelFile& file, const LoadOptions& /*options*/, Model& model) {
  model.format = "scoped JSON";
  Reader(file.bytes().view, model).ReadDocument(file.json());
}

}  // namespace tensorctl
