#include "lib/formats/load_model.h"

#include <algorithm>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/checkpoint/open_checkpoint.h"
#include "lib/formats/identify.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/formats/proto/meta_graph_proto.h"
#include "lib/formats/proto/transcode.h"
#include "lib/formats/scoped/scoped_json.h"
#include "lib/formats/tfjs.h"

namespace tensorctl {
namespace {

// Empty if the folder has none of the names that a model's main file goes by.
std::string MainFileIn(const std::string& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt", "model.json", "export.meta"}) {
    if (std::string path = fmt::format("{}/{}", folder, name); IsRegularFile(path)) return path;
  }
  return "";
}

std::string ModelFileInFolder(const std::string& folder) {
  if (std::string path = MainFileIn(folder); !path.empty()) return path;
  std::map<int64_t, std::string> versions;  // As TensorFlow Serving lays them out.
  std::vector<std::string> candidates;
  std::vector<std::string> json_files;
  for (const std::string& name : ListFolder(folder)) {
    const std::string path = fmt::format("{}/{}", folder, name);
    const std::string inner = MainFileIn(path);
    if (const std::optional<int64_t> version = ParseInteger(name); version && !inner.empty())
      versions[*version] = inner;
    if (!inner.empty()) candidates.push_back(inner);
    if (!IsRegularFile(path)) continue;
    if (name.ends_with(".pb") || name.ends_with(".pbtxt") || name.ends_with(".meta")) candidates.push_back(path);
    if (name.ends_with(".json")) json_files.push_back(path);
  }
  if (!versions.empty()) return versions.rbegin()->second;
  if (std::string meta = FindCheckpoint(folder) + ".meta"; std::ranges::count(candidates, meta) > 0) return meta;
  if (candidates.empty()) {  // A TensorFlow.js model may have been renamed.
    std::ranges::copy_if(json_files, std::back_inserter(candidates), [](const std::string& path) {
      return MapFile(path).view.find("\"weightsManifest\"") != std::string_view::npos;
    });
  }
  Require(!candidates.empty(), "{}: the folder has no saved_model.pb, model.json, .meta or .pb file", folder);
  Require(candidates.size() == 1, "{}: the folder has several models; name one: {}", folder, JoinNames(candidates));
  return candidates[0];
}

// The file with the graph, from whichever part of a model the user named.
std::string FindModelFile(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  if (IsFolder(path)) return ModelFileInFolder(path);
  if (path == "-" || path.ends_with(".meta")) return path;
  if (path.ends_with("/fingerprint.pb") || path.ends_with("/keras_metadata.pb"))
    return ModelFileInFolder(ParentFolder(path));
  const std::string prefix = FindCheckpoint(path);
  // Any file at all could be a V1 checkpoint, but only one that is has its name on a .meta.
  if (!prefix.empty() && IsRegularFile(prefix + ".meta") && !path.ends_with(".pb")) return prefix + ".meta";
  if (prefix.ends_with("variables/variables")) {
    if (std::string main = MainFileIn(ParentFolder(prefix) + "/.."); !main.empty()) return main;
  }
  const bool is_shard = path.find(".data-0", path.rfind('/') + 1) != std::string::npos && PathExists(path);
  Require(!is_shard && (prefix.empty() || PathExists(path)),
          "{}: it is {}, which holds only values; name the model's .meta or graph, and give this as --checkpoint", path,
          is_shard ? "a shard of a checkpoint" : "a checkpoint");
  return path;
}

const char* TypeName(Container container) {
  return container == Container::kGraphDef    ? "GraphDef"
         : container == Container::kMetaGraph ? "MetaGraphDef"
                                              : "SavedModel";
}

// Only a GraphDef's schema is complete enough to tell a misspelt field from one that we have no use for.
Bytes ToWire(const Bytes& file, FileKind kind, std::vector<int>& node_lines) {
  if (kind.encoding == Encoding::kBinary) return file;
  const std::string_view text = WithoutByteOrderMark(file.view);
  const char* type = TypeName(kind.container);
  if (kind.encoding == Encoding::kJson) return Bytes::Of(JsonToWire(type, text, UnknownFields::kRefuse));
  if (kind.container == Container::kGraphDef)
    return Bytes::Of(TextToWire(type, text, UnknownFields::kRefuse, &node_lines));
  return Bytes::Of(TextToWire(type, text, UnknownFields::kSkip));
}

void ReadProto(const Bytes& file, FileKind kind, const LoadOptions& options, Model& model) {
  constexpr const char* kEncodingNames[] = {"binary", "text", "JSON"};
  model.format = fmt::format("{} {}", kEncodingNames[static_cast<int>(kind.encoding)], TypeName(kind.container));
  std::vector<int> node_lines;
  const Bytes wire = ToWire(file, kind, node_lines);
  if (kind.container == Container::kGraphDef) {
    model.graph = DecodeGraph(wire.view, wire);
    for (size_t i = 0; i < node_lines.size(); ++i) model.graph.nodes[i].line = node_lines[i];
    TakeModelNote(model);
    if (options.graph_def != nullptr) *options.graph_def = wire;
  } else {
    const bool is_alone = kind.container == Container::kMetaGraph;
    DecodeMetaGraph(is_alone ? wire.view : PickMetaGraph(wire.view, options.tags), wire, model);
  }
}

// The JSON that does not begin as a GraphDef does. Returns false if it is one all the same.
bool ReadOtherJson(const Bytes& file, Model& model) {
  const Json document = ParseJson(file.view);
  if (IsScopedJson(document)) {
    model.format = "scoped JSON";
    ReadScopedJson(document, file.view, model);
    return true;
  }
  if (IsTfjsModel(document)) {
    model.format = "TensorFlow.js graph model";
    ReadTfjsModel(document, model);
    return true;
  }
  if (document.contains("class_name") && document.contains("config")) {
    FailUnsupported("it is a list of Keras layers, not a graph; load it in Keras and call model.export(FOLDER)");
  }
  Require(document.contains("node"),
          "it is JSON, but not a model: it has none of the keys node, modelTopology and tensorctl_graph");
  return false;
}

// The checkpoint that belongs to the model's file, or nothing.
std::string CheckpointBeside(const Model& model, Container container) {
  if (model.file == "-" || container == Container::kOtherJson) return "";
  if (container == Container::kSavedModel) return FindCheckpoint(model.folder + "/variables/variables");
  if (model.file.ends_with(".meta")) {
    if (std::string prefix = FindCheckpoint(model.file); !prefix.empty()) return prefix;
  }
  // A training folder has one graph for many checkpoints, and a file that names the latest.
  const auto restores = [](const Node& node) { return node.op.starts_with("Restore"); };
  const std::string state = model.folder + "/checkpoint";
  return std::ranges::any_of(model.graph.nodes, restores) && PathExists(state) ? FindCheckpoint(state) : "";
}

// A stranger's model must not get at other weights through a link.
void RequireOwnCheckpoint(const Model& model, const std::string& prefix) {
  for (const std::string& table : CheckpointTables(prefix)) {
    Require(IsInside(table, model.folder, model.file),
            "{}: a link leads out of the model's folder; if that is meant, give --checkpoint {}", table, prefix);
  }
}

// TensorFlow's older restore ops read only V1 files, and RestoreV2 looks for a V2 index first.
CheckpointFormat FormatRestoredBy(const Graph& graph) {
  const auto is_old = [](const Node& node) { return node.op == "Restore" || node.op == "RestoreSlice"; };
  return std::ranges::any_of(graph.nodes, is_old) ? CheckpointFormat::kV1 : CheckpointFormat::kV2;
}

}  // namespace

Model LoadModel(const std::string& path, const LoadOptions& options) {
  Model model{.path = path, .file = FindModelFile(path)};
  model.folder = ParentFolder(model.file);
  const Bytes file = MapFile(model.file);
  const Container container = At(model.file == "-" ? "standard input" : model.file, [&] {
    FileKind kind = Identify(file.view);
    if (kind.container == Container::kOtherJson && !ReadOtherJson(file, model)) kind.container = Container::kGraphDef;
    if (kind.container != Container::kOtherJson) ReadProto(file, kind, options, model);
    return kind.container;
  });
  const std::string checkpoint = options.checkpoint.empty() ? CheckpointBeside(model, container) : options.checkpoint;
  if (checkpoint.empty()) return model;
  if (options.checkpoint.empty()) RequireOwnCheckpoint(model, checkpoint);
  model.checkpoint = OpenCheckpoint(checkpoint, FormatRestoredBy(model.graph));
  return model;
}

}  // namespace tensorctl
