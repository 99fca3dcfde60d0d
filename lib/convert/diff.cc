#include "lib/convert/diff.h"

#include <algorithm>
#include <set>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/convert/convert.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/tensor_walk.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

// Any named things, by name.
template <class T>
using ByName = std::map<std::string_view, const T*>;

template <class T, class Items>
ByName<T> Index(const Items& items, std::string T::*name) {
  ByName<T> index;
  for (const T& item : items) index.emplace(item.*name, &item);
  return index;
}

std::string InputsText(const Node& node) {
  std::vector<std::string> inputs;
  for (const std::string& input : DataInputs(node)) inputs.push_back(ToString(TensorName::Parse(input)));
  const std::vector<std::string> controls = ControlInputs(node);
  for (const std::string& control : std::set(controls.begin(), controls.end())) inputs.push_back(control);
  return '(' + JoinNames(inputs, inputs.size()) + ')';
}

std::vector<AttrMap::Entry> MeaningfulAttrs(const Node& node) {
  AttrMap attrs = node.attrs;
  if (const OpDef* op = FindOp(node.op)) {
    for (const AttrSpec& spec : SignatureOf(*op).attrs) {
      if (spec.default_value && attrs.Find(spec.name) == nullptr) attrs.Set(spec.name, *spec.default_value);
    }
  }
  std::vector<AttrMap::Entry> entries(attrs.begin(), attrs.end());
  std::erase_if(entries, [](const AttrMap::Entry& entry) { return entry.first.starts_with('_'); });
  return entries;
}

std::string InterfaceText(const Function& function) {
  std::string text;
  for (const Function::Argument& input : function.inputs) text += fmt::format("{}: {}, ", input.name, input.dtype);
  text += "returns";
  for (const Function::Argument& output : function.outputs) {
    const auto value = function.returns.find(output.name);
    text += fmt::format(" {}: {}", value != function.returns.end() ? value->second : output.name, output.dtype);
  }
  for (const auto& [name, node] : function.control_returns) text += " ^" + node;
  return text;
}

std::string EntryText(const Signature::Entry& entry) {
  return fmt::format("{} {} {}", ToString(TensorName::Parse(entry.tensor)), entry.dtype, entry.shape);
}

class Differ {
 public:
  explicit Differ(Tolerance tolerance) : tolerance_(tolerance) {}

  Differences Take() { return std::move(found_); }

  // Reports what only one side has, and calls `both` with each name and pair that remains.
  template <class T, class Both>
  void Pair(const char* kind, const std::string& scope, const ByName<T>& a, const ByName<T>& b, const Both& both) {
    for (const auto& [name, item] : a) {
      const auto other = b.find(name);
      if (other == b.end()) found_.push_back({kind, scope + std::string(name), "only in A"});
      if (other != b.end()) both(scope + std::string(name), *item, *other->second);
    }
    for (const auto& [name, item] : b) {
      if (!a.contains(name)) found_.push_back({kind, scope + std::string(name), "only in B"});
    }
  }

  void Texts(const char* kind, const std::string& name, std::string_view what, std::string_view a, std::string_view b) {
    if (a != b) found_.push_back({kind, name, fmt::format("{} {} against {}", what, a, b)});
  }

  void Values(const char* kind, const std::string& name, const Tensor& a, const Tensor& b) {
    if (a.dtype() != b.dtype()) Texts(kind, name, "dtype", ToString(a.dtype()), ToString(b.dtype()));
    const Comparison comparison = Compare(a, b, tolerance_);
    if (!comparison.same) found_.push_back({kind, name, comparison.description, comparison, a.shape()});
  }

  void Tensors(const char* kind, std::span<const NamedTensor> a, std::span<const NamedTensor> b) {
    Pair(kind, "", Index(a, &NamedTensor::name), Index(b, &NamedTensor::name),
         [&](const std::string& name, const NamedTensor& x, const NamedTensor& y) {
           Values(kind, name, x.tensor, y.tensor);
         });
  }

