#include "lib/convert/diff.h"

#include <algorithm>
#include <set>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/convert/convert.h"
#include "lib/convert/diff_lookups.h"
#include "lib/convert/first_difference.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/saved_order.h"
#include "lib/convert/tracing_numbers.h"
#include "lib/feeds/quantized.h"
#include "lib/ops/core/signature.h"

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

  Differences Take() { return {std::move(found_), std::move(both_nan_)}; }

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
    if (comparison.both_nan > 0) both_nan_.push_back({kind, name, BothNanText(comparison)});
  }

  void Tensors(const char* kind, std::span<const NamedTensor> a, std::span<const NamedTensor> b) {
    Pair(kind, "", Index(a, &NamedTensor::name), Index(b, &NamedTensor::name),
         [&](const std::string& name, const NamedTensor& x, const NamedTensor& y) {
           Values(kind, name, x.tensor, y.tensor);
         });
  }

  void Models(const Model& a, Model b) {
    AdoptTracingNumbers(a.graph, b.graph);
    Pair("signature", "", Index(a.signatures, &Signature::key), Index(b.signatures, &Signature::key),
         [&](const std::string& key, const Signature& x, const Signature& y) {
           Entries(key + " input ", x.inputs, y.inputs);
           Entries(key + " output ", x.outputs, y.outputs);
         });
    if (a.variables.empty() || b.variables.empty()) {
      Graphs(a.graph, b.graph);
    } else {
      Graphs(WithoutSaver(a), WithoutSaver(b));
      Bindings(a, b);
    }
    Assets(a, b);
    const bool compared_tables = Tables(a, b);
    if (a.checkpoint && b.checkpoint) Weights(a, b, compared_tables);
  }

 private:
  void Graphs(const Graph& a, const Graph& b) {
    Texts("graph", "producer", "version", std::to_string(a.producer_version), std::to_string(b.producer_version));
    Nodes("", a.nodes, b.nodes);
    Pair("function", "", Index(a.functions, &Function::name), Index(b.functions, &Function::name),
         [&](const std::string& name, const Function& x, const Function& y) {
           Texts("function", name, "takes", InterfaceText(x), InterfaceText(y));
           Nodes(name + "/", x.nodes, y.nodes);
         });
  }

  // A key that only one side has is reported with the weights.
  void Bindings(const Model& a, const Model& b) {
    const ByName<SavedVariable> by_key = Index(a.variables, &SavedVariable::key);
    const std::map<std::string, std::string> keys = ReorderedKeys(b, a);
    for (const SavedVariable& variable : b.variables) {
      const auto twin = by_key.find(keys.contains(variable.key) ? keys.at(variable.key) : variable.key);
      if (twin != by_key.end())
        Texts("weight", twin->second->key, "is restored into", twin->second->nodes.back(), variable.nodes.back());
    }
  }

  void Assets(const Model& a, const Model& b) {
    for (const auto& [tensor, path] : a.assets) {
      const auto other = b.assets.find(tensor);
      const std::string message = other != b.assets.end() ? DescribeAssets(path, other->second) : "only in A";
      if (!message.empty()) AddAsset(path, message);
    }
    for (const auto& [tensor, path] : b.assets) {
      if (!a.assets.contains(tensor)) AddAsset(path, "only in B");
    }
  }

  // Several tensors may name one file.
  void AddAsset(const std::string& path, const std::string& message) {
    if (assets_.insert(path).second) found_.push_back({"asset", path.substr(path.rfind('/') + 1), message});
  }

  // A table that only one side has was reported as a node. Returns whether both had the same ones, and any.
  bool Tables(const Model& a, const Model& b) {
    const std::map<std::string, TableEntries> ours = TablesOf(a);
    const std::map<std::string, TableEntries> theirs = ours.empty() ? ours : TablesOf(b);
    size_t count = 0;
    for (const auto& [name, table] : ours) {
      if (!theirs.contains(name)) continue;
      ++count;
      const std::string message = DescribeTables(table, theirs.at(name), tolerance_);
      if (!message.empty()) found_.push_back({"table", table.node, message});
    }
    return count > 0 && count == ours.size() && count == theirs.size();
  }

  void Weights(const Model& a, const Model& b, bool skips_tables) {
    const auto weights = [&](const Model& model) {
      std::vector<NamedTensor> all = WeightsOf(model);
      // A table's entries are saved in any order.
      std::erase_if(all, [&](const NamedTensor& weight) {
        return skips_tables &&
               (weight.name.ends_with("/.ATTRIBUTES/table-keys") || weight.name.ends_with("/.ATTRIBUTES/table-values"));
      });
      return all;
    };
    const std::map<std::string, std::string> keys = ReorderedKeys(b, a);
    std::vector<NamedTensor> theirs = weights(b);
    for (NamedTensor& weight : theirs) {
      if (keys.contains(weight.name)) weight.name = keys.at(weight.name);
    }
    Tensors("weight", weights(a), theirs);
    for (std::vector<Difference>* list : {&found_, &both_nan_}) NameWeights(a, *list);
  }

  // What holds for a weight is not said again of its copy.
  static void NameWeights(const Model& model, std::vector<Difference>& list) {
    const ByName<SavedVariable> by_key = Index(model.variables, &SavedVariable::key);
    std::set<std::string> originals;
    for (Difference& difference : list) {
      const auto variable = by_key.find(difference.name);
      if (difference.kind != "weight" || variable == by_key.end()) continue;
      difference.variable = variable->second->name;
      if (!variable->second->is_copy) originals.insert(difference.variable);
    }
    std::erase_if(list, [&](const Difference& difference) {
      return originals.contains(difference.variable) && by_key.at(difference.name)->is_copy;
    });
  }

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
  std::set<std::string> assets_;  // That have been reported.
  std::vector<Difference> found_;
  std::vector<Difference> both_nan_;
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
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto [ours, theirs] =
        InCommonUnits({a.model, a.options.outputs[i], x.outputs[i]}, {b.model, b.options.outputs[i], y.outputs[i]});
    differ.Values("output", outputs[i].name, ours, theirs);
  }
  Differences differences = differ.Take();
  if (differences.found.empty()) return differences;
  if (std::optional<Difference> first = FirstDifference(a, x.feeds, b, y.feeds, tolerance))
    differences.found.push_back(std::move(*first));
  return differences;
}

}  // namespace tensorctl
