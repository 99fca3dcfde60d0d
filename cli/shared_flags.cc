#include "cli/shared_flags.h"

#include <algorithm>
#include <limits>

#include "cli/console.h"
#include "kernels/cpu/simd/targets.h"
#include "lib/base/parallel.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/load_model.h"
#include "lib/passes/pipeline.h"
#include "lib/runtime/placement.h"

namespace tensorctl::cli {
namespace {

std::string ScopeToKeepOnCpu(const Model& model, std::string_view place) {
  constexpr std::string_view kSuffix = "=cpu";
  if (!place.ends_with(kSuffix)) Fail(ErrorKind::kUsage, "--place takes SCOPE=cpu, not {}", place);
  const std::string_view scope = place.substr(0, place.size() - kSuffix.size());
  // The nodes of a function are named after the node that calls it.
  const auto matches = [&](const Node& node) {
    return IsInScope(node.name, scope) || (!model.graph.functions.empty() && IsInScope(scope, node.name));
  };
  Require(std::ranges::any_of(model.graph.nodes, matches), "{}: --place names {}, but no node is in that scope",
          model.path, scope);
  return std::string(scope);
}

void RequirePasses(std::string_view flag, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (std::ranges::count(AllPasses(), name, &Pass::name) == 0)
      Fail(ErrorKind::kUsage, "{} names {}, which is no pass; `tensorctl passes` lists them", flag, name);
  }
}

}  // namespace

void ModelFlags::Declare(Flags& flags) {
  flags.Text("--signature", "KEY", signature,
             "The signature or saved function to use (default: serving_default, or the only one)");
  flags.Text("--tags", "A,B", tags, "The tags of the graph to use in a SavedModel (default: serve, or the only one)");
  flags.Text("--checkpoint", "PREFIX", checkpoint,
             "The variables' values: a prefix, one of its files, a folder, or Keras weights");
}

Model ModelFlags::Load(const std::string& path, Bytes* graph_def) const {
  const std::vector<std::string_view> parts = SplitText(tags, ',');
  Model model = LoadModel(
      path,
      {.tags = {parts.begin(), parts.end()}, .checkpoint = checkpoint, .signature = signature, .graph_def = graph_def});
  for (const std::string& warning : model.warnings) PrintWarning(fmt::format("{}: {}", path, warning));
  return model;
}

void TensorFlags::Declare(Flags& flags) {
  flags.Repeated("--feed", "[NAME=]SOURCE", feeds,
                 "An input: .npy, .npz, .json, an image, audio, a JSON literal, @FILE (its bytes) or -");
  flags.Repeated("--fetch", "NAME", fetches,
                 "An output: a signature's key, a layer, node or node:k (default: the model's own)");
  preprocessing.Declare(flags);
}

void TensorFlags::DeclareShapes(Flags& flags) {
  flags.Repeated("--shape", "NAME=SHAPE", shapes, "An input's shape, such as ?x224x224x3 or scalar");
}

std::vector<Feed> TensorFlags::Open(const Names& names, std::span<const Endpoint> outputs) const {
  return OpenFeeds(names, outputs, feeds, shapes, preprocessing.Options());
}

void SessionFlags::Declare(Flags& flags) {
  constexpr int64_t kMostThreads = 1024;
  flags.Text("--device", "cpu|cuda[:N]", device, "Where to run (default: cpu)");
  flags.Integer("--threads", threads, 1, kMostThreads,
                "Threads to use (default: the cores that affinity and quota allow)");
  flags.Repeated("--init", "NODE", init, "A node to run first, instead of the initializers that would be found");
  flags.Integer("--seed", seed, 0, std::numeric_limits<int64_t>::max(), "Seed for unseeded random ops (default: 0)");
}

void SessionFlags::DeclareTuning(Flags& flags) {
  flags.Switch("--no-optimize", no_optimize, "Run each node as the graph states it, with no folding or fusing");
  flags.Text("--simd", "avx512|avx2|neon|plain", simd, "Hold the CPU kernels to this (default: the machine's best)");
  flags.Text(
      "--precision", "fp32|bf16|tf32|fp16", precision,
      "What matmuls and convolutions may round operands to: bf16 on a CPU, the last two on a GPU (default: fp32)");
  flags.Repeated("--place", "SCOPE=cpu", places, "Keep a node, or all within a scope, off the GPU");
  DeclarePasses(flags);
}

void SessionFlags::DeclarePasses(Flags& flags) {
  flags.Repeated("--disable-pass", "PASS", passes.disabled, "Skip a rewrite; `tensorctl passes` lists them");
  flags.Repeated("--dump-after", "PASS", passes.dumped, "Print the graph to standard error after that rewrite");
  flags.Switch("--verify-passes", passes.verifies, "Check the graph after each rewrite");
}

SessionOptions SessionFlags::Options(const Names& names) const {
  const bool is_numbered_gpu = device.starts_with("cuda:") && ParseInteger(device.substr(5)).value_or(-1) >= 0;
  if (device != "cpu" && device != "cuda" && device != "emulated" && !is_numbered_gpu) {
    Fail(ErrorKind::kUsage, "--device takes cpu, cuda or cuda:N, not {}", device);
  }
  if (precision == "bf16" && device != "cpu")
    FailUnsupported("--precision bf16 is for the CPU; a GPU takes tf32 or fp16");
  if (precision != "fp32" && precision != "bf16" && device == "cpu")
    Fail(ErrorKind::kUsage, "--precision {} needs --device cuda", precision);
  SetThreadCount(static_cast<int>(threads));
  At("--simd", [&] { cpu::UseSimdTarget(simd); });
  if (precision == "bf16" && !cpu::HasBFloat16Dots())
    FailUnsupported("--precision bf16 needs dot products of bfloat16 (AVX512-BF16, or BF16 on Arm), which {}",
                    simd.empty() ? "this processor lacks" : "--simd " + simd + " lacks here");
  SessionOptions options{.device = device, .seed = static_cast<uint64_t>(seed), .warn = [](const Finding& finding) {
                           PrintWarning(ToString(finding));
                         }};
  options.signature = names.signature();
  options.rewrite = !no_optimize && !checks_numerics;
  options.checks_numerics = checks_numerics;
  options.passes = passes;
  options.passes.dump = PrintLines;
  RequirePasses("--disable-pass", passes.disabled);
  RequirePasses("--dump-after", passes.dumped);
  options.precision = precision;
  for (const std::string& place : places) options.cpu_scopes.push_back(ScopeToKeepOnCpu(names.model(), place));
  for (const std::string& node : init)
    options.init.push_back(At(names.model().path, [&] { return names.NodeName(node); }));
  return options;
}

SessionOptions SessionFlags::Options(const Names& names, std::span<const Feed> feeds,
                                     std::span<const Endpoint> outputs) const {
  SessionOptions options = Options(names);
  Require(!outputs.empty(), "{}: it has no obvious output; name one with --fetch", names.model().path);
  options.inputs = TensorsOf(InputsOf(feeds));
  options.outputs = TensorsOf(outputs);
  return options;
}

OpenModel::OpenModel(const std::string& path, const ModelFlags& model_flags, const TensorFlags& tensor_flags)
    : model(model_flags.Load(path)),
      names(At(path, [&] { return Names(model, model_flags.signature); })),
      outputs(At(path, [&] { return names.Outputs(tensor_flags.fetches); })),
      feeds(tensor_flags.Open(names, outputs)) {}

}  // namespace tensorctl::cli
