#include "lib/formats/keras/read_keras.h"

#include <algorithm>
#include <functional>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/zip.h"
#include "lib/formats/keras/lower_model.h"
#include "lib/formats/tfjs_weights.h"

namespace tensorctl {
namespace {

// A file of the model by its name beside config.json. Nothing if there is none.
using ReadPart = std::function<std::optional<Bytes>(const std::string& name)>;

constexpr std::string_view kWeightsName = "model.weights.h5";
constexpr std::string_view kShardIndexName = "model.weights.json";

Hdf5Objects ReadKerasHdf5Objects(const Bytes& file) {
  constexpr std::string_view kTrainingState[] = {"optimizer", "optimizer_weights"};
  RefuseStandIn(file.view);
  Require(IsHdf5(file.view), "it is not an HDF5 file");
  return ReadHdf5(file, kTrainingState);
}

std::string RootAttribute(const Hdf5Objects& file, std::string_view name) {
  const auto& attributes = file.at("").attributes;
  const auto found = attributes.find(name);
  return found != attributes.end() && !found->second.empty() ? found->second[0] : "";
}

std::string TextOrEmpty(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

// Keras 3 can spread its weights over several files, which an index lists by the paths in them.
Hdf5Objects ReadWeightFiles(const Bytes& file, const ReadPart& beside) {
  if (!IsJsonObject(file.view)) return ReadKerasHdf5Objects(file);
  const Json index = ParseJson(file.view);
  std::set<std::string> names;
  for (const Json& shards : index.at("weight_map")) {
    for (const Json& name : shards) names.insert(name.get<std::string>());
  }
  Hdf5Objects objects = {{"", {}}};
  for (const std::string& name : names) {
    const std::optional<Bytes> shard = beside(name);
    Require(shard.has_value(), "its shard {} is missing", name);
    objects.merge(At(name, [&] { return ReadKerasHdf5Objects(*shard); }));
  }
  return objects;
}

ReadPart PartsInFolder(const std::string& folder, const std::string& main_file) {
  return [=](const std::string& name) -> std::optional<Bytes> {
    if (!PathExists(fmt::format("{}/{}", folder, name))) return std::nullopt;
    return MapFile(PathInside(folder, name, main_file));
  };
}

// An HDF5 file or a zipped .keras file, with the files that go with it.
struct WeightSource {
  Hdf5Objects objects;
  ReadPart parts = [](const std::string& /*name*/) { return std::nullopt; };
};

ReadPart PartsInArchive(const Bytes& file) {
  const auto archive = std::make_shared<ZipReader>(file);
  // Someone may have zipped the folder, rather than what is in it.
  const std::vector<std::string> names = archive->Names();
  const auto config = std::ranges::find_if(
      names, [](const std::string& name) { return name == "config.json" || name.ends_with("/config.json"); });
  Require(config != names.end(), "the .keras file has no config.json");
  return [archive, folder = config->substr(0, config->rfind('/') + 1)](const std::string& name) {
    return At(name, [&] { return archive->ReadInPlace(folder + name); });
  };
}

WeightSource WeightsAmong(const ReadPart& parts) {
  for (const std::string_view name : {kWeightsName, kShardIndexName}) {
    if (const std::optional<Bytes> file = parts(std::string(name)))
      return {At(name, [&] { return ReadWeightFiles(*file, parts); }), parts};
  }
  if (parts("model.weights.npz")) FailUnsupported("its weights are in model.weights.npz; save it with the default, h5");
  Fail("it has no {}", kWeightsName);
}

WeightSource OpenWeightSource(const std::string& path) {
  if (IsFolder(path)) return At(path, [&] { return WeightsAmong(PartsInFolder(path, "")); });
  const Bytes file = MapFile(path);
  return At(path, [&]() -> WeightSource {
    if (IsZip(file.view)) return WeightsAmong(PartsInArchive(file));
    const ReadPart beside = PartsInFolder(ParentFolder(path), path);
    return {ReadWeightFiles(file, beside), beside};
  });
}

// Empty if there is none, or no telling which.
std::string FindWeightsBeside(const Model& model) {
  if (model.file == "-") return "";
  const std::string name = model.file.substr(model.file.rfind('/') + 1);
  const std::string stem = name == "config.json" ? "model" : name.substr(0, name.rfind('.'));
  std::vector<std::string> candidates;
  for (const char* ending : {".weights.h5", ".weights.json", ".h5", ".hdf5", "_weights.h5", "_weights.hdf5"})
    candidates.push_back(stem + ending);
  std::vector<std::string> others = ListFolder(model.folder);
  std::erase_if(others, [](const std::string& other) { return !HasExtension(other, {".h5", ".hdf5", ".hd5"}); });
  if (others.size() == 1) candidates.push_back(others[0]);
  for (const std::string& candidate : candidates) {
    if (candidate != name && IsRegularFile(fmt::format("{}/{}", model.folder, candidate)))
      return PathInside(model.folder, candidate, model.file);
  }
  return "";
}

template <class Assign>
void LowerWithWeights(const keras::Architecture& architecture, Model& model, Assign assign) {
  std::optional<keras::WeightKinds> kinds;
  const keras::StoredLayers stored = assign([&]() -> const keras::WeightKinds& {
    Model rehearsal;
    if (!kinds) kinds = keras::LowerModel(architecture, nullptr, rehearsal);
    return *kinds;
  });
  model.warnings = architecture.warnings;
  keras::LowerModel(architecture, &stored, model);
}

void LowerWithSource(const keras::Architecture& architecture, const WeightSource& source, Model& model) {
  LowerWithWeights(architecture, model, [&](keras::FindWeightKinds kinds) {
    if (keras::HasLegacyWeights(source.objects)) return AssignLegacyWeights(architecture.model, source.objects, kinds);
    return AssignWeightsByPath(architecture.model, source.objects,
                               [&](const std::string& path) { return source.parts("assets/" + path); });
  });
}

std::string VersionInMetadata(const ReadPart& parts) {
  const std::optional<Bytes> metadata = parts("metadata.json");
  if (!metadata) return "";
  return TextOrEmpty(MemberOf(At("metadata.json", [&] { return ParseJson(metadata->view); }), "keras_version"));
}

keras::Provenance ProvenanceIn(const Json& document) {
  return {TextOrEmpty(MemberOf(document, "keras_version")), TextOrEmpty(MemberOf(document, "backend"))};
}

// The kernels are laid out for the back end that saved them.
keras::Provenance WithWeights(keras::Provenance provenance, const WeightSource& source) {
  if (provenance.version.empty()) provenance.version = RootAttribute(source.objects, "keras_version");
  if (std::string backend = RootAttribute(source.objects, "backend"); !backend.empty()) provenance.backend = backend;
  if (provenance.backend.empty()) provenance.likely_backend = keras::BackendOfLegacyWeights(source.objects);
  return provenance;
}

std::string FormatName(std::string_view container, std::string_view version) {
  return version.empty() ? std::string(container) : fmt::format("{}, from Keras {}", container, version);
}

template <class Read>
void ReadingJson(Read read) {
  try {
    read();
  } catch (const Json::exception& error) {
    Fail("it is not a valid Keras model: {}", JsonErrorText(error));
  }
}

class KerasWeights : public Checkpoint {
 public:
  KerasWeights(std::string path, Hdf5Objects objects) : path_(std::move(path)), objects_(std::move(objects)) {
    for (const auto& [key, object] : objects_) {
      if (object.value) entries_.emplace(key, Entry{object.value.dtype(), object.value.shape()});
    }
  }

  const std::string& path() const override { return path_; }
  const Entries& entries() const override { return entries_; }
  Tensor Read(std::string_view key, std::string_view /*slice*/) const override {
    return objects_.at(std::string(key)).value.Aligned();
  }

 private:
  std::string path_;
  Hdf5Objects objects_;
  Entries entries_;
};

}  // namespace

bool IsKerasHdf5(const ModelFile& file) { return IsHdf5(file.bytes().view); }

void ReadKerasHdf5(const ModelFile& file, const LoadOptions& options, Model& model) {
  WeightSource own{ReadKerasHdf5Objects(file.bytes())};
  const std::string config = RootAttribute(own.objects, "model_config");
  if (config.empty()) {
    if (model.file.ends_with("tf_model.h5")) RefuseTransformersWeights();
    const bool is_of_keras = keras::HasLegacyWeights(own.objects) || own.objects.contains("vars") ||
                             !RootAttribute(own.objects, "nb_layers").empty();
    Require(is_of_keras, "it is an HDF5 file, but Keras did not write it: it has no model_config and no layers");
    Fail(
        "it holds only a Keras model's weights, and the architecture is missing; name the JSON file that "
        "model.to_json() gives, with this as --checkpoint, or save the whole model with model.save()");
  }
  const std::string version = RootAttribute(own.objects, "keras_version");
  model.format = FormatName("Keras HDF5", version);
  ReadingJson([&] {
    const WeightSource source = options.checkpoint.empty() ? std::move(own) : OpenWeightSource(options.checkpoint);
    Json parsed = At("model_config", [&] { return keras::ParsePythonJson(config); });
    LowerWithSource(keras::ParseArchitecture(std::move(parsed), WithWeights({version}, source)), source, model);
  });
}

bool IsKerasArchive(const ModelFile& file) { return IsKerasZip(file.bytes().view); }

void ReadKerasArchive(const ModelFile& file, const LoadOptions& options, Model& model) {
  const ReadPart parts = PartsInArchive(file.bytes());
  const std::string version = VersionInMetadata(parts);
  model.format = FormatName(".keras", version);
  ReadingJson([&] {
    const Bytes config = parts("config.json").value_or(Bytes());
    const keras::Architecture architecture =
        keras::ParseArchitecture(At("config.json", [&] { return keras::ParsePythonJson(config.view); }), {version});
    WeightSource source = options.checkpoint.empty() ? WeightsAmong(parts) : OpenWeightSource(options.checkpoint);
    source.parts = parts;
    LowerWithSource(architecture, source, model);
  });
}

bool IsKerasJson(const ModelFile& file) {
  const std::string_view text = file.bytes().view;
  if (!IsJsonObject(text) || file.proto() || text.find("\"class_name\"") == std::string_view::npos) return false;
  const Json document = keras::ParsePythonJson(text);
  return document.contains("class_name") && document.contains("config");
}

void ReadKerasJson(const ModelFile& file, const LoadOptions& options, Model& model) {
  ReadingJson([&] {
    const std::string weights = options.checkpoint.empty() ? FindWeightsBeside(model) : options.checkpoint;
    std::optional<WeightSource> source;
    if (!weights.empty()) source = OpenWeightSource(weights);
    Json config = keras::ParsePythonJson(file.bytes().view);
    keras::Provenance provenance = ProvenanceIn(config);
    const bool is_folder = model.file.ends_with("config.json") && PathExists(model.folder + "/metadata.json");
    if (is_folder) provenance.version = VersionInMetadata(PartsInFolder(model.folder, model.file));
    if (source) provenance = WithWeights(provenance, *source);
    model.format = FormatName(is_folder ? ".keras folder" : "Keras architecture in JSON", provenance.version);
    const keras::Architecture architecture = keras::ParseArchitecture(std::move(config), provenance);
    if (source) {
      if (is_folder) source->parts = PartsInFolder(model.folder, model.file);
      return At("with " + weights, [&] { LowerWithSource(architecture, *source, model); });
    }
    model.warnings = {"it is only an architecture, and no weights were found beside it; name them with --checkpoint"};
    keras::LowerModel(architecture, nullptr, model);
  });
}

bool IsTfjsLayersModel(const ModelFile& file) {
  const Json& topology = MemberOf(file.json(), "modelTopology");
  return MemberOf(file.json(), "format") == "layers-model" || topology.contains("model_config") ||
         topology.contains("class_name");
}

void ReadTfjsLayersModel(const ModelFile& file, const LoadOptions& options, Model& model) {
  model.format = "TensorFlow.js layers model";
  ReadingJson([&] {
    const Json& topology = file.json().at("modelTopology");
    const keras::Architecture architecture = keras::ParseArchitecture(
        topology.contains("model_config") ? topology["model_config"] : topology, ProvenanceIn(topology));
    if (!options.checkpoint.empty()) return LowerWithSource(architecture, OpenWeightSource(options.checkpoint), model);
    const std::vector<NamedTensor> weights = ReadTfjsWeights(MemberOf(file.json(), "weightsManifest"), model);
    LowerWithWeights(architecture, model, [&](keras::FindWeightKinds kinds) {
      return AssignWeightsByName(architecture.model, weights, kinds);
    });
  });
}

std::shared_ptr<const Checkpoint> OpenKerasWeights(const std::string& path) {
  const Bytes file = IsRegularFile(path) ? MapFile(path) : Bytes();
  if (!IsHdf5(file.view)) return nullptr;
  Hdf5Objects objects = At(path, [&] { return ReadKerasHdf5Objects(file); });
  if (!RootAttribute(objects, "model_config").empty()) return nullptr;
  return std::make_shared<KerasWeights>(path, std::move(objects));
}

}  // namespace tensorctl
