// Works back from the requested tensors, so that nodes and function arguments that nothing needs are
// never looked at. A call becomes its function's nodes, named "call/node", with an Identity per result.
#include <algorithm>
#include <deque>
#include <map>

#include "lib/analysis/expansion_scope.h"
#include "lib/analysis/flow_stages.h"
#include "lib/analysis/function_library.h"
#include "lib/analysis/layers.h"
#include "lib/analysis/missing_ops.h"
#include "lib/base/function_ref.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

constexpr int kMostOutputs = 1 << 20;

using Scope = ExpansionScope;

class Expander {
 public:
  Expander(FunctionLibrary& library, Findings& findings) : library_(library), findings_(findings) {}

  Flow ExpandRequest(const FlowRequest& request) {
    Scope& top = NewScope(library_.graph().nodes);
    // Before an earlier output can keep one of those calls as a node.
    for (const std::string& name : request.outputs) library_.OpenCallsTo(name);
    const auto named = [&](const std::string& name, FunctionRef<void()> resolve, FunctionRef<void(Port)> stand_in) {
      try {
        resolve();
      } catch (const Error& error) {
        const Port port = flow_.Add(MakeInput(name, DType::kUnknown, Shape::Unknown()));
        flow_.nodes[port.node].op_name.clear();
        ReportBroken(flow_.nodes[port.node], "unknown-name", error, findings_);
        stand_in(port);
      }
    };
    for (const std::string& name : request.inputs) {
      named(
          name, [&] { AddFeed(top, name); }, [&](Port port) { flow_.inputs.push_back(port.node); });
    }
    for (const std::string& name : request.outputs) {
      named(
          name, [&] { flow_.outputs.push_back(ResolvePath(top, name)); },
          [&](Port port) { flow_.outputs.push_back(port); });
    }
    for (const std::string& name : request.targets) {
      named(
          name, [&] { flow_.targets.push_back(ResolveControl(top, TensorName::Parse(name).node)); }, [](Port) {});
    }
    Flow flow = Finish();
    // A frozen copy's nodes wait for one another as they did in their function.
    if (!inner_feeds_.empty() || std::ranges::any_of(request.inputs, IsInsideCall))
      FeedInside(flow, inner_feeds_, findings_);
    return flow;
  }

  Flow ExpandBody(const FunctionName& name, const std::string& prefix, const Scope& outer, const Node& caller) {
    Scope& scope = NewScope(name, prefix, outer, caller);
    flow_.call = scope.use;
    for (const Function::Argument& argument : scope.function->inputs) {
      const Port port = flow_.Add(MakeInput(scope.prefix + argument.name, DType::kUnknown, Shape::Unknown()));
      scope.arguments[static_cast<int>(flow_.inputs.size())] = port.node;
      flow_.inputs.push_back(port.node);
    }
    for (int i = 0; i < std::ssize(scope.function->outputs); ++i) flow_.outputs.push_back(ResolveReturn(scope, i));
    flow_.targets = Effects(scope);
    if (library_.KeepsAllNodes(*scope.function)) {
      for (const Node& node : *scope.nodes) flow_.targets.push_back(ResolveControl(scope, node.name));
    }
    Flow body = Finish();
    Legalize(body, findings_);
    return body;
  }

 private:
  // Fills in a node's inputs. It is put off so that a long chain of nodes is no deep recursion.
  struct Pending {
    int node;
    std::function<void(std::vector<Port>& inputs, std::vector<int>& controls)> connect;
  };

  Flow Finish() {
    while (!pending_.empty()) {
      const Pending next = std::move(pending_.back());
      pending_.pop_back();
      std::vector<Port> inputs;
      std::vector<int> controls;
      try {
        next.connect(inputs, controls);
      } catch (const Error& error) {
        // Running gets no further than the first fault, but writing back would lose the edge.
        if (!flow_.nodes[next.node].is_broken || library_.is_for_writing() || error.kind() == ErrorKind::kResource)
          ReportBroken(flow_.nodes[next.node], "dangling-input", error, findings_);
      }
      flow_.nodes[next.node].inputs = std::move(inputs);
      flow_.nodes[next.node].control_inputs = std::move(controls);
    }
    return std::move(flow_);
  }

  int Add(FlowNode node, decltype(Pending::connect) connect) {
    pending_.push_back({flow_.Add(std::move(node)).node, std::move(connect)});
    return pending_.back().node;
  }

