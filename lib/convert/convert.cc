#include "lib/convert/convert.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "lib/analysis/layers.h"
#include "lib/analysis/missing_ops.h"
#include "lib/analysis/propagate.h"
#include "lib/analysis/real_outputs.h"
#include "lib/base/place.h"
#include "lib/convert/evaluate.h"
#include "lib/convert/node_editor.h"
#include "lib/formats/quantization_attrs.h"
#include "lib/formats/tensor_set.h"

namespace tensorctl {
namespace {

// Where it would be wrong once the graph has changed, it would make TensorFlow refuse the graph.
void DropShapeHints(Graph& graph) {
  EditEverywhere(graph, [](NodeEditor& editor) {
    for (Node* node : editor.Ordered()) node->attrs.Erase("_output_shapes");
  });
  for (Function& function : graph.functions) function.attrs.Erase("_input_shapes");
}

// What a user says of the passes is about the conversion, not about the runs that serve it.
SessionOptions WithoutPassOptions(SessionOptions options) {
  options.passes = {.verifies = options.passes.verifies};
  return options;
}

bool IsUnlowered(const Node& node) { return node.attrs.Find(kRefusalAttr) != nullptr; }

// Nothing could load a graph that has one.
void RefuseUnloweredNodes(const Graph& graph) {
  Findings findings;
  for (const Node& node : graph.nodes) {
    if (IsUnlowered(node))
      findings.push_back(
          {.node = node.name, .op = node.op, .message = ExplainMissingOp({&node}), .kind = ErrorKind::kUnsupported});
  }
  if (findings.empty()) return;
  At("not all of it can be converted (--input and --fetch cut a part out)", [&] { ThrowIfErrors(findings); });
}

class Converter {
 public:
  Converter(const Names& original, const Conversion& conversion) : conversion_(conversion), model_(original.model()) {
    // Each signature has its own copy of what is inside functions, or was before they were inlined.
    const auto is_inner = [&](const Feed& feed) {
      return original.nodes().IsInner(feed.input.tensor) || IsInsideCall(feed.input.tensor);
    };
    const bool cuts_inside =
        std::ranges::any_of(conversion.inputs, is_inner) || std::ranges::any_of(conversion.constants, is_inner);
    const bool narrows = conversion.keeps_one_signature || !conversion.outputs.empty() ||
                         (cuts_inside && original.signature() != nullptr);
    if (narrows) model_.signatures.clear();
    if (narrows && original.signature() != nullptr) model_.signatures = {*original.signature()};
    // The result has no Python functions, so a signature that was made of one has to be found without --signature.
    if (model_.signatures.size() == 1 && std::ranges::count(model_.functions, model_.signatures[0].key) > 0)
      model_.signatures[0].key = "serving_default";
    model_.functions.clear();
    model_.weights.clear();  // Rewrites make others of them.
    for (const ScopeRename& rename : conversion.renames) RenameScope(model_, rename);
    source_ = model_;
    for (const Endpoint& output : conversion.outputs) roots_.tensors.push_back(conversion.Renamed(output.tensor));
    for (const Signature& signature : conversion.outputs.empty() ? model_.signatures : std::vector<Signature>()) {
      for (const Signature::Entry& output : signature.outputs) roots_.tensors.push_back(output.tensor);
    }
    // Before any rewrite leaves nodes that nothing uses, which would look like outputs.
    if (conversion.outputs.empty() && (!cuts_inside || roots_.tensors.empty()))
      roots_.optional_tensors = OtherOutputs();
    if (roots_.tensors.empty() && !model_.checkpoint) roots_.tensors = std::exchange(roots_.optional_tensors, {});
  }

  // With `inlines`, no call is left that can be inlined.
  Model Convert(bool inlines) && {
    // A SavedModel whose variables have gone missing is frozen too, which reports them.
    const auto is_variable = [](const Node& node) { return Is(node, OpRole::kVariable); };
    const bool needs_checkpoint = !model_.tags.empty() && std::ranges::any_of(model_.graph.nodes, is_variable);
    const bool freezes = conversion_.freezes || model_.checkpoint || !model_.assets.empty() || needs_checkpoint;
    const bool prunes = !conversion_.outputs.empty() || !conversion_.inputs.empty() || !conversion_.constants.empty() ||
                        conversion_.optimizes || std::ranges::any_of(model_.graph.nodes, IsUnlowered);
    if (freezes || prunes || inlines || conversion_.repairs) DropShapeHints(model_.graph);
    SetOutputs();
    Lift(!freezes);
    CutAndSet();
    // Freezing reads its values from the source, so it needs no initializers here.
    if (!conversion_.constants.empty()) RunPasses(kSetting, !freezes);
    if (freezes) {
      Freeze(model_, source_, roots_, WithoutPassOptions(conversion_.session), conversion_.warn);
    } else if (prunes) {
      Prune(model_, WithInitializers().All());
      NameTableInitializers();
    }
    if (inlines) RewriteAsFlow(model_, WithInitializers(), Inlining::kWherePossible, [](Flow& /*flow*/) {});
    if (conversion_.repairs) Repair(model_, conversion_.session.passes);
    if (conversion_.optimizes) RunPasses(kOptimizing, true);
    Require(!model_.graph.nodes.empty() || source_.graph.nodes.empty(),
            "it has no obvious output; name one with --fetch");
    RefuseUnloweredNodes(model_.graph);
    WriteQuantizationAttrs(model_);  // The ends may be other nodes now.
    return std::move(model_);
  }

