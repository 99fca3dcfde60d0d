#include "lib/formats/write_saved_model.h"

#include <algorithm>
#include <unordered_set>

#include "lib/analysis/infer_tensors.h"
#include "lib/analysis/names.h"
#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/formats/checkpoint/bundle.h"
#include "lib/formats/proto/meta_graph_proto.h"
#include "lib/formats/write_graph.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

using Variables = std::map<std::string, Tensor>;

std::string KeyFor(const std::string& tensor) {
  return tensor.ends_with(":0") ? tensor.substr(0, tensor.size() - 2) : tensor;
}

// A server wants every input listed, with a dtype and a shape for each tensor.
void CompleteSignatures(Model& model) {
  if (model.signatures.empty()) {
    Signature signature{.key = "serving_default"};
    for (const Endpoint& output : Names(model).Outputs({}))
      signature.outputs.push_back({KeyFor(output.tensor), output.tensor});
    Require(!signature.outputs.empty(), "it has no obvious output; name one with --fetch");
    model.signatures.push_back(std::move(signature));
  }
  const Names names(model);
  std::vector<Signature::Entry*> entries;
  for (Signature& signature : model.signatures) {
    if (signature.method.empty()) signature.method = "tensorflow/serving/predict";
    std::vector<Endpoint> inputs;
    std::vector<Endpoint> outputs;
    inputs.reserve(signature.inputs.size());
    outputs.reserve(signature.outputs.size());
    for (const Signature::Entry& entry : signature.inputs) inputs.push_back({entry.key, entry.tensor});
    for (const Signature::Entry& entry : signature.outputs) outputs.push_back({entry.key, entry.tensor});
    for (const Endpoint& input : names.NeededInputs(outputs, inputs))
      signature.inputs.push_back({KeyFor(input.tensor), input.tensor});
    for (Signature::Entry& entry : signature.inputs) entries.push_back(&entry);
    for (Signature::Entry& entry : signature.outputs) entries.push_back(&entry);
  }
  std::vector<std::string> tensors;
  tensors.reserve(entries.size());
  for (Signature::Entry* entry : entries) tensors.push_back(entry->tensor = ToString(TensorName::Parse(entry->tensor)));
  const std::vector<TensorInfo> infos = InferTensors(model.graph, tensors);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (infos[i].dtype != DType::kUnknown) entries[i]->dtype = infos[i].dtype;
    if (infos[i].shape.has_rank()) entries[i]->shape = infos[i].shape;
  }
}

// Appends nodes to a finished graph. They cannot come from a GraphBuilder, since SaveV2 has no row.
class Appender {
 public:
  explicit Appender(Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes) names_.insert(node.name);
  }

  // Returns the name, to which a number is added if it is taken.
  std::string Add(const std::string& name, std::string op, std::vector<std::string> inputs, AttrMap attrs) {
    std::string unique = name;
    for (int number = 1; !names_.insert(unique).second; ++number) unique = fmt::format("{}_{}", name, number);
    graph_.nodes.push_back({unique, std::move(op), std::move(inputs), std::move(attrs)});
    return unique;
  }

  std::string AddConstant(const std::string& name, const Tensor& value) {
    return Add(name, "Const", {}, {{"dtype", value.dtype()}, {"value", Constant::Of(value)}});
  }

 private:
  Graph& graph_;
  std::unordered_set<std::string> names_;
};

