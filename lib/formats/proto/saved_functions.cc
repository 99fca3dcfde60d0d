// A function is saved as traces, one for each set of tensor shapes and Python arguments. NAME is the trace that Python
// would take for inference with default arguments, and NAME#K is trace K.
#include "lib/formats/proto/saved_functions.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/wire.h"
#include "lib/formats/proto/structured_value.h"
#include "lib/graph/unique_names.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

enum SavedFunctionField { kTraceName = 1, kFunctionSpec = 2 };  // Field 1 of a bare trace is its name too.
enum FunctionSpecField { kArgumentSpec = 1, kIsMethod = 2 };
enum SavedObjectDetailField { kIdentifier = 1, kAssetIndex = 1, kConstantNode = 1 };

using ObjectKind = ObjectGraph::Kind;
using PythonArguments = std::map<std::string_view, std::string_view>;

bool IsCallable(const ObjectGraph::Object& object) {
  return object.kind == ObjectKind::kFunction || object.kind == ObjectKind::kTrace;
}

struct Parameters {
  std::vector<std::string_view> names;  // Of the positional ones.
  PythonArguments defaults;
};

Parameters ParametersOf(const ObjectGraph::Object& function) {
  const std::string_view spec = function.kind == ObjectKind::kFunction ? FindView(function.details, kFunctionSpec) : "";
  const auto members = MembersOf(FindView(spec, kArgumentSpec));
  PythonArguments parts(members.begin(), members.end());
  Parameters parameters;
  for (const auto& [key, name] : MembersOf(parts["args"])) parameters.names.push_back(PythonString(name));
  if (FindInt(spec, kIsMethod) != 0 && !parameters.names.empty()) parameters.names.erase(parameters.names.begin());
  const auto defaults = MembersOf(parts["defaults"]);
  for (size_t i = 1; i <= std::min(defaults.size(), parameters.names.size()); ++i)
    parameters.defaults[parameters.names[parameters.names.size() - i]] = defaults[defaults.size() - i].second;
  for (const auto& keyword : MembersOf(parts["kwonlydefaults"])) parameters.defaults.insert(keyword);
  return parameters;
}

// The inputs are a tuple of the positional arguments and the keywords.
PythonArguments ArgumentsOf(const ObjectGraph::Trace& trace, const Parameters& parameters) {
  const auto halves = MembersOf(trace.inputs);
  if (halves.size() != 2) return {};
  const auto keywords = MembersOf(halves[1].second);
  PythonArguments arguments(keywords.begin(), keywords.end());
  const auto positional = MembersOf(halves[0].second);
  for (size_t i = 0; i < std::min(positional.size(), parameters.names.size()); ++i)
    arguments[parameters.names[i]] = positional[i].second;
  return arguments;
}

// The positions of the traces for inference, those with the fewest arguments other than the defaults first.
std::vector<size_t> InferenceTraces(const ObjectGraph& objects, int id) {
  const Parameters parameters = ParametersOf(objects[id]);
  const std::vector<std::string_view> names = FindViews(objects[id].details, kTraceName);
  std::multimap<int64_t, size_t> ranked;
  for (size_t i = 0; i < names.size(); ++i) {
    const ObjectGraph::Trace* trace = objects.FindTrace(names[i]);
    if (trace == nullptr) continue;
    PythonArguments arguments = ArgumentsOf(*trace, parameters);
    const auto is_changed = [&](const auto& parameter) {
      const auto given = arguments.find(parameter.first);
      return given != arguments.end() && given->second != parameter.second;
    };
    const int64_t changes = std::ranges::count_if(parameters.defaults, is_changed);
    if (!IsPythonTrue(arguments["training"]) && !IsPythonTrue(arguments["is_training"])) ranked.emplace(changes, i);
  }
  std::vector<size_t> positions;
  positions.reserve(ranked.size());
  for (const auto& [changes, position] : ranked) positions.push_back(position);
  return positions;
}

// Leaves out what TensorFlow and Keras 2 attach for their own use.
bool IsAuthorsFunction(const ObjectGraph& objects, int id) {
  if (!IsCallable(objects[id]) || objects[id].name == "call_and_return_all_conditional_losses") return false;
  if (objects[id].name.starts_with('_') && objects[id].name != "__call__") return false;
  for (int owner = objects[id].parent; owner > 0; owner = objects[owner].parent) {
    const ObjectGraph::Object& object = objects[owner];
    const bool is_layer = object.name.starts_with("layer-") || object.name.starts_with("layer_with_weights-");
    if (object.kind != ObjectKind::kUser || is_layer || object.name.starts_with('_') || object.name == "keras_api" ||
        FindView(object.details, kIdentifier) == "signature_map")
      return false;
  }
  return id > 0;
}