  void Models(const Model& a, const Model& b) {
    Pair("signature", "", Index(a.signatures, &Signature::key), Index(b.signatures, &Signature::key),
         [&](const std::string& key, const Signature& x, const Signature& y) {
           Entries(key + " input ", x.inputs, y.inputs);
           Entries(key + " output ", x.outputs, y.outputs);
         });
    Texts("graph", "producer", "version", std::to_string(a.graph.producer_version),
          std::to_string(b.graph.producer_version));
    Nodes("", a.graph.nodes, b.graph.nodes);
    Pair("function", "", Index(a.graph.functions, &Function::name), Index(b.graph.functions, &Function::name),
         [&](const std::string& name, const Function& x, const Function& y) {
           Texts("function", name, "takes", InterfaceText(x), InterfaceText(y));
           Nodes(name + "/", x.nodes, y.nodes);
         });
    if (a.checkpoint && b.checkpoint) Tensors("weight", WeightsOf(a), WeightsOf(b));
  }

 private:
  void Entries(const std::string& scope, std::span<const Signature::Entry> a, std::span<const Signature::Entry> b) {
    Pair("signature", scope, Index(a, &Signature::Entry::key), Index(b, &Signature::Entry::key),
         [&](const std::string& name, const Signature::Entry& x, const Signature::Entry& y) {
           Texts("signature", name, "is", EntryText(x), EntryText(y));
         });
  }

  void Nodes(const std::string& scope, std::span<const Node> a, std::span<const Node> b) {
    Pair("node", scope, Index(a, &Node::name), Index(b, &Node::name),
         [&](const std::string& name, const Node& x, const Node& y) {
           Texts("node", name, "op", x.op, y.op);
           Texts("node", name, "inputs", InputsText(x), InputsText(y));
           Texts("node", name, "device", '"' + x.device + '"', '"' + y.device + '"');
           if (x.op == y.op) Attrs(name, MeaningfulAttrs(x), MeaningfulAttrs(y));
         });
  }

  void Attrs(const std::string& node, const std::vector<AttrMap::Entry>& a, const std::vector<AttrMap::Entry>& b) {
    Pair("attribute", node + '.', Index(a, &AttrMap::Entry::first), Index(b, &AttrMap::Entry::first),
         [&](const std::string& name, const AttrMap::Entry& x, const AttrMap::Entry& y) {
           if (Identical(x.second, y.second)) return;
           const auto* first = x.second.get_if<std::shared_ptr<const Constant>>();
           const auto* second = y.second.get_if<std::shared_ptr<const Constant>>();
           if (first != nullptr && second != nullptr && (*first)->elements && (*second)->elements) {
             return Values("weight", node, (*first)->ToTensor(), (*second)->ToTensor());
           }
           found_.push_back({"attribute", name, fmt::format("{} against {}", ToString(x.second), ToString(y.second))});
         });
  }

  Tolerance tolerance_;
  Differences found_;
};

Model Frozen(const Model& model) {
  return Convert(Names(model), {.warn = [](const std::string& /*message*/) {}});
}

struct RunResult {
  std::vector<Tensor> feeds;
  std::vector<Tensor> outputs;
};

RunResult Run(const ModelRun& run) {
  return At(run.model.path, [&] {
    Session session(run.model, run.options);
    RunResult result{FeedValues(run.feeds, session.inputs(), run.options.seed)};
    result.outputs = session.Run(result.feeds);
    return result;
  });
}

// A loop variable goes through Enter, Merge, Switch and Exit, and a branch's value through Switch and Merge.
int NestingChange(const Node& node) {
  if (Is(node, ops::kEnter)) return 2;
  if (Is(node, ops::kExit)) return -2;
  if (Is(node, OpRole::kSwitch)) return 1;
  return Is(node, OpRole::kMerge) ? -1 : 0;
}

// A reference variable has a value, but a resource's handle does not.
bool HasValue(const Node& node) {
  const OpDef* op = OpOf(node);
  return op != nullptr && !op->outputs.empty() &&
         (!op->holds_state() || (op->Is(OpRole::kVariable) && !op->Is(ops::kVarHandleOp)));
}