  Scope& NewScope(const std::vector<Node>& nodes) {
    return scopes_.emplace_back(
        Scope{.nodes = &nodes, .index = &library_.IndexOf(nodes), .made = std::vector(nodes.size(), -1)});
  }

  Scope& NewScope(const FunctionName& name, const std::string& prefix, const Scope& outer, const Node& caller) {
    const Function& function = library_.FunctionNamed(name.name);
    int depth = 0;
    for (const Scope* user = &outer; user != nullptr; user = user->outer, ++depth) {
      if (user->function == &function) FailUnsupported("function {} is recursive, which is not supported", name.name);
    }
    library_.budget().Spend(function, depth);
    for (const auto* arguments : {&function.inputs, &function.outputs}) {
      for (const Function::Argument& argument : *arguments) {
        if (argument.number_attr.empty() && argument.type_list_attr.empty()) continue;
        FailUnsupported("function {} has a list as its argument {}, which is not supported", name.name, argument.name);
      }
    }
    Scope& scope = NewScope(function.nodes);
    scope.function = &function;
    if (name.attrs) scope.attrs = *name.attrs;
    scope.prefix = prefix + '/';
    scope.use = std::make_shared<Call>(Call{outer.OriginOf(caller), &function, scope.prefix});
    scope.outer = &outer;
    return scope;
  }

  // The scope that a requested name is in. The name loses the calls that lead there.
  Scope& Enter(Scope& top, std::string_view& name) {
    Scope* scope = &top;
    for (const int call : library_.OpenCallsTo(name)) scope = &Callee(*scope, call);
    name.remove_prefix(scope->prefix.size());
    return *scope;
  }

  Port ResolvePath(Scope& top, std::string_view path) {
    Scope& scope = Enter(top, path);
    return Resolve(scope, path);
  }

  // Its node is expanded like any other, since only that tells which of its outputs a function means.
  void AddInnerFeed(Scope& scope, std::string_view name) {
    const Port port = Resolve(scope, name);
    Require(!inner_feeds_.contains(port), "it is an input twice");
    const Node& node = (*scope.nodes)[scope.Find(name.substr(0, name.find(':')))];
    FlowNode input = InputFor(library_.graph(), node, TensorName::Parse(name).output);
    input.name.insert(0, scope.prefix);
    input.origin = scope.OriginOf(node);
    flow_.inputs.push_back(inner_feeds_[port] = flow_.Add(std::move(input)).node);
  }

  void AddFeed(Scope& top, std::string_view text) {
    if (Scope& scope = Enter(top, text); &scope != &top) return AddInnerFeed(scope, text);
    const TensorName name = TensorName::Parse(text);
    const int index = top.Find(name.node);
    Require(!feeds_.contains({index, name.output}), "it is an input twice");
    flow_.inputs.push_back(flow_.Add(InputFor(library_.graph(), (*top.nodes)[index], name.output)).node);
    feeds_[{index, name.output}] = flow_.inputs.back();
  }

  Port Resolve(Scope& scope, std::string_view text) {
    TensorName name = TensorName::Parse(text);
    std::string_view output_name;
    if (scope.function != nullptr) {
      if (const int position = PositionOf(scope.function->inputs, name.node); position >= 0)
        return {Argument(scope, position), 0};
      if (const size_t colon = name.node.find(':'); colon != std::string_view::npos) {
        output_name = name.node.substr(colon + 1);
        name.node = name.node.substr(0, colon);
      }
    }
    const int index = scope.Find(name.node);
    if (const auto fed = feeds_.find({index, name.output}); scope.function == nullptr && fed != feeds_.end())
      return {fed->second, 0};
    Require(0 <= name.output && name.output < kMostOutputs, "{} is not a tensor", text);
    if (library_.IsInlined((*scope.nodes)[index])) {
      const Function& function = *Callee(scope, index).function;
      const bool by_name = !output_name.empty() && function.name == (*scope.nodes)[index].op;
      return {Result(scope, index, by_name ? PositionOf(function.outputs, output_name) : name.output), 0};
    }
    const int made = Make(scope, index, name.output);
    FlowNode& producer = flow_.nodes[made];
    if (producer.is_broken) {
      name.output = NumberOutput(producer, output_name, name.output);
      if (name.output >= std::ssize(producer.outputs)) producer.outputs.resize(name.output + 1);
    } else if (!output_name.empty()) {
      const std::optional<ArgRange> range = FindArg(SignatureOf(*producer.op).outputs, producer.attrs, output_name);
      Require(range && name.output < range->count, "{} ({}) has no output {}:{}", producer.name, producer.op_name,
              output_name, name.output);
      name.output += range->begin;
    }
    Require(name.output < std::ssize(producer.outputs), "{} ({}) has {} outputs, so there is no {}", producer.name,
            producer.op_name, producer.outputs.size(), text);
    return {made, name.output};
  }

