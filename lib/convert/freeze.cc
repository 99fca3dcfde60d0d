#include <algorithm>

#include "lib/analysis/freeze_variables.h"
#include "lib/analysis/node_index.h"
#include "lib/base/text.h"
#include "lib/convert/evaluate.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"
#include "lib/ops/state/lookup.h"

namespace tensorctl {
namespace {

struct State {
  Node holder;
  std::vector<Tensor> values;  // A variable's one, or a table's keys and values.
  std::optional<Error> error;
};
using States = std::map<std::string, State>;  // By resource name.

bool IsTable(const Node& holder) { return Is(holder, OpRole::kTable); }

std::string TableOp(const Node& holder, OpHandle op) { return std::string(TableOpFor(*OpOf(holder), op).name); }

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
        reader = editor.Add("export", TableOp(holder, ops::kLookupTableExportV2), {reader},
                            {{"Tkeys", holder.attrs.Type("key_dtype")}, {"Tvalues", holder.attrs.Type("value_dtype")}});
      } else if (Is(holder, ops::kVarHandleOp)) {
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

// For each top-level node, a state without a value that it needs, itself or in a function; or null.
std::vector<const State*> FindLacks(const Graph& graph, const NodeIndex& index, const States& states) {
  // Functions are numbered after the nodes.
  std::map<std::string_view, size_t> functions;
  for (size_t i = 0; i < graph.functions.size(); ++i) functions[graph.functions[i].name] = graph.nodes.size() + i;
  std::vector<std::vector<size_t>> users(graph.nodes.size() + graph.functions.size());
  std::vector<std::pair<size_t, const State*>> pending;
  const auto note = [&](const Node& node, size_t owner) {
    const auto call = [&](const std::string& name) {
      if (functions.contains(name)) users[functions[name]].push_back(owner);
    };
    call(node.op);
    ForEachCallee(node, call);
    const auto state = states.find(StateHeldBy(node));
    if (state != states.end() && state->second.error) pending.emplace_back(owner, &state->second);
  };
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    note(graph.nodes[i], i);
    for (const std::string& input : graph.nodes[i].inputs) {
      if (const int source = index.IndexOf(input); source >= 0) users[source].push_back(i);
    }
  }
  for (const Function& function : graph.functions) {
    for (const Node& node : function.nodes) note(node, functions[function.name]);
  }
  std::ranges::stable_sort(pending, std::greater(), [](const auto& lack) { return StateHeldBy(lack.second->holder); });
  std::vector<const State*> lacks(users.size());
  while (!pending.empty()) {
    const auto [owner, state] = pending.back();
    pending.pop_back();
    if (lacks[owner] != nullptr) continue;
    lacks[owner] = state;
    for (size_t user : users[owner]) pending.emplace_back(user, state);
  }
  return lacks;
}

void DropRootsWithoutValues(const Graph& graph, const States& states, Roots& roots, const Warn& warn) {
  if (std::ranges::none_of(states, [](const auto& entry) { return entry.second.error.has_value(); })) return;
  const NodeIndex index(graph.nodes);
  const std::vector<const State*> lacks = FindLacks(graph, index, states);
  const auto lack_of = [&](const std::string& root) {
    return index.IndexOf(root) >= 0 ? lacks[index.IndexOf(root)] : nullptr;
  };
  for (const std::string& root : roots.tensors) {
    if (const State* lack = lack_of(root)) throw Error(*lack->error);
  }
  std::erase_if(roots.optional_tensors, [&](const std::string& root) {
    const State* lack = lack_of(root);
    if (lack != nullptr) warn(fmt::format("{} is left out, since {} has no saved value", root, lack->holder.name));
    return lack != nullptr;
  });
}

// Returns the variables that have to stay.
std::vector<std::string> ReplaceReadOnlyVariables(Model& model, const Roots& roots, const States& states) {
  std::map<std::string, Tensor> values;
  for (const auto& [name, state] : FindStates(model.graph)) {
    if (!IsTable(state.holder)) values[name] = states.at(name).values[0];
  }
  // A function that holds one may be used by an op that we lack, and would go on looking for it.
  for (const Function& function : model.graph.functions) {
    for (const Node& node : function.nodes) values.erase(StateHeldBy(node));
  }
  if (!values.empty())
    RewriteAsFlow(model, roots, Inlining::kWhereNeeded, [&](Flow& flow) { FreezeVariables(flow, values); });
  RepairReferences(model.graph);
  Prune(model, roots.All());
  std::vector<std::string> kept;
  for (const auto& [name, state] : FindStates(model.graph)) {
    if (!IsTable(state.holder)) kept.push_back(name);
  }
  return kept;
}

std::string AddInitializer(NodeEditor& editor, const std::string& name, const State& state) {
  const std::string holder = HolderIn(editor, name, state.holder);
  const DType dtype = state.values[0].dtype();
  const std::string first =
      editor.AddConstant(holder + (IsTable(state.holder) ? "/keys" : "/saved_value"), state.values[0]);
  if (IsTable(state.holder)) {
    const std::string values = editor.AddConstant(holder + "/values", state.values[1]);
    return editor.Add(holder + "/import", TableOp(state.holder, ops::kLookupTableImportV2), {holder, first, values},
                      {{"Tin", dtype}, {"Tout", state.values[1].dtype()}});
  }
  if (Is(state.holder, ops::kVarHandleOp))
    return editor.Add(holder + "/Assign", "AssignVariableOp", {holder, first}, {{"dtype", dtype}});
  return editor.Add(holder + "/Assign", "Assign", {holder, first}, {{"T", dtype}, {"validate_shape", false}});
}

// What is left of the assets is paths: their contents went into the tables.
void FixAssetPaths(Model& model, const Warn& warn) {
  bool reads_files = false;
  EditEverywhere(model.graph, [&](NodeEditor& editor) {
    reads_files = reads_files ||
                  std::ranges::any_of(editor.Ordered(), [](const Node* node) { return Is(*node, ops::kReadFile); });
  });
  if (reads_files) warn("the graph reads files while it runs, and they are not part of the result");
  NodeEditor editor(model.graph);
  for (const auto& [tensor, path] : model.assets)
    editor.ReplaceWithConstant(*editor.Find(tensor), Tensor::Scalar(path));
  model.assets.clear();
}

}  // namespace

std::map<std::string, TableEntries> TablesOf(const Model& model) {
  States states = FindStates(model.graph);
  std::erase_if(states, [](const auto& state) { return !IsTable(state.second.holder); });
  if (!states.empty()) ReadValues(model, {}, states);
  std::map<std::string, TableEntries> tables;
  for (const auto& [name, state] : states) {
    if (!state.error) tables[name] = {state.holder.name, state.values[0], state.values[1]};
  }
  return tables;
}

void Freeze(Model& model, const Model& source, Roots& roots, const SessionOptions& options, const Warn& warn) {
  Prune(model, roots.All());
  States states = FindStates(model.graph);
  ReadValues(source, options, states);
  DropRootsWithoutValues(model.graph, states, roots, warn);
  Prune(model, roots.All());
  const std::vector<std::string> updated = ReplaceReadOnlyVariables(model, roots, states);
  FixAssetPaths(model, warn);
  model.checkpoint = nullptr;
  model.variables.clear();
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
                     JoinNames(updated, 4)));
  }
}

}  // namespace tensorctl