 private:
  // A SavedModel of TensorFlow 2 has nothing else but calls that save and restore, and a Keras model only its losses.
  std::vector<std::string> OtherOutputs() {
    if (std::ranges::any_of(model_.graph.nodes, IsUnlowered)) return {};
    const std::set<std::string> in_loops = NodesInLoops(model_.graph);
    const NodeIndex index(model_.graph.nodes);
    if (index.Find("saver_filename") != nullptr && !model_.signatures.empty()) return {};
    std::vector<std::string> outputs = RealOutputs(model_.graph, index);
    std::erase_if(outputs, [&](const std::string& output) {
      return in_loops.contains(std::string(TensorName::Parse(output).node));
    });
    return outputs;
  }

  Roots WithInitializers() const {
    return {roots_.tensors, roots_.optional_tensors, InitializersFor(model_, roots_.All())};
  }

  void RunPasses(PassUse use, bool keeps_initializers) {
    Roots roots = keeps_initializers ? WithInitializers() : roots_;
    RunPortablePasses(model_, roots, use, conversion_.session.passes);
    roots_.optional_tensors = roots.optional_tensors;
  }

  // We would find them unaided, but whoever runs the result in TensorFlow has to be told.
  void NameTableInitializers() {
    if (!model_.init_ops.empty() ||
        std::ranges::any_of(model_.graph.nodes, [](const Node& node) { return Is(node, OpRole::kRestore); }))
      return;
    const NodeIndex index(model_.graph.nodes);
    const std::vector<bool> runs_anyway = index.Ancestors(roots_.All());
    for (const Node& node : model_.graph.nodes) {
      const Node* table = Is(node, OpRole::kFillTable) && !node.inputs.empty() ? index.Find(node.inputs[0]) : nullptr;
      const bool is_fixed = table != nullptr && Is(*table, OpRole::kTable) && !OpOf(*table)->has(kMutableTable);
      if (is_fixed && !runs_anyway[index.IndexOf(node.name)]) model_.init_ops.push_back(node.name);
    }
  }

  // Made if there is none, with the outputs that are being kept.
  Signature& MainSignature() {
    for (Signature& signature : model_.signatures) {
      if (signature.key == "serving_default" || model_.signatures.size() == 1) return signature;
    }
    Signature& signature = model_.signatures.emplace_back(Signature{.key = "serving_default"});
    for (const std::string& root : roots_.All()) signature.outputs.push_back({root, root});
    return signature;
  }

  void SetOutputs() {
    if (conversion_.outputs.empty()) return;
    // Without a signature, a fetch that feeds another one would not be taken for an output.
    std::vector<Signature::Entry>& outputs = MainSignature().outputs;
    const std::vector<Signature::Entry> known = std::exchange(outputs, {});
    for (const Endpoint& output : conversion_.outputs) {
      const auto entry = std::ranges::find(known, output.name, &Signature::Entry::key);
      outputs.push_back(entry != known.end()
                            ? *entry
                            : Signature::Entry{conversion_.Renamed(output.name), conversion_.Renamed(output.tensor)});
    }
  }

  // From here on, all the tensors that were named are at the top level.
  void Lift(bool keeps_initializers) {
    const NodeIndex index(model_.graph.nodes);
    const auto is_inner = [&](const std::string& tensor) { return index.IsInner(tensor); };
    std::vector<std::string> inputs;
    Roots roots = keeps_initializers ? WithInitializers() : roots_;
    for (const Feed& feed : Feeds()) {
      const std::string tensor = conversion_.Renamed(feed.input.tensor);
      const Node* node = index.Find(tensor);
      const bool is_inlined = IsInsideCall(tensor) && node != nullptr && !IsPlaceholder(*node);
      (is_inner(tensor) || is_inlined ? inputs : roots.optional_tensors).push_back(tensor);
    }
    if (inputs.empty() && std::ranges::none_of(roots_.tensors, is_inner)) return;
    const std::vector<std::string> placeholders = LiftOutOfFunctions(model_, roots, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) lifted_[inputs[i]] = placeholders[i];
  }