  int ResolveControl(Scope& scope, std::string_view name) {
    if (const int position = scope.function != nullptr ? PositionOf(scope.function->inputs, name) : -1; position >= 0) {
      return Argument(scope, position);
    }
    const int index = scope.Find(name);
    const Node& node = (*scope.nodes)[index];
    const auto fed = feeds_.find({index, 0});
    if (scope.function == nullptr && fed != feeds_.end() &&
        Is(node, OpRole::kPlaceholder, ops::kPlaceholderWithDefault))
      return fed->second;
    return library_.IsInlined(node) ? CallDone(scope, index) : Make(scope, index);
  }

  void ConnectControls(Scope& scope, const Node& node, std::vector<int>& controls) {
    for (const std::string& input : node.inputs) {
      if (IsControlInput(input)) controls.push_back(ResolveControl(scope, std::string_view(input).substr(1)));
    }
    if (scope.start >= 0) controls.push_back(scope.start);
  }

  int Make(Scope& scope, int index, int needed_output = 0) {
    if (scope.made[index] >= 0) return scope.made[index];
    const Node& source = (*scope.nodes)[index];
    FlowNode node;
    node.name = scope.prefix + source.name;
    node.op_name = source.op;
    node.op = OpOf(source);
    node.attrs = scope.AttrsOf(source);
    node.origin = scope.OriginOf(source);
    try {
      if (node.op == nullptr) FailUnsupported("{}", ExplainMissingOp(node.origin, needed_output));
      Complete(node, CountDataInputs(source), scope);
    } catch (const Error& error) {
      node.bodies.clear();
      ReportBroken(node, error.kind() == ErrorKind::kUnsupported ? "unsupported-op" : "bad-node", error, findings_);
    }
    return scope.made[index] = Add(std::move(node), [this, &scope, &source](auto& inputs, auto& controls) {
             for (const std::string& input : source.inputs) {
               if (!IsControlInput(input)) inputs.push_back(Resolve(scope, input));
             }
             ConnectControls(scope, source, controls);
           });
  }

  void Complete(FlowNode& node, int num_inputs, const Scope& scope) {
    for (const std::string& name : CompleteAttrs(node, num_inputs)) {
      findings_.push_back({Severity::kWarning, "unknown-attribute", node.name, node.op_name,
                           fmt::format("attribute {} is not one that this op has here, and is ignored", name),
                           node.line()});
    }
    const OpSignature& signature = SignatureOf(*node.op);
    node.outputs.resize(CountArgs(signature.outputs, node.attrs));
    for (const AttrSpec& spec : signature.attrs) {
      if (spec.kind != AttrSpec::Kind::kFunction) continue;
      for (const FunctionName& name :
           spec.is_list ? node.attrs.Functions(spec.name) : std::vector{node.attrs.Function(spec.name)}) {
        const std::string prefix =
            fmt::format("{}/{}", node.name, spec.is_list ? std::string_view(name.name) : spec.name);
        AddBody(node, name, prefix, scope);
      }
    }
  }

  void AddBody(FlowNode& node, const FunctionName& name, const std::string& prefix, const Scope& scope) {
    Findings faults;
    Expander expander(library_, library_.is_for_writing() ? faults : findings_);
    node.bodies.push_back(std::make_shared<Flow>(expander.ExpandBody(name, prefix, scope, *node.origin.node)));
    if (const auto fault = std::ranges::find_if(faults, BreaksEdges); fault != faults.end())
      Fail("{}", ToString(*fault));
  }

