#include "lib/convert/saved_model.h"

#include <algorithm>

#include "lib/analysis/names.h"
#include "lib/base/output_file.h"
#include "lib/convert/evaluate.h"
#include "lib/convert/node_editor.h"
#include "lib/formats/checkpoint/bundle.h"
#include "lib/formats/proto/meta_graph_proto.h"
#include "lib/formats/write_graph.h"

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

// Each constant becomes a read of a variable, whose key is the constant's name.
Variables MoveLargeConstants(Model& model, SaverTensors& saver) {
  constexpr size_t kSmallestMoved = 1024;
  NodeEditor editor(model.graph);
  Variables variables;
  std::map<std::string, std::string> handles;
  for (Node* node : editor.Ordered()) {
    if (node->op != "Const" || !node->inputs.empty()) continue;
    const Constant& constant = node->attrs.ConstantValue("value");
    if (!constant.elements || constant.elements.byte_size() < kSmallestMoved) continue;
    const Tensor& value = variables[node->name] = constant.ToTensor();
    handles[node->name] =
        editor.Add(node->name + "/variable", "VarHandleOp", {},
                   {{"dtype", value.dtype()}, {"shape", value.shape()}, {"shared_name", node->name + "/variable"}});
    editor.Replace(*node, "ReadVariableOp", {handles[node->name]}, {{"dtype", value.dtype()}});
  }
  if (variables.empty()) return variables;

  std::vector<std::string> keys;
  std::vector<DType> dtypes;
  for (const auto& [key, value] : variables) {
    keys.push_back(key);
    dtypes.push_back(value.dtype());
  }
  const std::string file = editor.AddConstant("save/Const", Tensor::Scalar(std::string("model")));
  std::vector<std::string> inputs = {
      file, editor.AddConstant("save/tensor_names", Tensor::Vector(keys)),
      editor.AddConstant("save/shape_and_slices", Tensor(DType::kString, {std::ssize(keys)}))};
  const AttrMap types = {{"dtypes", Attr::ListOf(dtypes)}};
  const std::string restore = editor.Add("save/RestoreV2", "RestoreV2", inputs, types);
  std::vector<std::string> assignments;
  assignments.reserve(keys.size());
  for (int i = 0; i < std::ssize(keys); ++i) {
    assignments.push_back('^' + editor.Add(fmt::format("save/AssignVariableOp_{}", i), "AssignVariableOp",
                                           {handles[keys[i]], ToString(TensorName{restore, i})},
                                           {{"dtype", dtypes[i]}}));
  }
  model.restore_op = editor.Add("save/restore_all", "NoOp", assignments, {});
  inputs.insert(inputs.end(), keys.begin(), keys.end());
  const std::string save = editor.Add("save/SaveV2", "SaveV2", inputs, types);
  saver = {file + ":0",
           editor.Add("save/control_dependency", "Identity", {file, '^' + save}, {{"T", DType::kString}}) + ":0"};
  return variables;
}

}  // namespace

uint64_t WriteSavedModel(Model model, const std::string& folder, uint64_t most_in_graph) {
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

}  // namespace tensorctl