  std::vector<Feed> Feeds() const {
    std::vector<Feed> feeds = conversion_.inputs;
    feeds.insert(feeds.end(), conversion_.constants.begin(), conversion_.constants.end());
    return feeds;
  }

  std::string TensorOf(const Feed& feed) const {
    const std::string tensor = conversion_.Renamed(feed.input.tensor);
    return lifted_.contains(tensor) ? lifted_.at(tensor) : tensor;
  }

  // Returns the placeholder, to which the names that meant the tensor now lead.
  std::string Cut(const Feed& feed, TensorInfo info) {
    const std::string tensor = TensorOf(feed);
    if (feed.shape) info.shape = *feed.shape;
    std::string placeholder = CutAt(model_.graph, tensor, info);
    std::ranges::replace(roots_.tensors, tensor, placeholder);
    for (Signature& signature : model_.signatures) {
      for (auto* entries : {&signature.inputs, &signature.outputs}) {
        for (Signature::Entry& entry : *entries) {
          if (ToString(TensorName::Parse(entry.tensor)) == tensor)
            entry = {entry.key, placeholder, info.dtype, info.shape};
        }
      }
    }
    if (feed.read || (placeholder == conversion_.Renamed(feed.input.tensor) && model_.signatures.size() != 1))
      return placeholder;
    std::vector<Signature::Entry>& inputs = MainSignature().inputs;
    if (std::ranges::count(inputs, placeholder, &Signature::Entry::tensor) == 0) {
      inputs.push_back({conversion_.Renamed(feed.input.name), placeholder, info.dtype, info.shape});
    }
    return placeholder;
  }

  void CutAndSet() {
    std::vector<Feed> feeds = Feeds();
    if (feeds.empty()) return;
    // Output 0 comes last, by when it may be all that is left of its node.
    std::ranges::stable_sort(feeds, std::greater(),
                             [](const Feed& feed) { return TensorName::Parse(feed.input.tensor).output; });
    std::vector<std::string> tensors;
    tensors.reserve(feeds.size());
    for (const Feed& feed : feeds) tensors.push_back(TensorOf(feed));
    std::vector<TensorInfo> infos = InferTensors(model_.graph, tensors);
    Findings ignored;  // After an op that we do not have, only a tensor's users say what it is.
    const std::vector<TensorInfo> declared = DeclaredInputs(BuildFlow(model_.graph, {tensors, roots_.All()}, ignored));

    for (size_t i = 0; i < feeds.size(); ++i) {
      if (infos[i].dtype == DType::kUnknown) infos[i] = declared[i];
      const std::string placeholder = Cut(feeds[i], infos[i]);
      if (!feeds[i].read) {
        roots_.optional_tensors.push_back(placeholder);
        continue;
      }
      const Tensor value = feeds[i].read(infos[i]);
      Require(Compatible(value.shape(), infos[i].shape), "{} takes {}, but is set to {}", feeds[i].input.name,
              infos[i].shape, value.shape());
      NodeEditor editor(model_.graph);
      editor.ReplaceWithConstant(*editor.Find(placeholder), value);
      for (Signature& signature : model_.signatures) {
        std::erase_if(signature.inputs, [&](const Signature::Entry& entry) { return entry.tensor == placeholder; });
      }
    }
  }

