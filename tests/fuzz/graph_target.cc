// The structure-aware target. Its input is a binary GraphDef, which is run in several ways that must agree,
// and validated, inspected, converted and exported.
#include <algorithm>
#include <bitset>
#include <random>
#include <set>

#include "lib/analysis/node_index.h"
#include "lib/analysis/propagate.h"
#include "lib/base/input_file.h"
#include "lib/codecs/hash.h"
#include "lib/convert/convert.h"
#include "lib/formats/load_model.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/runtime/session.h"
#include "tests/fuzz/agreement.h"
#include "tests/fuzz/graph_mutator.h"
#include "tests/fuzz/model_uses.h"
#include "tests/fuzz/targets.h"

namespace tensorctl {
namespace {

Graph Decode(std::string_view input) {
  const Bytes file = Bytes::Of(std::string(input));
  return DecodeGraph(file.view, file);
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

// A feed would give a value to a constant that waits for a branch, and would hide that one misstates its dtype.
bool CanBeFed(const Node& node) {
  if (node.op != "Const" || !node.inputs.empty() || node.attrs.Find("dtype") == nullptr) return false;
  return node.attrs.Type("dtype") == node.attrs.ConstantValue("value").dtype;
}

// A graph of constants alone would only be folded.
void EnsureInput(Graph& graph) {
  const auto constant = std::ranges::find_if(graph.nodes, CanBeFed);
  if (std::ranges::any_of(graph.nodes, IsPlaceholder) || constant == graph.nodes.end()) return;
  const Constant& value = constant->attrs.ConstantValue("value");
  *constant = {constant->name, "Placeholder", {}, {{"dtype", value.dtype}, {"shape", value.shape}}};
}

Model Optimized(Model model, const SessionOptions& options) {
  EnsureInput(model.graph);
  // An input or output with no name runs, but cannot be converted.
  if (std::ranges::count(options.inputs, ":0") + std::ranges::count(options.outputs, ":0") > 0) return model;
  // A cut gives an input another name if a further output of its node is read. A constant has none.
  for (const Node& node : model.graph.nodes) {
    for (const std::string& input : node.inputs) {
      const TensorName read = TensorName::Parse(input);
      if (read.output > 0 && std::ranges::count(options.inputs, fmt::format("{}:0", read.node)) > 0) return model;
    }
  }
  const Names names(model);
  Conversion conversion{.outputs = names.Outputs(options.outputs), .optimizes = true, .warn = [](const auto&) {}};
  conversion.session.passes.verifies = true;
  for (const std::string& input : options.inputs) conversion.inputs.push_back({names.Input(input)});
  return Convert(names, conversion);
}

enum Way { kNoFeed, kOneFeed, kAllFeeds, kEmulated, kOptimized, kInferred, kStudied, kExported, kWayCount };
using Ways = std::bitset<kWayCount>;

void RunWithConstantsFed(const Model& model, Ways ways, uint64_t seed) {
  SessionOptions all{.outputs = Ends(model.graph)};
  std::vector<Tensor> values;
  for (const Node& node : model.graph.nodes) {
    if (!CanBeFed(node)) continue;
    all.inputs.push_back(node.name + ":0");
    values.push_back(node.attrs.ConstantValue("value").ToTensor().Aligned());
  }
  const auto feeding = [&](size_t count, const char* device = "cpu") {
    SessionOptions options{.inputs = all.inputs, .outputs = all.outputs, .device = device};
    options.inputs.resize(std::min(count, values.size()));
    return options;
  };
  const auto run = [&](const Model& which, SessionOptions options, bool rewrites) {
    options.rewrite = rewrites;
    options.passes.verifies = true;
    return Session(which, options).Run(std::span(values).first(options.inputs.size()));
  };
  const Agreement agreement(model, all.outputs);
  // Constants are folded, into tensors whose bounds a sanitizer knows. Feeds reach the fused kernels and the arena.
  if (ways[kNoFeed]) agreement.Check("with no feed", [&](bool rewrites) { return run(model, feeding(0), rewrites); });
  if (ways[kOneFeed]) agreement.Check("with one feed", [&](bool rewrites) { return run(model, feeding(1), rewrites); });
  if (ways[kAllFeeds] && values.size() > 1)
    agreement.Check("with all feeds", [&](bool rewrites) { return run(model, all, rewrites); });
  if (ways[kEmulated])
    agreement.Check("on the emulated GPU", [&](bool rewrites) { return run(model, feeding(1, "emulated"), rewrites); });
  if (ways[kOptimized]) {
    agreement.Check("once optimized", [&](bool rewrites) {
      return run(rewrites ? Optimized(model, feeding(1)) : model, feeding(1), rewrites);
    });
  }
  std::minstd_rand random(seed);
  if (ways[kInferred]) CheckInference(model.graph, all, values, agreement.results(), random);
}

void RunGraphIn(Ways ways, std::string_view input) {
  Model model{.graph = Decode(input), .folder = ScratchFolder()};
  if (Ways(ways).reset(kStudied).reset(kExported).any()) {
    if (std::ranges::none_of(model.graph.nodes, IsPlaceholder)) {
      RunWithConstantsFed(model, ways, Fingerprint64(input));
    } else {
      Accepts([&] { Compute(model); });
    }
  }
  EnsureInput(model.graph);
  if (ways[kExported])
    Accepts([&] { Exported(model, input.size() % 2 == 0 ? ExportFormat::kOnnx : ExportFormat::kTflite); });
  if (ways[kStudied]) Study(model);
}

void RunGraph(std::string_view input) { RunGraphIn(Ways().set(), input); }
void RunGraphOneWay(std::string_view input) { RunGraphIn(Ways().set(Fingerprint64(input) % kWayCount), input); }

// Each recorded case, with constants for inputs. tests/ops/recording.py describes the files.
std::vector<std::string> RecordedGraphs() {
  std::vector<std::string> seeds;
  for (const std::string& name : ListFolder("testdata/ops")) {
    const Graph file = LoadModel("testdata/ops/" + name).graph;
    Graph graph{.producer_version = file.producer_version};
    for (const Node& node : file.nodes) {
      if (node.attrs.Find("_version") != nullptr) {
        Model model{.graph = graph};
        if (!graph.functions.empty()) Prune(model, Ends(graph));
        seeds.push_back(EncodeGraph(model.graph));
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

FuzzTarget GraphTarget() { return {"graph", RunGraph, GraphSeeds, Mutate, RunGraphOneWay}; }

}  // namespace tensorctl
