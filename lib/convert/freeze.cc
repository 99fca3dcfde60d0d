#include <algorithm>

#include "lib/analysis/node_index.h"
#include "lib/base/text.h"
#include "lib/convert/evaluate.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"

namespace tensorctl {
namespace {

struct State {
  Node holder;
  std::vector<Tensor> values;  // A variable's one, or a table's keys and values.
  std::optional<Error> error;
};
using States = std::map<std::string, State>;  // By resource name.

bool IsTable(const Node& holder) { return !holder.op.starts_with("Var"); }

// The first generation of tables hands out references, and has ops of its own.
std::string TableOp(const Node& holder, const char* op) {
  return op + std::string(holder.op.ends_with("V2") ? "V2" : "");
}

States FindStates(const Graph& graph) {
  States states;
  const auto add = [&](const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      if (std::string name = StateHeldBy(node); !name.empty()) states.try_emplace(std::move(name), State{node});
    }
  };
  add(graph.nodes);
  for (const Function& function : graph.functions) add(function.nodes);
  return states;
}

// A top-level node that holds the state, which so far only a function may have done.
std::string HolderIn(NodeEditor& editor, const std::string& name, const Node& holder) {
  if (const Node* same = editor.Find(holder.name); same != nullptr && StateHeldBy(*same) == name) return same->name;
  AttrMap attrs = holder.attrs;
  if (name == holder.name) attrs.Set("shared_name", name);  // The new node may get another name.
  return editor.Add(holder.name, holder.op, {}, std::move(attrs));
}

void ReadValues(Model source, SessionOptions options, States& states) {
  std::vector<State*> owners;
  {
    NodeEditor editor(source.graph);
    for (auto& [name, state] : states) {
      const Node& holder = state.holder;
      std::string reader = HolderIn(editor, name, holder);
      if (IsTable(holder)) {
        reader = editor.Add("export", TableOp(holder, "LookupTableExport"), {reader},
                            {{"Tkeys", holder.attrs.Type("key_dtype")}, {"Tvalues", holder.attrs.Type("value_dtype")}});
      } else if (holder.op == "VarHandleOp") {
        reader = editor.Add("export", "ReadVariableOp", {reader}, {{"dtype", holder.attrs.Type("dtype")}});
      }
      for (int output = 0; output < (IsTable(holder) ? 2 : 1); ++output) {
        options.outputs.push_back(ToString(TensorName{reader, output}));
        owners.push_back(&state);
      }
    }
  }
  const std::vector<Evaluated> results = EvaluateEach(source, options);
  for (size_t i = 0; i < results.size(); ++i) {
    owners[i]->values.push_back(results[i].value);
    if (results[i].error) owners[i]->error = results[i].error;
  }
}

// The first state without a value that the roots need, or null.
const State* FindLack(const Model& model, std::span<const std::string> roots, const States& states) {
  if (std::ranges::none_of(states, [](const auto& entry) { return entry.second.error.has_value(); })) return nullptr;
  Model needed = model;
  Prune(needed, roots);
  for (const auto& [name, state] : FindStates(needed.graph)) {
    if (states.at(name).error) return &states.at(name);
  }
  return nullptr;
}

std::string AddInitializer(NodeEditor& editor, const std::string& name, const State& state) {
  const std::string holder = HolderIn(editor, name, state.holder);
  const DType dtype = state.values[0].dtype();
  const std::string first =
      editor.AddConstant(holder + (IsTable(state.holder) ? "/keys" : "/saved_value"), state.values[0]);
  if (IsTable(state.holder)) {
    const std::string values = editor.AddConstant(holder + "/values", state.values[1]);
    return editor.Add(holder + "/import", TableOp(state.holder, "LookupTableImport"), {holder, first, values},
                      {{"Tin", dtype}, {"Tout", state.values[1].dtype()}});
  }
  if (state.holder.op == "VarHandleOp")
    return editor.Add(holder + "/Assign", "AssignVariableOp", {holder, first}, {{"dtype", dtype}});
  return editor.Add(holder + "/Assign", "Assign", {holder, first}, {{"T", dtype}, {"validate_shape", false}});
}

// What is left of the assets is paths: their contents went into the tables.
void FixAssetPaths(Model& model, const Warn& warn) {
  bool reads_files = false;
  EditEverywhere(model.graph, [&](NodeEditor& editor) {
    reads_files =
        reads_files || std::ranges::any_of(editor.Ordered(), [](const Node* node) { return node->op == "ReadFile"; });
  });
  if (reads_files) warn("the graph reads files while it runs, and they are not part of the result");
  NodeEditor editor(model.graph);
  for (const auto& [tensor, path] : model.assets)
    editor.ReplaceWithConstant(*editor.Find(tensor), Tensor::Scalar(path));
  model.assets.clear();
}

}  // namespace

void Freeze(Model& model, const Model& source, std::span<const std::string> roots,
            std::vector<std::string> optional_roots, const SessionOptions& options, const Warn& warn) {
  const auto prune = [&] {
    std::vector<std::string> all = optional_roots;
    all.insert(all.end(), roots.begin(), roots.end());
    Prune(model, all);
  };
  prune();
  States states = FindStates(model.graph);
  ReadValues(source, options, states);
  if (const State* lack = FindLack(model, roots, states); lack != nullptr && lack->error) throw Error(*lack->error);
  std::erase_if(optional_roots, [&](const std::string& root) {
    const State* lack = FindLack(model, std::span(&root, 1), states);
    if (lack != nullptr) warn(fmt::format("{} is left out, since {} has no saved value", root, lack->holder.name));
    return lack != nullptr;
  });
  prune();

  std::map<std::string, Tensor> variables;
  for (const auto& [name, state] : FindStates(model.graph)) {
    if (!IsTable(state.holder)) variables[name] = states[name].values[0];
  }
  const std::set<std::string> updated = ReplaceReadOnlyVariables(model.graph, variables);
  prune();
  FixAssetPaths(model, warn);
  model.checkpoint = nullptr;
  model.restore_op.clear();
  model.init_ops.clear();

  const States kept = FindStates(model.graph);
  NodeEditor editor(model.graph);
  std::vector<std::string> initializers;
  for (const auto& [name, state] : kept) initializers.push_back('^' + AddInitializer(editor, name, states[name]));
  if (!kept.empty())
    model.init_ops = {editor.Add(updated.empty() ? "init_all_tables" : "init", "NoOp", initializers, {})};
  if (!updated.empty()) {
    warn(fmt::format("the variables that the model changes as it runs stay variables, with their saved values: {}",
                     JoinNames(std::vector(updated.begin(), updated.end()), 4)));
  }
}

}  // namespace tensorctl