std::string DottedPath(const ObjectGraph& objects, int id) {
  std::string text;
  for (const std::string_view name : objects.PathOf(id)) text += fmt::format("{}{}", text.empty() ? "" : ".", name);
  return text;
}

// Other traces are listed if they take other tensors.
void ListFunction(const ObjectGraph& objects, int id, Model& model) {
  const std::string path = DottedPath(objects, id);
  const std::vector<std::string_view> names = FindViews(objects[id].details, kTraceName);
  std::set<std::string> kinds;
  for (const size_t position : InferenceTraces(objects, id)) {
    const auto function = std::ranges::find(model.graph.functions, names[position], &Function::name);
    if (function == model.graph.functions.end()) continue;
    std::string kind;
    for (const Function::Argument& input : function->inputs) kind += ToString(input.dtype);
    for (const TensorLeaf& leaf : TensorLeavesOf(objects.FindTrace(names[position])->inputs))
      kind += ToString(leaf.shape);
    if (kinds.insert(kind).second)
      model.functions.push_back(kinds.size() == 1 ? path : fmt::format("{}#{}", path, position));
  }
}

// One for each of `count` plain tensors. If the leaves do not add up to that, nothing is known of them.
std::vector<TensorLeaf> PlainLeaves(std::string_view value, int64_t count) {
  std::vector<TensorLeaf> plain;
  for (const TensorLeaf& leaf : TensorLeavesOf(value)) {
    for (int64_t i = 0; i < std::min(leaf.count, count + 1) && std::ssize(plain) <= count; ++i) {
      plain.push_back(leaf);
      if (leaf.is_composite && !leaf.keys.empty()) plain.back().keys += fmt::format("/{}", i);
    }
  }
  return std::ssize(plain) == count ? plain : std::vector<TensorLeaf>(count);
}

class SignatureMaker {
 public:
  SignatureMaker(const ObjectGraph& objects, std::span<const std::string> assets, Model& model)
      : objects_(objects), assets_(assets), model_(model) {
    for (const Node& node : model.graph.nodes) node_names_.Take(node.name);
  }

  Signature Make(std::string_view key, std::string_view trace_name) {
    const Function& function = FunctionNamed(trace_name);
    const ObjectGraph::Trace& trace = *objects_.FindTrace(trace_name);
    const int64_t count = std::ssize(function.inputs) - std::ssize(trace.captures);
    Require(count >= 0, "it captures more than it takes");
    Signature signature{std::string(key), "tensorflow/serving/predict"};
    std::vector<std::string> inputs;
    UniqueNames input_keys;
    for (const TensorLeaf& leaf : PlainLeaves(trace.inputs, count)) {
      const Function::Argument& argument = function.inputs[inputs.size()];
      const std::string name = input_keys.TakeLike(!leaf.keys.empty()  ? leaf.keys
                                                   : leaf.name.empty() ? argument.name
                                                                       : std::string(leaf.name));
      inputs.push_back(
          AddNode("call_" + argument.name, ops::kPlaceholder, {}, {{"dtype", argument.dtype}, {"shape", leaf.shape}}));
      signature.inputs.push_back({name, inputs.back() + ":0", argument.dtype, leaf.shape});
    }
    for (const int id : trace.captures) inputs.push_back(TensorFor(id));
    const std::string call = AddCall(function, std::move(inputs));
    UniqueNames output_keys;
    for (const TensorLeaf& leaf : PlainLeaves(trace.outputs, std::ssize(function.outputs))) {
      const int position = static_cast<int>(signature.outputs.size());
      signature.outputs.push_back(
          {output_keys.TakeLike(leaf.keys.empty() ? fmt::format("output_{}", position) : leaf.keys),
           ToString(TensorName{call, position}), function.outputs[position].dtype, leaf.shape});
    }
    return signature;
  }

 private:
  const Function& FunctionNamed(std::string_view name) const {
    const auto found = std::ranges::find(model_.graph.functions, name, &Function::name);
    Require(found != model_.graph.functions.end() && objects_.FindTrace(name) != nullptr,
            "its trace {} is not in the graph's library", name);
    return *found;
  }

  std::string AddNode(const std::string& name, OpHandle op, std::vector<std::string> inputs, AttrMap attrs) {
    model_.graph.nodes.push_back(
        {node_names_.TakeLike(name), std::string(op.name), std::move(inputs), std::move(attrs)});
    return model_.graph.nodes.back().name;
  }