// The first outputs of the nodes that lead to the results of both, in the order of computing.
// Those inside TensorFlow 1's branches and loops have no one value.
std::vector<std::string> SharedTensors(const ModelRun& a, const ModelRun& b) {
  Graph graph = a.model.graph;
  const NodeIndex in_a(a.model.graph.nodes);
  const NodeIndex in_b(b.model.graph.nodes);
  const std::vector<bool> a_needs = in_a.Ancestors(a.options.outputs, a.options.inputs);
  const std::vector<bool> b_needs = in_b.Ancestors(b.options.outputs, b.options.inputs);
  std::map<std::string_view, int> nesting;
  std::vector<std::string> tensors;
  NodeEditor editor(graph);
  for (const Node* node : editor.Ordered()) {
    int depth = 0;
    for (const std::string& input : node->inputs) depth = std::max(depth, nesting[ParseInput(input).node]);
    depth = std::max(depth + NestingChange(*node), 0);
    nesting[node->name] = depth;
    const int twin = in_b.IndexOf(node->name);
    if (depth == 0 && HasValue(*node) && a_needs[in_a.IndexOf(node->name)] && twin >= 0 && b_needs[twin])
      tensors.push_back(node->name + ":0");
  }
  return tensors;
}

std::optional<Difference> FirstDifference(const ModelRun& a, const RunResult& a_result, const ModelRun& b,
                                          const RunResult& b_result, Tolerance tolerance) {
  // Computing this much takes longer than setting up a batch does, for a graph of up to some 100,000 nodes.
  constexpr size_t kBatchBytes = 64 << 20;
  const std::vector<std::string> shared = SharedTensors(a, b);
  const auto walk = [&](const ModelRun& run, const RunResult& result) {
    SessionOptions options = run.options;
    options.outputs = shared;
    options.warn = nullptr;
    return TensorWalk(run.model, std::move(options), result.feeds, kBatchBytes);
  };
  TensorWalk a_walk = walk(a, a_result);
  TensorWalk b_walk = walk(b, b_result);
  for (size_t first = 0, count = 0; first < shared.size(); first += count) {
    count = std::min(a_walk.Affordable(), b_walk.Affordable());
    const auto tensors = std::span(shared).subspan(first, count);
    const std::vector<Evaluated> x = a_walk.Next(count);
    const std::vector<Evaluated> y = b_walk.Next(count);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!x[i].value || !y[i].value || kHandles.contains(x[i].value.dtype()) || kHandles.contains(y[i].value.dtype()))
        continue;
      const Comparison comparison = Compare(x[i].value, y[i].value, tolerance);
      if (!comparison.same)
        return Difference{"first-difference", tensors[i], comparison.description, comparison, x[i].value.shape()};
    }
  }
  return std::nullopt;
}

}  // namespace

Differences DiffModels(const Model& a, const Model& b, Tolerance tolerance) {
  Differ differ(tolerance);
  if ((a.checkpoint == nullptr) == (b.checkpoint == nullptr)) {
    differ.Models(a, b);
  } else {
    differ.Models(a.checkpoint ? Frozen(a) : a, b.checkpoint ? Frozen(b) : b);
  }
  return differ.Take();
}

Differences DiffTensors(std::span<const NamedTensor> a, std::span<const NamedTensor> b, Tolerance tolerance) {
  Differ differ(tolerance);
  if (a.size() == 1 && b.size() == 1 && (a[0].name.empty() || b[0].name.empty())) {
    differ.Values("tensor", a[0].name + b[0].name, a[0].tensor, b[0].tensor);
  } else {
    differ.Tensors("tensor", a, b);
  }
  return differ.Take();
}

Differences DiffRuns(const ModelRun& a, const ModelRun& b, std::span<const Endpoint> outputs, Tolerance tolerance) {
  const RunResult x = Run(a);
  const RunResult y = Run(b);
  Differ differ(tolerance);
  for (size_t i = 0; i < outputs.size(); ++i) differ.Values("output", outputs[i].name, x.outputs[i], y.outputs[i]);
  Differences found = differ.Take();
  if (found.empty()) return found;
  if (std::optional<Difference> first = FirstDifference(a, x, b, y, tolerance)) found.push_back(std::move(*first));
  return found;
}

}  // namespace tensorctl
