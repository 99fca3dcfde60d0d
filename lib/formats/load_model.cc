#include "lib/formats/load_model.h"

#include <algorithm>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/checkpoint/open_checkpoint.h"
#include "lib/formats/identify.h"
#include "lib/formats/readers.h"

namespace tensorctl {
namespace {

// Empty if the folder has none of the names that a model's main file goes by.
std::string MainFileIn(const std::string& folder) {
  for (const ModelReader& reader : ModelReaders()) {
    for (const std::string_view name : SplitText(reader.main_files, ' ')) {
      if (std::string path = fmt::format("{}/{}", folder, name); IsRegularFile(path)) return path;
    }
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

// Returns the reader that took it.
const ModelReader& Read(const ModelFile& file, const LoadOptions& options, Model& model) {
  Require(!Trimmed(file.bytes().view).empty(), "it is empty");
  RefuseStandIn(file.bytes().view);
  for (const ModelReader& reader : ModelReaders()) {
    if (!reader.probe(file)) continue;
    reader.read(file, options, model);
    return reader;
  }
  RefuseModelFile(file);
}

}  // namespace

Model LoadModel(const std::string& path, const LoadOptions& options) {
  Model model{.path = path, .file = FindModelFile(path)};
  model.folder = ParentFolder(model.file);
  const ModelFile file(MapFile(model.file));
  const ModelReader* reader =
      At(model.file == "-" ? "standard input" : model.file, [&] { return &Read(file, options, model); });
  if (reader->attach_checkpoint != nullptr) reader->attach_checkpoint(options.checkpoint, model);
  return model;
}

}  // namespace tensorctl
