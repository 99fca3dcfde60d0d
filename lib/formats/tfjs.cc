#include "lib/formats/tfjs.h"

#include <algorithm>
#include <set>

#include "lib/analysis/node_index.h"
#include "lib/base/cast.h"
#include "lib/base/place.h"
#include "lib/codecs/json.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/formats/proto/meta_graph_proto.h"
#include "lib/formats/proto/transcode.h"
#include "lib/formats/tfjs_weights.h"
#include "lib/ops/handles.h"
#include "lib/ops/unsupported.h"

namespace tensorctl {
namespace {

using Weights = std::map<std::string, Tensor>;

constexpr std::string_view kInitializerScope = "tfjs_initializer/";

// The manifest has no 64-bit types, so each weight is widened back to what its node says.
void FillConstants(const Weights& weights, std::vector<Node>& nodes) {
  for (Node& node : nodes) {
    if (!Is(node, ops::kConst)) continue;
    At(node.name, [&] {
      const auto weight = weights.find(node.name);
      if (weight != weights.end()) {
        const DType dtype = node.attrs.Find("dtype") != nullptr ? node.attrs.Type("dtype") : weight->second.dtype();
        node.attrs.Set("dtype", dtype);
        node.attrs.Set("value", Constant::Of(Cast(weight->second, dtype)));
        return;
      }
      const Constant& own = node.attrs.ConstantValue("value");
      Require(!own.elements || own.elements.size() > 0 || own.shape.size() == 0,
              "the constant has no values, and the weight manifest does not list it");
    });
  }
}

Graph ReadTopology(const Json& topology, const Weights& weights) {
  const Bytes wire = Bytes::Of(JsonToWire("GraphDef", topology.dump(), UnknownFields::kSkip));
  Graph graph = DecodeGraph(wire.view, wire);
  FillConstants(weights, graph.nodes);
  for (Function& function : graph.functions) FillConstants(weights, function.nodes);
  return graph;
}

// The node that holds the resource which `name` hands on.
std::string ResourceBehind(const Graph& graph, std::string name) {
  for (size_t steps = 0; steps < graph.nodes.size(); ++steps) {
    const auto node = std::ranges::find(graph.nodes, TensorName::Parse(name).node, &Node::name);
    if (node == graph.nodes.end() || !Is(*node, ops::kIdentity) || node->inputs.empty()) break;
    name = node->inputs[0];
  }
  return name;
}

// From the main graph's placeholders for tables to the initializer's tensors. Newer converters pair them
// by number, and older ones by name.
std::map<std::string, std::string> PairResources(const Json& document, const Json& signature,
                                                 const Graph& initializer) {
  std::map<std::string, std::string> pairs;
  for (const Node& node : initializer.nodes) {
    if (MakesTable(node)) pairs[node.name] = node.name;
  }
  for (const Json& input : MemberOf(signature, "inputs")) {
    for (const Json& output : MemberOf(MemberOf(document, "initializerSignature"), "outputs")) {
      if (!input.contains("resourceId") || input["resourceId"] != MemberOf(output, "resourceId")) continue;
      pairs[std::string(TensorName::Parse(input.at("name").get_ref<const std::string&>()).node)] =
          ResourceBehind(initializer, output.at("name").get<std::string>());
    }
  }
  return pairs;
}

// The initializer is a graph of its own, whose names may clash with the main one's, so it gets a scope.
void MergeInitializer(Graph initializer, const std::map<std::string, std::string>& resources, Model& model) {
  const auto scoped = [](const std::string& name) {
    return std::string(name).insert(name.starts_with('^') ? 1 : 0, kInitializerScope);
  };
  for (Node& node : model.graph.nodes) {
    const auto resource = resources.find(node.name);
    if (!IsPlaceholder(node) || resource == resources.end()) continue;
    node = {node.name, "Identity", {scoped(resource->second)}, {{"T", DType::kResource}}};
  }
  for (Node& node : initializer.nodes) {
    const std::string* shared_name = node.attrs.FindAs<std::string>("shared_name");
    if (MakesTable(node) && (shared_name == nullptr || shared_name->empty())) node.attrs.Set("shared_name", node.name);
    node.name = scoped(node.name);
    for (std::string& input : node.inputs) input = scoped(input);
    if (Is(node, OpRole::kFillTable) || IsUnsupportedOpFor(OpPurpose::kFillTable, node.op))
      model.init_ops.push_back(node.name);
    model.graph.nodes.push_back(std::move(node));
  }
  // Only what fills tables is wanted, and the converter leaves the whole training graph's functions here.
  std::set<std::string> known;
  for (const Function& function : model.graph.functions) known.insert(function.name);
  const auto calls = [](const Node& node) {
    return node.name.starts_with(kInitializerScope) && std::ranges::any_of(node.attrs, [](const AttrMap::Entry& attr) {
             return attr.second.get_if<FunctionName>() != nullptr;
           });
  };
  for (const Node& node : model.graph.nodes) {
    if (!calls(node)) continue;
    model.init_ops.push_back(node.name);
    for (Function& function : initializer.functions) {
      if (known.insert(function.name).second) model.graph.functions.push_back(function);
    }
  }
}

void ReadSignature(Json signature, Model& model) {
  for (const char* side : {"inputs", "outputs"}) {
    Json entries = Json::object();
    for (const auto& [key, entry] : MemberOf(signature, side).items()) {
      if (entry.contains("resourceId")) continue;
      entries[key] = entry;
      if (!entry.contains("name")) entries[key]["name"] = key;
    }
    signature[side] = std::move(entries);
  }
  if (signature["outputs"].empty()) return;
  const std::string wire = JsonToWire("SignatureDef", signature.dump(), UnknownFields::kSkip);
  model.signatures.push_back(DecodeSignature("serving_default", wire));
}

}  // namespace

bool IsTfjsModel(const ModelFile& file) { return file.HasJsonKey("modelTopology"); }

void ReadTfjsModel(const ModelFile& file, const LoadOptions& /*options*/, Model& model) try {
  model.format = "TensorFlow.js graph model";
  const Json& document = file.json();
  const Json& topology = document.at("modelTopology");
  Weights weights;
  for (const auto& [name, tensor] : ReadTfjsWeights(MemberOf(document, "weightsManifest"), model))
    weights[name] = tensor;
  model.graph = ReadTopology(topology, weights);
  const Json& signature = document.contains("signature")
                              ? document["signature"]
                              : MemberOf(MemberOf(document, "userDefinedMetadata"), "signature");
  if (signature.is_object()) ReadSignature(signature, model);
  if (const Json& initializer = MemberOf(document, "modelInitializer"); initializer.contains("node")) {
    Graph graph = ReadTopology(initializer, weights);
    const auto resources = PairResources(document, signature, graph);
    MergeInitializer(std::move(graph), resources, model);
  }
} catch (const Json::exception& error) {
  Fail("it is not a valid TensorFlow.js model: {}", JsonErrorText(error));
}

}  // namespace tensorctl