  std::string AddCall(const Function& function, std::vector<std::string> inputs) {
    const auto dtypes = [](const std::vector<Function::Argument>& arguments) {
      AttrList list;
      for (const Function::Argument& argument : arguments) list.emplace_back(argument.dtype);
      return list;
    };
    return AddNode(
        std::string(ops::kStatefulPartitionedCall.name), ops::kStatefulPartitionedCall, std::move(inputs),
        {{"Tin", dtypes(function.inputs)}, {"Tout", dtypes(function.outputs)}, {"f", FunctionName{function.name}}});
  }

  // What is passed for a captured object.
  std::string TensorFor(int id) {
    const ObjectGraph::Object& object = objects_[id];
    if (!object.node.empty()) return object.node;
    if (object.kind == ObjectKind::kConstant) return std::string(FindView(object.details, kConstantNode));
    if (object.kind == ObjectKind::kAsset) {
      const int64_t index = FindInt(object.details, kAssetIndex);
      if (0 <= index && index < std::ssize(assets_)) return assets_[index];
    } else if (object.kind == ObjectKind::kVariable) {
      const auto variable = std::ranges::find(model_.variables, objects_.CheckpointKeyOf(id), &SavedVariable::key);
      if (variable != model_.variables.end()) return variable->nodes.back();
    } else if (const int creator = objects_.ChildOf(id, "_create_resource");
               creator >= 0 && IsCallable(objects_[creator])) {
      // Its shared_name leads to the table that the init op fills.
      return AddCall(FunctionNamed(FindView(objects_[creator].details, kTraceName)), {});
    }
    FailUnsupported("it captures {}, for which the graph has no node; export it as a signature",
                    object.parent >= 0 ? DottedPath(objects_, id) : "a tensor");
  }

  const ObjectGraph& objects_;
  std::span<const std::string> assets_;
  Model& model_;
  UniqueNames node_names_;
};

// -1 if the path leads to none.
int FindFunction(const ObjectGraph& objects, std::string_view path) {
  int id = objects.reachable().empty() ? -1 : 0;
  for (const std::string_view name : SplitText(path, '.')) id = id >= 0 ? objects.ChildOf(id, name) : -1;
  if (id >= 0 && !IsCallable(objects[id])) id = objects.ChildOf(id, "__call__");
  return id >= 0 && IsCallable(objects[id]) ? id : -1;
}

void AddSignatureOf(const ObjectGraph& objects, std::span<const std::string> assets, std::string_view key,
                    Model& model) {
  const size_t mark = key.rfind('#');
  const int id = FindFunction(objects, key.substr(0, mark));
  if (id < 0) return;
  const std::vector<std::string_view> traces = FindViews(objects[id].details, kTraceName);
  const std::vector<size_t> best = InferenceTraces(objects, id);
  Require(!traces.empty(), "it was never called before it was saved, so it has no trace");
  Require(mark != std::string_view::npos || !best.empty(), "it was traced only for training; {}#0 picks that trace",
          key);
  const int64_t position =
      mark != std::string_view::npos ? ParseInteger(key.substr(mark + 1)).value_or(-1) : static_cast<int64_t>(best[0]);
  Require(0 <= position && position < std::ssize(traces), "its traces are #0 to #{}", traces.size() - 1);
  model.signatures.push_back(SignatureMaker(objects, assets, model).Make(key, traces[position]));
  if (std::ranges::count(model.functions, key) == 0) model.functions.emplace_back(key);
}

}  // namespace

void AddSavedFunctions(const ObjectGraph& objects, std::span<const std::string> assets, std::string_view wanted,
                       Model& model) {
  const auto is_signature = [&](std::string_view key) {
    return std::ranges::count(model.signatures, key, &Signature::key) > 0;
  };
  for (const int id : objects.reachable()) {
    if (IsAuthorsFunction(objects, id) && !is_signature(DottedPath(objects, id))) ListFunction(objects, id, model);
  }
  if (!wanted.empty() && !is_signature(wanted))
    At(fmt::format("function {}", wanted), [&] { AddSignatureOf(objects, assets, wanted, model); });
  if (!wanted.empty() || !model.signatures.empty() || std::ranges::count(model.functions, "__call__") == 0) return;
  const size_t node_count = model.graph.nodes.size();
  try {
    AddSignatureOf(objects, assets, "__call__", model);
  } catch (const Error& error) {
    // Its weights and other functions can still be used. Asking for this one by name gives the error.
    if (error.kind() != ErrorKind::kUnsupported) throw;
    model.graph.nodes.resize(node_count);
  }
}

}  // namespace tensorctl