  const Conversion& conversion_;
  Model model_;
  Model source_;  // Renamed, but still with its saver and initializers.
  Roots roots_;
  std::map<std::string, std::string> lifted_;  // From an input inside a function to its placeholder.
};

// Under its key, if it has one: a cut may have moved the tensor.
std::string ConvertedTensor(const Names& converted, const Conversion& conversion, const Endpoint& endpoint,
                            std::vector<Signature::Entry> Signature::*side) {
  for (const Signature::Entry& entry :
       converted.signature() != nullptr ? converted.signature()->*side : std::vector<Signature::Entry>()) {
    if (entry.key == endpoint.name || entry.key == conversion.Renamed(endpoint.name))
      return ToString(TensorName::Parse(entry.tensor));
  }
  return conversion.Renamed(endpoint.tensor);
}

}  // namespace

bool Conversion::ChangesNothing() const {
  return inputs.empty() && constants.empty() && outputs.empty() && renames.empty() && !keeps_one_signature &&
         !freezes && !optimizes && !repairs;
}

std::string Conversion::Renamed(std::string name) const {
  for (const ScopeRename& rename : renames) name = rename.Apply(name);
  return name;
}

Model Convert(const Names& original, const Conversion& conversion) {
  const auto is_inner = [&](const ScopeRename& rename) {
    const auto is_renamed = [&](const Node& node) { return rename.Apply(node.name) != node.name; };
    return original.nodes().IsInner(rename.from) && std::ranges::none_of(original.model().graph.nodes, is_renamed);
  };
  if (std::ranges::none_of(conversion.renames, is_inner)) return Converter(original, conversion).Convert(false);
  // A scope inside a function has nodes to rename only once the function is inlined.
  Conversion others = conversion;
  others.renames.clear();
  Model model = Converter(original, others).Convert(true);
  for (const ScopeRename& rename : conversion.renames) RenameScope(model, rename);
  return model;
}

ConvertedEnds EndsOf(const Names& original, const Names& converted, const Conversion& conversion) {
  ConvertedEnds ends;
  const std::vector<Endpoint> outputs = conversion.outputs.empty() ? original.Outputs({}) : conversion.outputs;
  std::vector<Feed> feeds = conversion.inputs;
  feeds.insert(feeds.end(), conversion.constants.begin(), conversion.constants.end());
  AddNeededInputs(original, outputs, feeds);
  const auto add = [&](std::vector<Endpoint>& all, const Endpoint& end,
                       std::vector<Signature::Entry> Signature::*side) {
    const Endpoint moved{conversion.Renamed(end.name), ConvertedTensor(converted, conversion, end, side)};
    if (std::ranges::count(all, moved.name, &Endpoint::name) == 0) all.push_back(moved);
  };
  for (const Endpoint& output : outputs) add(ends.outputs, output, &Signature::outputs);
  for (const Feed& feed : feeds) {
    if (!feed.read) add(ends.inputs, feed.input, &Signature::inputs);
  }
  // Those that a --set has made needless are gone.
  std::erase_if(ends.inputs, [&](const Endpoint& input) { return converted.nodes().Find(input.tensor) == nullptr; });
  return ends;
}

std::vector<std::string> Verify(const Names& original, const Model& converted, const Conversion& conversion,
                                std::vector<Feed> feeds, Tolerance tolerance) {
  const std::vector<Endpoint> outputs = conversion.outputs.empty() ? original.Outputs({}) : conversion.outputs;
  for (const std::vector<Feed>* others : {&conversion.constants, &conversion.inputs}) {
    for (const Feed& other : *others) {
      if (std::ranges::none_of(feeds, [&](const Feed& feed) { return feed.input.tensor == other.input.tensor; }))
        feeds.push_back(other);
    }
  }
  AddNeededInputs(original, outputs, feeds);
  SessionOptions options = WithoutPassOptions(conversion.session);
  options.inputs = TensorsOf(InputsOf(feeds));
  options.outputs = TensorsOf(outputs);
  Session before(original.model(), options);
  std::vector<TensorInfo> inputs = before.inputs();  // In the middle of a graph, only inference knows a shape.
  const std::vector<TensorInfo> inferred = InferTensors(original.model().graph, options.inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype == DType::kUnknown) inputs[i].dtype = inferred[i].dtype;
    if (!inputs[i].shape.has_rank()) inputs[i].shape = inferred[i].shape;
  }
  const std::vector<Tensor> values = FeedValues(feeds, inputs, options.seed);
  const std::vector<Tensor> expected = before.Run(values);

  const Names names(converted);
  options = {.device = options.device, .seed = options.seed};
  std::vector<Tensor> kept_values;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const std::string tensor = ConvertedTensor(names, conversion, feeds[i].input, &Signature::inputs);
    const Node* node = names.nodes().Find(tensor);
    if (node == nullptr || Is(*node, ops::kConst)) continue;
    options.inputs.push_back(tensor);
    kept_values.push_back(values[i]);
  }
  for (const Endpoint& output : outputs)
    options.outputs.push_back(ConvertedTensor(names, conversion, output, &Signature::outputs));
  const std::vector<Tensor> actual = Session(converted, options).Run(kept_values);

  std::vector<std::string> differences;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Comparison comparison = Compare(actual[i], expected[i], tolerance);
    if (!comparison.same) differences.push_back(fmt::format("{}: {}", outputs[i].name, comparison.description));
    if (comparison.both_nan > 0) {
      conversion.warn(fmt::format("{}: {}, which verifies nothing; run --check-numerics finds the first NaN",
                                  outputs[i].name, BothNanText(comparison)));
    }
  }
  return differences;
}

std::vector<NamedTensor> WeightsOf(const Model& model) {
  if (model.checkpoint) return WeightsOf(*model.checkpoint);
  std::vector<NamedTensor> weights;
  const std::set<std::string_view> listed(model.weights.begin(), model.weights.end());
  for (const Node& node : model.graph.nodes) {
    if (!listed.empty() && !listed.contains(node.name)) continue;
    if (Is(node, ops::kConst) && kPlainTypes.contains(TypeOf(node, "dtype"))) {
      weights.push_back({node.name, node.attrs.ConstantValue("value").ToTensor()});
    }
  }
  return weights;
}

}  // namespace tensorctl
