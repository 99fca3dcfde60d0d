// A resource variable's handle travels through identities, loops and calls. Where all that happens to it is
// reading, the value can travel instead: every node and function on the way is retyped, the functions as copies.
#include <algorithm>

#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

struct Variable {
  Tensor value;
  bool is_reference = false;
  bool is_blocked = false;  // Something other than reading happens to it.
};
using Variables = std::vector<Variable*>;  // For each input or output; null where it is no variable.

bool IsOneOf(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

// Hands its first input on, under the type attribute T.
bool Forwards(const Node& node, const Variable& variable) {
  if (node.op.starts_with("Ref") != variable.is_reference) return false;
  return IsOneOf(std::string_view(node.op).substr(variable.is_reference ? 3 : 0),
                 {"Identity", "Switch", "Merge", "Enter", "Exit", "NextIteration"});
}

void Block(const Variables& variables) {
  for (Variable* variable : variables) {
    if (variable != nullptr) variable->is_blocked = true;
  }
}

// Two ways to one place must bring the same variable.
void RequireSame(Variables a, Variables b) {
  a.resize(std::max(a.size(), b.size()));
  b.resize(a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) Block({a[i], b[i]});
  }
}

void Retype(Node& node, std::string_view attr, const Variables& variables) {
  if (node.attrs.Find(attr) == nullptr) return;
  std::vector<DType> dtypes = node.attrs.Types(attr);
  for (size_t i = 0; i < std::min(dtypes.size(), variables.size()); ++i) {
    if (variables[i] != nullptr) dtypes[i] = variables[i]->value.dtype();
  }
  node.attrs.Set(attr, Attr::ListOf(dtypes));
}

class Retyper {
 public:
  explicit Retyper(Graph& graph) : graph_(graph) {}

  // What each node's outputs are. It starts with the holders, or with a function's arguments.
  using Scope = std::map<std::string, Variables, std::less<>>;

  void Rewrite(NodeEditor& editor, Scope& scope) {
    const std::vector<Node*> order = editor.Ordered();
    for (Node* node : order) {
      const Variables inputs = InputsOf(*node, scope);
      if (std::ranges::count(inputs, nullptr) == std::ssize(inputs)) continue;
      scope[node->name] = RewriteNode(editor, *node, inputs);
    }
    for (const Node* node : order) {  // Only now is the way back of each loop known.
      if (!node->op.ends_with("Merge")) continue;
      const Variables inputs = InputsOf(*node, scope);
      for (Variable* input : inputs) {
        if (node->op == "RefMerge" || (input != nullptr && !input->is_reference))
          RequireSame(inputs, Variables(inputs.size(), input));
      }
    }
  }

  std::vector<Function> TakeCopies() { return std::move(copies_); }

 private:
  struct Copy {
    std::string name;
    Variables outputs;
  };

  static Variable* Lookup(std::string_view input, const Scope& scope) {
    const TensorName name = ParseInput(input);
    const auto found = scope.find(name.node);
    return found != scope.end() && name.output < std::ssize(found->second) ? found->second[name.output] : nullptr;
  }

  static Variables InputsOf(const Node& node, const Scope& scope) {
    Variables inputs;
    for (const std::string& input : DataInputs(node)) inputs.push_back(Lookup(input, scope));
    return inputs;
  }

  Variables RewriteNode(NodeEditor& editor, Node& node, Variables inputs) {
    Variable* first = *std::ranges::find_if(inputs, [](const Variable* input) { return input != nullptr; });
    if (Forwards(node, *first) && (inputs[0] != nullptr || node.op.ends_with("Merge"))) {
      node.attrs.Set("T", first->value.dtype());
      node.uninterpreted.clear();
      return Variables(node.op.ends_with("Switch") ? 2 : 1, first);
    }
    if (IsOneOf(node.op, {"IsVariableInitialized", "VarIsInitializedOp"})) {
      node.inputs.push_back('^' + std::string(ParseInput(node.inputs[0]).node));  // Keeps it in its branch or loop.
      editor.ReplaceWithConstant(node, Tensor::Scalar(true));
      return {};
    }
    DropReferences(node, inputs);
    if (std::ranges::count(inputs, nullptr) == std::ssize(inputs)) return {};
    if (inputs[0] != nullptr && RewriteRead(editor, node, inputs[0]->value.dtype())) return {};
    node.uninterpreted.clear();  // Its full type would still say resource.
    node.attrs.Erase("_read_only_resource_inputs");
    return RewriteCall(node, inputs);
  }