  Scope& Callee(Scope& scope, int index) {
    if (const auto found = scope.callees.find(index); found != scope.callees.end()) return *found->second;
    const Node& call = (*scope.nodes)[index];
    const AttrMap attrs = scope.AttrsOf(call);
    const bool is_direct = library_.Has(call.op);
    Scope& callee = NewScope(is_direct ? FunctionName{call.op, std::make_shared<AttrMap>(attrs)} : attrs.Function("f"),
                             scope.prefix + call.name, scope, call);
    const int count = CountDataInputs(call);
    Require(count == std::ssize(callee.function->inputs), "{} passes {} arguments to {}, which takes {}", call.name,
            count, callee.function->name, callee.function->inputs.size());
    callee.caller = &scope;
    callee.call = &call;
    // A call in the branch of a Switch must not start at all when its arguments are dead.
    const bool waits_for_arguments = library_.has_switches();
    if (waits_for_arguments || scope.start >= 0 || count < std::ssize(call.inputs)) {
      callee.start =
          Add(MakeNode(callee.prefix + "start", ops::kNoOp, {}), [=, this, &scope, &callee](auto&, auto& controls) {
            ConnectControls(scope, *callee.call, controls);
            for (int i = 0; waits_for_arguments && i < count; ++i) controls.push_back(Argument(callee, i));
          });
    }
    return *(scope.callees[index] = &callee);
  }

  int Argument(Scope& scope, int position) {
    if (const auto found = scope.arguments.find(position); found != scope.arguments.end()) return found->second;
    return scope.arguments[position] =
               Add(MakeNode(scope.prefix + scope.function->inputs[position].name, ops::kIdentity, {Port()}),
                   [this, &scope, position](auto& inputs, auto&) {
                     inputs = {Resolve(*scope.caller, scope.call->inputs[position])};
                   });
  }

  Port ResolveReturn(Scope& scope, int position) {
    const std::string& name = scope.function->outputs[position].name;
    const auto found = scope.function->returns.find(name);
    Require(found != scope.function->returns.end(), "function {} does not return its result {}", scope.function->name,
            name);
    return Resolve(scope, found->second);
  }

  int Result(Scope& scope, int index, int position) {
    Scope& callee = Callee(scope, index);
    Require(0 <= position && position < std::ssize(callee.function->outputs), "{} has no output {}", callee.call->name,
            position);
    if (const auto found = callee.results.find(position); found != callee.results.end()) return found->second;
    const std::string name = scope.prefix + callee.call->name + (position > 0 ? fmt::format(":{}", position) : "");
    return callee.results[position] =
               Add(MakeNode(name, ops::kIdentity, {Port()}), [=, this, &scope, &callee](auto& inputs, auto& controls) {
                 inputs = {ResolveReturn(callee, position)};
                 controls = {CallDone(scope, index)};
               });
  }

  int CallDone(Scope& scope, int index) {
    if (scope.made[index] >= 0) return scope.made[index];
    Scope& callee = Callee(scope, index);
    return scope.made[index] =
               Add(MakeNode(callee.prefix + "done", ops::kNoOp, {}), [this, &callee](auto&, auto& controls) {
                 controls = Effects(callee);
                 if (callee.start >= 0) controls.push_back(callee.start);
               });
  }

  // The nodes of a function that run even if no result needs them.
  std::vector<int> Effects(Scope& scope) {
    std::vector<int> effects;
    effects.reserve(scope.function->control_returns.size());
    for (const auto& [key, name] : scope.function->control_returns) effects.push_back(ResolveControl(scope, name));
    if (!effects.empty()) return effects;
    // Functions from before control returns existed.
    for (int i = 0; i < std::ssize(*scope.nodes); ++i) {
      const OpDef* op = OpOf((*scope.nodes)[i]);
      if (op != nullptr && (op->has(kWritesState) || op->Is(ops::kAssert))) effects.push_back(Make(scope, i));
    }
    return effects;
  }

  FunctionLibrary& library_;
  Findings& findings_;
  Flow flow_;
  std::deque<Scope> scopes_;
  std::vector<Pending> pending_;
  std::map<std::pair<int, int>, int> feeds_;  // From a top-level node and output to the flow's input.
  std::map<Port, int> inner_feeds_;           // From a tensor of a function, likewise.
};

}  // namespace

Flow ExpandGraph(const Graph& graph, const FlowRequest& request, Findings& findings) {
  FunctionLibrary library(graph, request.inlining);
  return Expander(library, findings).ExpandRequest(request);
}

}  // namespace tensorctl
