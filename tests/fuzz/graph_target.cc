// The structure-aware target. Its input is a binary GraphDef, which is run as it stands and with its constants fed,
// and then validated, inspected and converted.
#include <algorithm>
#include <random>
#include <set>

#include "lib/analysis/node_index.h"
#include "lib/analysis/propagate.h"
#include "lib/base/input_file.h"
#include "lib/codecs/hash.h"
#include "lib/formats/load_model.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/runtime/session.h"
#include "tests/fuzz/graph_mutator.h"
#include "tests/fuzz/model_uses.h"
#include "tests/fuzz/targets.h"

namespace tensorctl {
namespace {

Graph Decode(std::string_view input) {
  const Bytes file = Bytes::Of(std::string(input));
  return DecodeGraph(file.view, file);
}

// A changed loop seldom ends.
bool HasLoop(const Graph& graph) {
  const auto loops = [](const Node& node) { return node.op.ends_with("While") || node.op == "LoopCond"; };
  return std::ranges::any_of(graph.nodes, loops) || std::ranges::any_of(graph.functions, [&](const Function& function) {
           return std::ranges::any_of(function.nodes, loops);
         });
}

// The first output of each node that no other uses.
std::vector<std::string> Ends(const Graph& graph) {
  std::set<std::string_view> used;
  for (const Node& node : graph.nodes) {
    for (const std::string& input : node.inputs) used.insert(TensorName::Parse(input).node);
  }
  std::vector<std::string> ends;
  for (const Node& node : graph.nodes) {
    if (!used.contains(node.name) && node.op != "Const" && node.op != "NoOp") ends.push_back(node.name + ":0");
  }
  return ends;
}

// Forgets a random part of what is known of each input. What is inferred must hold for the results, if there are any.
void CheckInference(const Graph& graph, const SessionOptions& options, std::span<const Tensor> feeds,
                    std::span<const Tensor> results, std::minstd_rand& random) {
  std::vector<TensorInfo> inputs;
  for (const Tensor& feed : feeds) {
    TensorInfo& info = inputs.emplace_back(random() % 3 == 0 ? TensorInfo::OfValue(feed) : TensorInfo::OfShape(feed));
    for (int axis = 0; !info.value && axis < feed.rank(); ++axis) {
      if (random() % 3 == 0) info.shape.Set(axis, kUnknownDim);
    }
    if (!info.value && random() % 4 == 0) info.shape = Shape::Unknown();
  }
  Findings findings;
  Flow flow = BuildFlow(graph, {options.inputs, options.outputs}, findings);
  PropagateShapes(flow, inputs, Environment{.model_folder = ScratchFolder()}, findings);
  for (const Finding& finding : findings) {
    if (finding.kind == ErrorKind::kInternal) Fail(ErrorKind::kInternal, "{}", ToString(finding));
  }
  // As in TensorFlow, a variable's declared shape is believed, although an assignment is free to break it.
  if (std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op.starts_with("Assign"); })) return;
  for (size_t i = 0; i < results.size(); ++i) {
    if (const Shape& inferred = flow.info(flow.outputs[i]).shape; !Compatible(inferred, results[i].shape()))
      Fail(ErrorKind::kInternal, "{} is {}, but {} was inferred", options.outputs[i], results[i].shape(), inferred);
  }
}

void RunWithConstantsFed(const Model& model, uint64_t seed) {
  std::vector<std::string> constants;
  std::vector<Tensor> values;
  for (const Node& node : model.graph.nodes) {
    if (node.op != "Const") continue;
    constants.push_back(node.name + ":0");
    values.push_back(node.attrs.ConstantValue("value").ToTensor().Aligned());
  }
  // Constants are folded, into tensors whose bounds a sanitizer knows. Feeds reach the fused kernels and the arena.
  std::minstd_rand random(seed);
  SessionOptions options{.outputs = Ends(model.graph)};
  std::vector<Tensor> results;
  for (const size_t fed : std::set<size_t>{0, std::min<size_t>(1, values.size()), values.size()}) {
    options.inputs.assign(constants.begin(), constants.begin() + fed);
    results.clear();
    if (!HasLoop(model.graph)) Accepts([&] { results = Session(model, options).Run(std::span(values).first(fed)); });
  }
  CheckInference(model.graph, options, values, results, random);
}

// A graph of constants alone would only be folded.
void EnsureInput(Graph& graph) {
  const auto constant = std::ranges::find(graph.nodes, "Const", &Node::op);
  if (std::ranges::any_of(graph.nodes, IsPlaceholder) || constant == graph.nodes.end()) return;
  const Constant& value = constant->attrs.ConstantValue("value");
  *constant = {constant->name, "Placeholder", {}, {{"dtype", value.dtype}, {"shape", value.shape}}};
}

void RunGraph(std::string_view input) {
  Model model{.graph = Decode(input), .folder = ScratchFolder()};
  if (std::ranges::none_of(model.graph.nodes, IsPlaceholder)) {
    RunWithConstantsFed(model, Fingerprint64(input));
  } else if (!HasLoop(model.graph)) {
    Accepts([&] { Compute(model); });
  }
  EnsureInput(model.graph);
  Study(model);
}

// Each recorded case, with constants for inputs. tests/ops/recording.py describes the files.
std::vector<std::string> RecordedGraphs() {
  std::vector<std::string> seeds;
  for (const std::string& name : ListFolder("testdata/ops")) {
    const Graph file = LoadModel("testdata/ops/" + name).graph;
    Graph graph{.producer_version = file.producer_version};
    for (const Node& node : file.nodes) {
      if (node.attrs.Find("_version") != nullptr) {
        seeds.push_back(EncodeGraph(graph));
        graph.nodes.clear();
        graph.functions.clear();
      } else if (const size_t role = node.name.find("/feed_"); role != std::string::npos) {
        graph.nodes.push_back(node);
        graph.nodes.back().name.replace(role, 5, "/input");
      } else if (node.op != "Placeholder" && node.name.find("/expected_") == std::string::npos) {
        graph.nodes.push_back(node);
        if (std::ranges::any_of(node.attrs,
                                [](const auto& attr) { return attr.second.template get_if<FunctionName>(); }))
          graph.functions = file.functions;
      }
    }
  }
  return seeds;
}

std::vector<std::string> GraphSeeds() {
  std::vector<std::string> seeds = RecordedGraphs();
  for (const char* model : {"shapes/model.pb", "tfjs", "formats/v2", "formats/served", "tutorial/sharing.json"})
    seeds.push_back(EncodeGraph(LoadModel(fmt::format("testdata/{}", model)).graph));
  return seeds;
}

std::string Mutate(std::string_view input, uint32_t seed) {
  Graph graph;
  Accepts([&] { graph = Decode(input); });
  MutateGraph(graph, seed);
  std::string changed(input);
  Accepts([&] { changed = EncodeGraph(graph); });
  return changed;
}

}  // namespace

FuzzTarget GraphTarget() { return {"graph", RunGraph, GraphSeeds, Mutate}; }

}  // namespace tensorctl