  // Any op may read a reference variable as it is. One that asks for the reference is going to write.
  static void DropReferences(const Node& node, Variables& inputs) {
    const OpDef* op = FindOp(node.op);
    const bool writes = op == nullptr || std::ranges::any_of(SignatureOf(*op).inputs, &ArgSpec::is_ref);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr || !inputs[i]->is_reference) continue;
      if (writes && i == 0) inputs[i]->is_blocked = true;
      inputs[i] = nullptr;
    }
  }

  static bool RewriteRead(NodeEditor& editor, Node& node, DType dtype) {
    std::vector<std::string> inputs = DataInputs(node);
    if (node.op == "ReadVariableOp") {
      editor.Replace(node, "Identity", inputs, {{"T", dtype}});
    } else if (node.op == "VariableShape") {
      const DType index = node.attrs.Find("out_type") != nullptr ? node.attrs.Type("out_type") : DType::kInt32;
      editor.Replace(node, "Shape", inputs, {{"T", dtype}, {"out_type", index}});
    } else if (node.op == "ResourceGatherNd") {
      editor.Replace(node, "GatherNd", inputs, {{"Tparams", dtype}, {"Tindices", node.attrs.Type("Tindices")}});
    } else if (node.op == "ResourceGather") {
      const int64_t batch = node.attrs.Find("batch_dims") != nullptr ? node.attrs.Int("batch_dims") : 0;
      inputs.push_back(editor.AddConstantBeside(inputs[0], node.name + "/axis", Tensor::Scalar(batch)));
      editor.Replace(node, "GatherV2", inputs,
                     {{"Tparams", dtype},
                      {"Tindices", node.attrs.Type("Tindices")},
                      {"Taxis", DType::kInt64},
                      {"batch_dims", batch}});
    } else {
      return false;
    }
    return true;
  }

  Variables RewriteCall(Node& node, Variables inputs) {
    Variables outputs;
    if (node.op == "IdentityN") {
      Retype(node, "T", inputs);
      return inputs;
    }
    if (IsOneOf(node.op, {"While", "StatelessWhile"})) {
      Block(Specialize(node, "cond", inputs));
      RequireSame(Specialize(node, "body", inputs), inputs);
      Retype(node, "T", inputs);
      outputs = inputs;
    } else if (IsOneOf(node.op, {"PartitionedCall", "StatefulPartitionedCall"})) {
      outputs = Specialize(node, "f", inputs);
    } else if (IsOneOf(node.op, {"If", "StatelessIf"})) {
      inputs.erase(inputs.begin());
      outputs = Specialize(node, "then_branch", inputs);
      RequireSame(outputs, Specialize(node, "else_branch", inputs));
    } else if (IsOneOf(node.op, {"Case", "StatelessCase"})) {
      inputs.erase(inputs.begin());
      std::vector<FunctionName> branches = node.attrs.Functions("branches");
      for (FunctionName& branch : branches) {
        const Copy copy = CopyOf(branch.name, inputs);
        if (&branch != branches.data()) RequireSame(outputs, copy.outputs);
        outputs = copy.outputs;
        branch.name = copy.name;
      }
      node.attrs.Set("branches", Attr::ListOf(branches));
    } else {
      const Copy copy = CopyOf(node.op, inputs);  // Blocks them unless the op is a function's name.
      node.op = copy.name;
      return copy.outputs;
    }
    Retype(node, "Tin", inputs);
    Retype(node, "Tout", outputs);
    if (node.attrs.Find("output_shapes") != nullptr) {
      std::vector<Shape> shapes = node.attrs.Shapes("output_shapes");
      for (size_t i = 0; i < std::min(shapes.size(), outputs.size()); ++i) {
        if (outputs[i] != nullptr) shapes[i] = outputs[i]->value.shape();
      }
      node.attrs.Set("output_shapes", Attr::ListOf(shapes));
    }
    return outputs;
  }

  Variables Specialize(Node& node, std::string_view attr, const Variables& arguments) {
    FunctionName function = node.attrs.Function(attr);
    const Copy copy = CopyOf(function.name, arguments);
    function.name = copy.name;
    node.attrs.Set(attr, function);
    return copy.outputs;
  }

  Copy CopyOf(const std::string& name, const Variables& arguments) {
    if (const auto made = made_.find({name, arguments}); made != made_.end()) return made->second;
    constexpr int kDeepestCall = 64;
    const auto original = std::ranges::find(graph_.functions, name, &Function::name);
    const auto is_generic = [](const Function::Argument& argument) { return argument.dtype == DType::kUnknown; };
    if (original == graph_.functions.end() || original->inputs.size() != arguments.size() || depth_ == kDeepestCall ||
        std::ranges::any_of(original->inputs, is_generic)) {
      Block(arguments);
      return made_[{name, arguments}] = {name, {}};
    }

    Function function = *original;
    ForgetArgumentAttrs(function);
    // TensorFlow would swap in a twin of the same API, which still takes resources.
    for (const char* attr : {"_input_shapes", "api_implements", "api_preferred_device", "forward_function_name",
                             "backward_function_name"}) {
      function.attrs.Erase(attr);
    }
    Scope scope;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i] == nullptr) continue;
      function.inputs[i] = {function.inputs[i].name, arguments[i]->value.dtype()};
      scope[function.inputs[i].name] = {arguments[i]};
    }
    ++depth_;
    {
      NodeEditor editor(function);
      Rewrite(editor, scope);
    }
    --depth_;

    Copy copy;
    for (Function::Argument& output : function.outputs) {
      Variable* variable = copy.outputs.emplace_back(Lookup(function.returns[output.name], scope));
      if (variable != nullptr) output = {output.name, variable->value.dtype()};
    }
    do {
      copy.name = fmt::format("{}_frozen_{}", name, ++copy_count_);
    } while (std::ranges::count(graph_.functions, copy.name, &Function::name) > 0);
    function.name = copy.name;
    copies_.push_back(std::move(function));
    return made_[{name, arguments}] = copy;
  }

  const Graph& graph_;
  std::map<std::pair<std::string, Variables>, Copy> made_;
  std::vector<Function> copies_;
  int copy_count_ = 0;
  int depth_ = 0;
};