// Each constant becomes a read of a variable, whose key is the constant's name.
Variables MoveLargeConstants(Model& model, SaverTensors& saver) {
  constexpr size_t kSmallestMoved = 1024;
  Appender appender(model.graph);
  Variables variables;
  std::map<std::string, std::string> handles;
  std::vector<Node>& nodes = model.graph.nodes;
  for (size_t i = 0, count = nodes.size(); i < count; ++i) {
    if (!Is(nodes[i], ops::kConst) || !nodes[i].inputs.empty()) continue;
    const Constant& constant = nodes[i].attrs.ConstantValue("value");
    if (!constant.elements || constant.elements.byte_size() < kSmallestMoved) continue;
    const std::string name = nodes[i].name;
    const Tensor& value = variables[name] = constant.ToTensor();
    handles[name] =
        appender.Add(name + "/variable", "VarHandleOp", {},
                     {{"dtype", value.dtype()}, {"shape", value.shape()}, {"shared_name", name + "/variable"}});
    nodes[i] = {name, "ReadVariableOp", {handles[name]}, {{"dtype", value.dtype()}}, nodes[i].device};
  }
  if (variables.empty()) return variables;

  std::vector<std::string> keys;
  std::vector<DType> dtypes;
  for (const auto& [key, value] : variables) {
    keys.push_back(key);
    dtypes.push_back(value.dtype());
  }
  const std::string file = appender.AddConstant("save/Const", Tensor::Scalar(std::string("model")));
  std::vector<std::string> inputs = {
      file, appender.AddConstant("save/tensor_names", Tensor::Vector(keys)),
      appender.AddConstant("save/shape_and_slices", Tensor(DType::kString, {std::ssize(keys)}))};
  const AttrMap types = {{"dtypes", Attr::ListOf(dtypes)}};
  const std::string restore = appender.Add("save/RestoreV2", "RestoreV2", inputs, types);
  std::vector<std::string> assignments;
  assignments.reserve(keys.size());
  for (int i = 0; i < std::ssize(keys); ++i) {
    assignments.push_back('^' + appender.Add(fmt::format("save/AssignVariableOp_{}", i), "AssignVariableOp",
                                             {handles[keys[i]], ToString(TensorName{restore, i})},
                                             {{"dtype", dtypes[i]}}));
  }
  model.restore_op = appender.Add("save/restore_all", "NoOp", assignments, {});
  inputs.insert(inputs.end(), keys.begin(), keys.end());
  const std::string save = appender.Add("save/SaveV2", "SaveV2", inputs, types);
  saver = {file + ":0",
           appender.Add("save/control_dependency", "Identity", {file, '^' + save}, {{"T", DType::kString}}) + ":0"};
  return variables;
}

uint64_t WriteFolder(Model model, const std::string& folder, uint64_t most_in_graph) {
  if (model.tags.empty()) model.tags = {"serve"};
  CompleteSignatures(model);
  SaverTensors saver;
  const Variables variables =
      ConstantBytes(model.graph) > most_in_graph ? MoveLargeConstants(model, saver) : Variables();
  RequireGraphFits(ConstantBytes(model.graph));
  const std::string wire = EncodeSavedModel(model, saver);
  RequireGraphFits(wire.size());

  OutputFolder output(folder);
  WriteFile(output.Add("saved_model.pb"), wire);
  uint64_t size = wire.size();
  if (!variables.empty()) {
    const std::string prefix = "variables/variables";
    WriteBundle(variables, output.Add(prefix + std::string(kBundleIndexSuffix)),
                output.Add(prefix + std::string(kOnlyShardSuffix)));
    for (const auto& [key, value] : variables) size += value.byte_size();
  }
  output.Commit();
  return size;
}

}  // namespace

void CheckSavedModelFolder(const WriteOptions& options) {
  const std::string& folder = options.path;
  if (folder == "-") Fail(ErrorKind::kUsage, "a SavedModel is a folder, which cannot go to standard output");
  if (!PathExists(folder) || (IsFolder(folder) && ListFolder(folder).empty())) return;
  Require(PathExists(folder + "/saved_model.pb") || PathExists(folder + "/saved_model.pbtxt"),
          "{} exists and is not a SavedModel, so it is left alone; name another folder", folder);
  Require(options.replaces, "{} exists; --force replaces it", folder);
}

WrittenModel WriteSavedModel(const Model& model, const std::string& folder, uint64_t most_in_graph) {
  return {.bytes = At(model.path, [&] { return WriteFolder(model, folder, most_in_graph); })};
}

}  // namespace tensorctl
