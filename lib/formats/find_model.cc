#include "lib/formats/find_model.h"

#include <unistd.h>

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

std::vector<std::string> PathsIn(const std::string& folder) {
  std::vector<std::string> paths = ListFolder(folder);
  for (std::string& path : paths) path = fmt::format("{}/{}", folder, path);
  return paths;
}

// The main file of the highest numbered subfolder, as TensorFlow Serving lays them out. Empty if there is none.
std::string LatestVersionIn(const std::string& folder) {
  std::map<int64_t, std::string> versions;
  for (const std::string& name : ListFolder(folder)) {
    const std::optional<int64_t> version = ParseInteger(name);
    const std::string main = version ? MainFileIn(fmt::format("{}/{}", folder, name)) : "";
    if (!main.empty()) versions[*version] = main;
  }
  return versions.empty() ? "" : versions.rbegin()->second;
}

// An architecture in JSON wins, since the HDF5 files beside it are then its weights.
std::vector<std::string> KerasFilesIn(const std::string& folder) {
  std::vector<std::string> architectures;
  std::vector<std::string> others;
  for (const std::string& path : PathsIn(folder)) {
    if (!IsRegularFile(path)) continue;
    if (HasExtension(path, {".h5", ".hdf5", ".hd5", ".keras"})) others.push_back(path);
    if (path.ends_with(".json") && MapFile(path).view.find("\"class_name\"") != std::string_view::npos)
      architectures.push_back(path);
  }
  return architectures.empty() || others.empty() ? others : architectures;
}

// A TFLite or ONNX file is usually made from the model beside it, so these come last.
std::vector<std::string> LesserModelFilesIn(const std::string& folder) {
  const auto files_with = [&](std::initializer_list<std::string_view> extensions) {
    std::vector<std::string> paths = PathsIn(folder);
    std::erase_if(paths,
                  [&](const std::string& path) { return !HasExtension(path, extensions) || !IsRegularFile(path); });
    return paths;
  };
  std::vector<std::string> found = KerasFilesIn(folder);
  if (found.empty()) found = files_with({".tflite", ".lite"});
  return found.empty() ? files_with({".onnx"}) : found;
}

// The files that may be the folder's model. Keras, TFLite and ONNX files count only where there is none of these.
std::vector<std::string> ModelFilesIn(const std::string& folder) {
  if (std::string main = MainFileIn(folder); !main.empty()) return {main};
  if (std::string latest = LatestVersionIn(folder); !latest.empty()) return {latest};
  const std::vector<std::string> paths = PathsIn(folder);
  std::vector<std::string> found;
  for (const std::string& path : paths) {
    if (std::string main = MainFileIn(path); !main.empty()) found.push_back(main);
    const bool is_graph = path.ends_with(".pb") || path.ends_with(".pbtxt") || path.ends_with(".meta");
    if (is_graph && IsRegularFile(path)) found.push_back(path);
  }
  if (std::string meta = FindCheckpoint(folder) + ".meta"; std::ranges::count(found, meta) > 0) return {meta};
  if (!found.empty()) return found;
  for (const std::string& path : paths) {
    // Hugging Face's save_pretrained writes saved_model/1.
    if (std::string latest = LatestVersionIn(path); !latest.empty()) found.push_back(latest);
    const bool is_renamed_tfjs = path.ends_with(".json") && IsRegularFile(path) &&
                                 MapFile(path).view.find("\"weightsManifest\"") != std::string_view::npos;
    if (is_renamed_tfjs) found.push_back(path);
  }
  return found;
}

[[noreturn]] void RefuseFolder(const std::string& folder) {
  for (const std::string& path : PathsIn(folder)) {
    if (!IsRegularFile(path) || access(path.c_str(), R_OK) != 0) continue;
    const Bytes file = MapFile(path);
    if (IsForeignModel(file.view)) At(path, [&] { RefuseForeignFile(file.view); });
  }
  Fail("{}: the folder has no saved_model.pb, model.json, .meta, .pb, .keras, .h5, .tflite or .onnx file{}", folder,
       FindCheckpoint(folder).empty() ? "" : "; it has a checkpoint, which can be given as --checkpoint");
}

std::string ModelFileInFolder(const std::string& folder) {
  std::vector<std::string> found = ModelFilesIn(folder);
  if (found.empty()) found = LesserModelFilesIn(folder);
  if (found.empty()) RefuseFolder(folder);
  Require(found.size() == 1, "{}: the folder has several models; name one: {}", folder, JoinNames(found));
  return found[0];
}

}  // namespace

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

std::string WithoutWrappers(std::string folder) {
  std::string lesser_folder;
  while (ModelFilesIn(folder).empty() && FindCheckpoint(folder).empty()) {
    std::vector<std::string> paths = PathsIn(folder);
    if (lesser_folder.empty() && !LesserModelFilesIn(folder).empty()) lesser_folder = folder;
    if (paths.size() == 1 && IsRegularFile(paths[0]) && (lesser_folder.empty() || lesser_folder == folder))
      return paths[0];
    std::erase_if(paths, IsRegularFile);
    if (paths.size() != 1) return lesser_folder.empty() ? folder : lesser_folder;
    folder = paths[0];
  }
  return folder;
}

}  // namespace tensorctl
