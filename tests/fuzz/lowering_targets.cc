// A target for each format that is lowered to TensorFlow's ops. What is read is also studied and run.
#include "lib/codecs/zip.h"
#include "lib/formats/archive/archives.h"
#include "lib/formats/keras/lower_model.h"
#include "lib/formats/load_model.h"
#include "tests/fuzz/document_mutators.h"
#include "tests/fuzz/model_uses.h"
#include "tests/fuzz/targets.h"

namespace tensorctl {
namespace {

constexpr size_t kLargestSeed = 12 << 10;

void Use(const Model& model) {
  Accepts([&] { Study(model); });
  Compute(model);
}

// The files of that name in an archive of recorded cases.
void ForEachCaseFile(const std::string& archive, std::string_view file, FunctionRef<void(const std::string&)> visit) {
  Archives archives;
  const std::string folder = archives.Resolve(archive);
  for (const std::string& name : ListFolder(folder)) {
    if (const std::string path = fmt::format("{}/{}/{}", folder, name, file); PathExists(path)) visit(path);
  }
}

void ReadLowered(std::string_view input) { Use(LoadModel(PutScratch("model", input))); }

Inputs TfliteSeeds() {
  Inputs seeds = {FileContent("testdata/tflite/colours_int8.tflite"), FileContent("testdata/tflite/sequence.tflite"),
                  FileContent("testdata/tflite/flex.tflite"), FileContent("testdata/tflite/tally.tflite")};
  ForEachCaseFile("testdata/tflite/cases.tar.gz", "model.tflite", [&](const std::string& path) {
    if (std::string file = FileContent(path); file.size() <= kLargestSeed) seeds.push_back(std::move(file));
  });
  return seeds;
}

Inputs OnnxSeeds() {
  Inputs seeds;
  const auto add = [&](const std::string& path) {
    Accepts([&] {
      std::string file = Exported(LoadModel(path), ExportFormat::kOnnx);
      if (file.size() <= kLargestSeed) seeds.push_back(std::move(file));
    });
  };
  ForEachCaseFile("testdata/tflite/cases.tar.gz", "model.tflite", add);
  ForEachCaseFile("testdata/keras/cases.tar.gz", "model.json", add);
  return seeds;
}

// libhdf5 runs in a child process, whose coverage a search cannot see. So the input is what that lists, in JSON: the
// "config", and by path the "objects" with their "attributes" and a dataset's "dtype" and "shape".
Hdf5Objects ListedObjects(const Json& listing) {
  Hdf5Objects objects = {{"", {}}};
  for (const auto& [path, entry] : listing.items()) {
    Hdf5Object& object = objects[path];
    for (const auto& [name, texts] : entry.at("attributes").items()) texts.get_to(object.attributes[name]);
    if (!entry.contains("dtype")) continue;
    const std::optional<DType> dtype = ParseDType(entry["dtype"].get<std::string>());
    Require(dtype && (kPlainTypes | kStrings).contains(*dtype), "HDF5 has no such dtype");
    object.value = Tensor::Zeros(*dtype, Shape(TensorFromJson(entry.at("shape"), DType::kInt64).ToInts()));
  }
  return objects;
}

void ReadKeras(std::string_view input) {
  Model model;
  try {
    const Json document = keras::ParsePythonJson(input);
    const Hdf5Objects objects = ListedObjects(document.at("objects"));
    const keras::Architecture architecture =
        keras::ParseArchitecture(document.at("config"), {document.at("version"), document.at("backend")});
    // A changed config seldom fits the weights, so it is also lowered without them.
    const keras::WeightKinds kinds = keras::LowerModel(architecture, nullptr, model);
    Accepts([&] {
      const keras::StoredLayers stored =
          keras::HasLegacyWeights(objects)
              ? AssignLegacyWeights(
                    architecture.model, objects, [&]() -> const auto& { return kinds; })
              : AssignWeightsByPath(architecture.model, objects, [](const auto&) { return Bytes::Of("a\nb"); });
      Model whole;
      keras::LowerModel(architecture, &stored, whole);
      model = std::move(whole);
    });
  } catch (const Json::exception& error) {
    Fail("{}", error.what());
  }
  Use(model);
}

std::string KerasSeed(std::string_view config, std::string_view version, std::string_view backend,
                      const Hdf5Objects& objects) {
  Json listing = Json::object();
  for (const auto& [path, object] : objects) {
    Json& entry = listing[path] = {{"attributes", object.attributes}};
    entry["attributes"].erase("model_config");
    if (object.value) entry.update({{"dtype", ToString(object.value.dtype())}, {"shape", object.value.shape().dims()}});
  }
  return Json{
      {"config", keras::ParsePythonJson(config)}, {"version", version}, {"backend", backend}, {"objects", listing}}
      .dump();
}

Inputs KerasSeeds() {
  Inputs seeds;
  ForEachCaseFile("testdata/keras/cases.tar.gz", "model.h5", [&](const std::string& path) {
    const Hdf5Objects objects = ReadHdf5(MapFile(path), {});
    auto root = objects.at("").attributes;
    const auto first = [&](const char* name) { return root[name].empty() ? "" : root[name][0]; };
    if (!first("model_config").empty())
      seeds.push_back(KerasSeed(first("model_config"), first("keras_version"), first("backend"), objects));
  });
  ForEachCaseFile("testdata/keras/cases.tar.gz", "model.keras", [&](const std::string& path) {
    const Bytes file = IsFolder(path) ? Bytes() : MapFile(path);
    if (!IsZip(file.view)) return;
    const ZipReader zip(file);
    const std::optional<Bytes> weights = zip.ReadInPlace("model.weights.h5");
    const std::string version = ParseJson(zip.ReadInPlace("metadata.json")->view).at("keras_version");
    if (weights) seeds.push_back(KerasSeed(zip.ReadInPlace("config.json")->view, version, "", ReadHdf5(*weights, {})));
  });
  std::erase_if(seeds, [](const std::string& seed) { return seed.size() > kLargestSeed; });
  return seeds;
}

constexpr FuzzTarget kTargets[] = {
    {"keras", ReadKeras, KerasSeeds, MutateJson},
    {"tflite", ReadLowered, TfliteSeeds},
    {"onnx", ReadLowered, OnnxSeeds, MutateProtobuf},
};

}  // namespace

std::span<const FuzzTarget> LoweringTargets() { return kTargets; }

}  // namespace tensorctl