void ReplaceUnblocked(Graph& graph, std::map<std::string, Variable>& variables) {
  Retyper retyper(graph);
  {
    NodeEditor editor(graph);
    Retyper::Scope scope;
    for (Node* node : editor.Ordered()) {
      const auto found = variables.find(StateHeldBy(*node));
      if (found == variables.end() || found->second.is_blocked) continue;
      found->second.is_reference = node->op != "VarHandleOp";
      scope[node->name] = {&found->second};
      editor.ReplaceWithConstant(*node, found->second.value);
    }
    retyper.Rewrite(editor, scope);
  }
  for (Function& copy : retyper.TakeCopies()) graph.functions.push_back(std::move(copy));
}

}  // namespace

std::string StateHeldBy(const Node& node) {
  const OpDef* op = FindOp(node.op);
  if (op == nullptr || !op->holds_state() ||
      (!node.op.starts_with("Var") && node.op.find("HashTable") == std::string::npos))
    return "";
  return ResourceName({node.name, op, node.attrs});
}

std::set<std::string> ReplaceReadOnlyVariables(Graph& graph, const std::map<std::string, Tensor>& values) {
  std::map<std::string, Variable> variables;
  for (const auto& [name, value] : values) variables[name] = {value};
  for (const Function& function : graph.functions) {  // Such a holder would go on looking for the variable.
    for (const Node& node : function.nodes) {
      if (const auto found = variables.find(StateHeldBy(node)); found != variables.end())
        found->second.is_blocked = true;
    }
  }
  // Only a try shows what is blocked, and it spoils the graph, so it is made on a copy.
  for (std::set<std::string> blocked;;) {
    Graph attempt = graph;
    ReplaceUnblocked(attempt, variables);
    const size_t known = blocked.size();
    for (const auto& [name, variable] : variables) {
      if (variable.is_blocked) blocked.insert(name);
    }
    if (blocked.size() > known) continue;
    graph = std::move(attempt);
    RepairReferences(graph);
    return blocked;
  }
}

}  // namespace tensorctl
