#include "lib/formats/onnx/read_onnx.h"

#include <algorithm>

#include "lib/analysis/call_budget.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/wire.h"
#include "lib/formats/onnx/node_call.h"
#include "lib/formats/onnx/schema.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace onnx {
namespace {

constexpr int64_t kOldestReadOpset = 11;
constexpr int64_t kNewestReadOpset = 25;

const OnnxOperator* FindOperator(std::string_view name) {
  for (const auto table : {ArithmeticOperators, ArrayOperators, ControlOperators, LayerOperators}) {
    const auto row = std::ranges::find(table(), name, &OnnxOperator::name);
    if (row != table().end()) return &*row;
  }
  return nullptr;
}

// Finds all the operators that we lack, and makes the tables.
void Survey(const GraphWalk& top, const OnnxGraph& graph, int depth, std::set<std::string>& missing) {
  Require(depth <= kMostNestedCalls, "its graphs are nested more than {} deep", kMostNestedCalls);
  for (const OnnxNode& node : graph.nodes) {
    const OnnxOperator* row = FindOperator(node.op);
    if (row == nullptr) missing.insert(node.op);
    if (row != nullptr && row->op == "LookupTableFindV2") {
      NodeCall call(top, node, row->op);
      top.reading().tables[node.message.data()] = At(node.name, [&] { return AddTable(call); });
    }
    for (const auto& [name, attribute] : node.attributes)
      Survey(top, DecodeOnnxGraph(FindView(attribute, kAttributeGraph)), depth + 1, missing);
  }
}

int64_t OpsetOf(std::string_view model) {
  int64_t opset = 0;
  for (const std::string_view entry : FindViews(model, kOpsetImport)) {
    const std::string_view domain = FindView(entry, kOpsetDomain);
    if (domain.empty() || domain == "ai.onnx") opset = FindInt(entry, kOpsetVersion);
  }
  if (opset == 0) FailUnsupported("it is an ONNX model that names no opset: a very old one, or one that was cut short");
  if (opset < kOldestReadOpset || opset > kNewestReadOpset)
    FailUnsupported("ONNX opset {} is not supported, only {} to {}", opset, kOldestReadOpset, kNewestReadOpset);
  return opset;
}

std::string_view WithoutPort(std::string_view name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

}  // namespace

const Expr& GraphWalk::Find(std::string_view name) const {
  for (const GraphWalk* walk = this; walk != nullptr; walk = walk->outer_) {
    if (const auto found = walk->values_.find(name); found != walk->values_.end()) return found->second;
  }
  Fail("{} is used before anything computes it", name);
}

void GraphWalk::Define(std::string_view name, const Expr& value) {
  values_[name] = value;
  if (outer_ == nullptr) reading_.builder.AddAlias(name, value);
}

void GraphWalk::Lower(const OnnxNode& node) {
  GraphBuilder& builder = reading_.builder;
  const OnnxOperator& row = *FindOperator(node.op);
  const std::string_view scope = WithoutPort(node.outputs.empty() ? node.name : node.outputs[0]).substr(0, 200);
  const std::string name = builder.UniqueName(scope);
  const Exprs results = At(fmt::format("{} ({})", node.name.empty() ? scope : node.name, node.op), [&] {
    const GraphBuilder::Scope inside(builder, scope);
    NodeCall call(*this, node, row.op);
    Exprs lowered = row.lower(call);
    call.RefuseUnreadAttributes();
    for (size_t k = lowered.size(); k < node.outputs.size(); ++k) {
      if (!node.outputs[k].empty()) FailUnsupported("its output {} is not supported", k);
    }
    lowered.resize(std::min(lowered.size(), node.outputs.size()));
    return lowered;
  });
  if (results.empty()) return;
  // Later nodes use the named one, so that feeding it cuts the graph there.
  const OpHandle identity = results.size() == 1 ? ops::kIdentity : ops::kIdentityN;
  const BuiltTensors named = builder.AddNode({name, &RowOf(identity), {results.begin(), results.end()}});
  for (size_t k = 0; k < named.size(); ++k) {
    Expr result = results[k];
    result.name = named[k].name;
    result.body = named[k].body;
    if (!node.outputs[k].empty()) Define(node.outputs[k], result);
  }
}

Exprs GraphWalk::Run(const OnnxGraph& graph, const Exprs& arguments) {
  GraphBuilder& builder = reading_.builder;
  for (const std::string_view message : graph.initializers) {
    const std::string_view name = FindView(message, kTensorName);
    const Tensor value = At(name, [&] { return DecodeOnnxTensor(message, reading_.file, reading_.external); });
    Define(name, {builder, builder.AddConstant(WithoutPort(name), value)});
  }
  Require(outer_ == nullptr || arguments.size() == graph.inputs.size(), "its body takes {}, but is given {}",
          Counted(std::ssize(graph.inputs), "input"), arguments.size());
  for (size_t k = 0; k < graph.inputs.size(); ++k) {
    const OnnxValue& input = graph.inputs[k];
    if (outer_ != nullptr) {
      Define(input.name, arguments[k]);
    } else if (!values_.contains(input.name)) {
      Require(input.dtype != DType::kUnknown, "input {} has no type", input.name);
      Define(input.name, {builder, builder.AddPlaceholder(WithoutPort(input.name), input.dtype, input.shape)});
      reading_.model.signatures[0].inputs.push_back(
          {std::string(input.name), Find(input.name).name + ":0", input.dtype, input.shape});
    }
  }
  for (const OnnxNode& node : graph.nodes) Lower(node);
  Exprs outputs;
  for (const OnnxValue& output : graph.outputs) outputs.push_back(Find(output.name));
  return outputs;
}

}  // namespace onnx

bool IsOnnxModel(const ModelFile& file) { return !file.proto() && IsOnnx(file.bytes().view); }

void DecodeOnnx(const Bytes& file, const onnx::ExternalFiles& external, Model& model) {
  model.format = "ONNX model";
  model.may_reorder_axes = true;
  model.signatures.push_back({"serving_default", "tensorflow/serving/predict"});
  onnx::OnnxReading reading{file, external, onnx::OpsetOf(file.view), model, GraphBuilder(model)};
  const onnx::OnnxGraph graph = onnx::DecodeOnnxGraph(FindView(file.view, onnx::kModelGraph));
  onnx::GraphWalk walk(reading, nullptr);
  std::set<std::string> missing;
  onnx::Survey(walk, graph, 0, missing);
  if (!missing.empty()) {
    FailUnsupported("it is an ONNX model with {} that tensorctl lacks: {}; run it with ONNX Runtime",
                    Counted(std::ssize(missing), "operator"),
                    JoinNames(std::vector(missing.begin(), missing.end()), 40));
  }
  const Exprs outputs = walk.Run(graph, {});
  for (size_t k = 0; k < outputs.size(); ++k) {
    model.signatures[0].outputs.push_back({std::string(graph.outputs[k].name),
                                           ToString(TensorName::Parse(outputs[k].name)), outputs[k].dtype(),
                                           outputs[k].shape()});
  }
}

void ReadOnnx(const ModelFile& file, const LoadOptions& options, Model& model) {
  if (!options.checkpoint.empty())
    Fail(ErrorKind::kUsage, "an ONNX model holds its weights, so it takes no --checkpoint");
  std::map<std::string_view, Bytes> mapped;
  const auto external = [&](std::string_view location) {
    if (!mapped.contains(location)) mapped[location] = MapFile(PathInside(model.folder, location, model.file));
    return mapped[location];
  };
  DecodeOnnx(file.bytes(), external, model);
}

}  // namespace tensorctl
