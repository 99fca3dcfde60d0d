#include "lib/formats/proto/meta_graph_proto.h"

#include <algorithm>
#include <map>
#include <set>

#include "lib/base/text.h"
#include "lib/codecs/tensor_proto.h"
#include "lib/codecs/wire.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/formats/proto/saved_functions.h"
#include "lib/formats/proto/saved_variables.h"

namespace tensorctl {
namespace {

enum SavedModelField { kSchemaVersion = 1, kMetaGraph = 2 };
enum MetaGraphField { kInfo = 1, kGraph = 2, kSaver = 3, kCollection = 4, kSignature = 5, kAsset = 6, kObjects = 7 };
enum InfoField { kTag = 4 };
enum SaverField { kFilenameTensor = 1, kSaveTensor = 2, kRestoreOp = 3, kCheckpointVersion = 7 };
enum CollectionField { kNodeList = 1, kAnyList = 5 };
enum ListField { kListValue = 1 };
enum AnyField { kAnyValue = 2 };
enum SignatureField { kInput = 1, kOutput = 2, kMethod = 3 };
enum TensorInfoField { kName = 1, kDType = 2, kShape = 3, kSparse = 4, kComposite = 5 };
enum SparseField { kSparseValues = 1, kSparseIndices = 2, kSparseShape = 3 };
enum CompositeField { kComponent = 2 };
enum AssetField { kAssetTensor = 1, kAssetFile = 2 };
enum NoteField { kNoteVersion = 1, kNoteInitOp = 2 };

constexpr std::string_view kInitSignature = "__saved_model_init_op";
constexpr std::string_view kTrainSignature = "__saved_model_train_op";
constexpr std::string_view kNoteAttr = "_tensorctl_model";
constexpr int64_t kCurrentNoteVersion = 1;

std::vector<std::string> TagsOf(std::string_view meta_graph) {
  const std::vector<std::string_view> tags = FindViews(FindView(meta_graph, kInfo), kTag);
  return {tags.begin(), tags.end()};
}

void AddEntries(const std::string& key, std::string_view info, std::vector<Signature::Entry>& entries) {
  const auto dtype = WithoutRef(static_cast<DType>(FindInt(info, kDType)));
  if (const std::string_view sparse = FindView(info, kSparse); !sparse.empty()) {
    entries.push_back({key + "/indices", std::string(FindView(sparse, kSparseIndices)), DType::kInt64});
    entries.push_back({key + "/values", std::string(FindView(sparse, kSparseValues)), dtype});
    entries.push_back({key + "/dense_shape", std::string(FindView(sparse, kSparseShape)), DType::kInt64});
    return;
  }
  const std::vector<std::string_view> components = FindViews(FindView(info, kComposite), kComponent);
  const auto add = [&](std::string name, std::string_view plain) {
    const std::vector<std::string_view> shapes = FindViews(plain, kShape);
    entries.push_back({std::move(name), std::string(FindView(plain, kName)),
                       WithoutRef(static_cast<DType>(FindInt(plain, kDType))),
                       shapes.empty() ? Shape::Unknown() : DecodeShape(shapes.back())});
  };
  for (size_t i = 0; i < components.size(); ++i) add(fmt::format("{}/{}", key, i), components[i]);
  if (components.empty()) add(key, info);
}

std::vector<Signature::Entry> DecodeEntries(std::string_view signature, int number) {
  std::vector<Signature::Entry> entries;
  for (std::string_view entry : FindViews(signature, number)) {
    AddEntries(std::string(FindView(entry, kMapKey)), FindView(entry, kMapValue), entries);
  }
  std::ranges::sort(entries, {}, &Signature::Entry::key);
  return entries;
}

void AddInitOp(std::string_view name, Model& model) {
  const std::string node(TensorName::Parse(name).node);
  // A graph that was cut down may still list nodes that it has lost.
  const bool exists = std::ranges::find(model.graph.nodes, node, &Node::name) != model.graph.nodes.end();
  if (exists && std::ranges::count(model.init_ops, node) == 0) model.init_ops.push_back(node);
}

void DecodeSignatures(std::string_view message, Model& model) {
  for (std::string_view entry : FindViews(message, kSignature)) {
    Signature signature = DecodeSignature(FindView(entry, kMapKey), FindView(entry, kMapValue));
    if (signature.key == kInitSignature) {
      for (const Signature::Entry& output : signature.outputs) AddInitOp(output.tensor, model);
    } else if (signature.key != kTrainSignature) {
      model.signatures.push_back(std::move(signature));
    }
  }
  std::ranges::sort(model.signatures, {}, &Signature::key);
}

void EncodeEntries(std::span<const Signature::Entry> entries, int number, WireWriter& message) {
  for (const Signature::Entry& entry : entries) {
    WireWriter info;
    info.Put(kName, entry.tensor).PutUnlessDefault(kDType, static_cast<int64_t>(entry.dtype));
    message.PutMapEntry(number, entry.key, info.Put(kShape, EncodeShape(entry.shape)).Take());
  }
}

void EncodeSignatures(std::span<const Signature> signatures, WireWriter& message) {
  for (const Signature& signature : signatures) {
    WireWriter value;
    EncodeEntries(signature.inputs, kInput, value);
    EncodeEntries(signature.outputs, kOutput, value);
    message.PutMapEntry(kSignature, signature.key, value.PutUnlessDefault(kMethod, signature.method).Take());
  }
}

// Returns the tensor that is to hold its path.
std::string AddAsset(std::string_view asset, Model& model) {
  std::string tensor = ToString(TensorName::Parse(FindView(FindView(asset, kAssetTensor), kName)));
  model.assets[tensor] = PathInside(model.folder + "/assets", FindView(asset, kAssetFile), model.file);
  return tensor;
}

// The keys that start with "serving" are those of session bundles, which came before SavedModels.
void DecodeCollections(std::string_view message, Model& model) {
  std::map<std::string_view, std::string_view> collections;
  for (std::string_view entry : FindViews(message, kCollection))
    collections[FindView(entry, kMapKey)] = FindView(entry, kMapValue);
  // TensorFlow's loader runs only the first of these that there is, and none if a signature names the init op.
  for (const char* key : {"saved_model_main_op", "legacy_init_op", "serving_init_op", "table_initializer"}) {
    if (!model.init_ops.empty()) break;
    for (std::string_view name : FindViews(FindView(collections[key], kNodeList), kListValue)) AddInitOp(name, model);
  }
  for (const char* key : {"saved_model_assets", "serving_assets"}) {
    for (std::string_view any : FindViews(FindView(collections[key], kAnyList), kListValue))
      AddAsset(FindView(any, kAnyValue), model);
  }
}

}  // namespace

Signature DecodeSignature(std::string_view key, std::string_view message) {
  return {std::string(key), std::string(FindView(message, kMethod)), DecodeEntries(message, kInput),
          DecodeEntries(message, kOutput)};
}

std::string_view PickMetaGraph(std::string_view saved_model, std::span<const std::string> tags) {
  const std::vector<std::string_view> graphs = FindViews(saved_model, kMetaGraph);
  Require(!graphs.empty(), "it is truncated or empty: the SavedModel has no graph");
  if (tags.empty() && graphs.size() == 1) return graphs[0];
  std::set<std::string> wanted(tags.begin(), tags.end());
  if (tags.empty()) wanted.insert("serve");
  std::vector<std::string> choices;
  for (std::string_view graph : graphs) {
    const std::vector<std::string> own = TagsOf(graph);
    if (std::set(own.begin(), own.end()) == wanted) return graph;
    std::string& choice = choices.emplace_back("--tags ");
    for (const std::string& tag : own) choice += (&tag == own.data() ? "" : ",") + tag;
  }
  Fail("it has no graph tagged {}; it has {}", JoinNames(std::vector(wanted.begin(), wanted.end())),
       JoinNames(choices));
}

void DecodeMetaGraph(std::string_view message, const Bytes& file, std::string_view signature, Model& model) {
  model.graph = DecodeGraph(FindView(message, kGraph), file);
  model.tags = TagsOf(message);
  model.restore_op = TensorName::Parse(FindView(FindView(message, kSaver), kRestoreOp)).node;
  if (std::ranges::count(model.graph.nodes, model.restore_op, &Node::name) == 0) model.restore_op.clear();
  DecodeSignatures(message, model);
  std::vector<std::string> assets;
  for (std::string_view asset : FindViews(message, kAsset)) assets.push_back(AddAsset(asset, model));
  DecodeCollections(message, model);
  const ObjectGraph objects(FindView(message, kObjects), model.graph);
  AddSavedVariables(objects, model);
  AddSavedFunctions(objects, assets, signature, model);
}

std::string EncodeSavedModel(const Model& model, const SaverTensors& saver) {
  WireWriter info;
  for (const std::string& tag : model.tags) info.Put(kTag, tag);
  WireWriter message;
  message.Put(kInfo, info.Take()).Put(kGraph, EncodeGraph(model.graph));
  if (!model.restore_op.empty()) {
    constexpr int64_t kBundleFormat = 2;
    WireWriter fields;
    fields.Put(kFilenameTensor, saver.filename).Put(kSaveTensor, saver.save).Put(kRestoreOp, model.restore_op);
    message.Put(kSaver, fields.Put(kCheckpointVersion, kBundleFormat).Take());
  }
  if (!model.init_ops.empty()) {
    const std::string nodes = WireWriter().Put(kListValue, model.init_ops[0]).Take();
    message.PutMapEntry(kCollection, "saved_model_main_op", WireWriter().Put(kNodeList, nodes).Take());
  }
  EncodeSignatures(model.signatures, message);
  return WireWriter().Put(kSchemaVersion, 1).Put(kMetaGraph, message.Take()).Take();
}

std::optional<Node> MakeModelNote(const Model& model) {
  if (model.signatures.empty() && model.init_ops.empty()) return std::nullopt;
  WireWriter note;
  note.Put(kNoteVersion, kCurrentNoteVersion);
  for (const std::string& name : model.init_ops) note.Put(kNoteInitOp, name);
  EncodeSignatures(model.signatures, note);
  Node node{.name = "tensorctl_model", .op = "NoOp"};
  while (std::ranges::count(model.graph.nodes, node.name, &Node::name) > 0) node.name += '_';
  node.attrs.Set(kNoteAttr, note.Take());
  return node;
}

void TakeModelNote(Model& model) {
  const auto node = std::ranges::find_if(model.graph.nodes, [](const Node& candidate) {
    return candidate.op == "NoOp" && candidate.attrs.FindAs<std::string>(kNoteAttr) != nullptr;
  });
  if (node == model.graph.nodes.end()) return;
  const std::string note = node->attrs.String(kNoteAttr);
  model.graph.nodes.erase(node);
  if (const int64_t version = FindInt(note, kNoteVersion); version != kCurrentNoteVersion) {
    FailUnsupported("its signatures are in version {} of tensorctl's form, and only {} is known here", version,
                    kCurrentNoteVersion);
  }
  for (std::string_view name : FindViews(note, kNoteInitOp)) AddInitOp(name, model);
  DecodeSignatures(note, model);
}

}  // namespace tensorctl
