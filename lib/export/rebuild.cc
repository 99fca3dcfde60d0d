#include "lib/export/rebuild.h"

#include <algorithm>

#include "lib/base/place.h"
#include "lib/export/demand.h"
#include "lib/export/expansions/expansion.h"

namespace tensorctl::exporter {
namespace {

// As If and While read a predicate.
Expr TruthOf(const Expr& x) {
  if (x.rank() > 0) return ApplyWith("Greater", Apply("Size", {x}), 0);
  if (x.dtype() == DType::kString) FailUnsupported("a string as a predicate cannot be written");
  return x.dtype() == DType::kBool ? x : ApplyWith("NotEqual", x, 0);
}

BuiltTensors AsBuilt(const Exprs& exprs) { return {exprs.begin(), exprs.end()}; }

struct RebuildState {
  const Target& target;
  int round;
  Rebuilt& rebuilt;
  GraphBuilder builder;
};

// One flow: the main one, or a body. It recurses only as deep as bodies and branches nest.
class FlowCopier {
 public:
  FlowCopier(RebuildState& state, const Flow& flow, const Exprs& arguments, std::string caller = "")
      : state_(state),
        builder_(state.builder),
        flow_(flow),
        index_(flow),
        branching_(flow),
        caller_(std::move(caller)) {
    for (size_t k = 0; k < arguments.size(); ++k) {
      if (arguments[k]) values_[{flow.inputs[k], 0}] = arguments[k];
    }
  }

  // `facts` say which arms of Switch nodes are being built. `is_main` outside any body.
  Exprs Copy(const std::vector<Port>& roots, const std::set<BranchFact>& facts = {}, bool is_main = false) {
    const std::set<Port> demand = DemandOf(flow_, branching_, roots, [&](Port port) { return values_.contains(port); });
    const auto is_alive = [&](Port port) { return std::ranges::includes(facts, branching_.FactsOf(port)); };
    for (auto next = demand.begin(); next != demand.end();) {
      const NodeView view(index_, next->node);
      std::vector<int> wanted;
      for (; next != demand.end() && next->node == view.number(); ++next) {
        if (is_alive(*next)) wanted.push_back(next->output);
      }
      if (wanted.empty()) continue;
      const size_t first_new = state_.rebuilt.model.graph.nodes.size();
      const Exprs results = At(fmt::format("{} ({})", view.node().name, view.node().stated_op()),
                               [&] { return CopyNode(view, wanted, facts); });
      for (const int k : wanted) values_[{view.number(), k}] = Refined(results.at(k), view.out(k));
      const std::vector<Node>& nodes = state_.rebuilt.model.graph.nodes;
      for (size_t i = first_new; is_main && i < nodes.size(); ++i)
        state_.rebuilt.sources[nodes[i].name] = view.number();
    }
    Exprs results;
    for (const Port port : roots) {
      if (!is_alive(port)) FailUnsupported("{} has a value in only some runs", flow_.nodes[port.node].name);
      results.push_back(Get(port));
    }
    return results;
  }

 private:
  // In a body the flow may know more than the builder does.
  static Expr Refined(Expr result, const TensorInfo& info) {
    if (result.dtype() != info.dtype || !Compatible(result.shape(), info.shape)) return result;
    result.info.shape = MergeShapes(result.shape(), info.shape, "shapes");
    return result;
  }

  // A body's nodes get the name of their loop or branch before theirs again when the flow is built.
  std::string NameOf(const FlowNode& node) const {
    std::string_view name = node.name;
    const std::string_view outer = flow_.call ? std::string_view(flow_.call->prefix) : caller_;
    if (name.starts_with(outer) && name.size() > outer.size()) name.remove_prefix(outer.size());
    return node.is_intermediate ? fmt::format("{}/{}", name, node.op_name) : std::string(name);
  }

  Expr Get(Port port) {
    if (const auto found = values_.find(port); found != values_.end() && !flow_.info(port).value) return found->second;
    if (!flow_.info(port).value) FailUnsupported("it depends on a branch in a way that If cannot express");
    const FlowNode& node = flow_.nodes[port.node];
    return {builder_, builder_.AddConstant(NameOf(node), flow_.info(port).value)};
  }

  Exprs CopyNode(const NodeView& view, const std::vector<int>& wanted, const std::set<BranchFact>& facts) {
    const FlowNode& node = view.node();
    if (node.is_broken || node.is_dead) FailUnsupported("it fails, or never runs");
    if (node.Is(OpRole::kLoop)) return CopyLoop(view, wanted);
    if (node.Is(OpRole::kBranch)) return CopyBranch(view, wanted);
    if (node.Is(OpRole::kMerge)) return CopyMerge(view, facts);
    if (node.Is(OpRole::kSwitch)) return Exprs(2, Get(view.port(0)));
    if (node.Is(ops::kIdentityN)) {
      Exprs results(node.outputs.size());
      for (const int k : wanted) results[k] = Get(view.port(k));
      return results;
    }
    if (node.op->has(kRandom) && !copied_random_.insert(view.number()).second)
      FailUnsupported("several branches share its random numbers");
    Exprs inputs;
    for (const Port port : node.inputs) inputs.push_back(Get(port));
    if (node.Is(ops::kIdentity)) return inputs;

    // A list that has become a tensor cannot go to the op as it is.
    const bool is_retyped =
        !std::ranges::equal(inputs, node.inputs, {}, &Expr::dtype, [&](Port port) { return flow_.info(port).dtype; });
    const bool is_taken = !is_retyped && state_.target.Takes(view);
    const std::string name = NameOf(node);
    std::string obstacle;
    // Our own ops have no spelling in a graph. The passes will find them again.
    if (const Expansion* row = ExpansionOf(node); row != nullptr && (!is_taken || node.op->is_internal())) {
      try {
        const auto earlier = [&](Port port) { return Get(port); };
        const Exprs results = Expand(*row, {view, inputs, builder_, state_.round, earlier}, name);
        state_.rebuilt.has_expanded = state_.rebuilt.has_expanded || !is_taken;
        if (!results.empty()) return results;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUnsupported || is_retyped) throw;
        obstacle = error.what();
      }
    }
    if (is_retyped) FailUnsupported("it uses a list or a TensorArray in a way that cannot be written");
    NodeSpec spec{builder_.UniqueName(name), node.op, AsBuilt(inputs), node.attrs};
    if (node.op->holds_state()) spec.attrs.Set("shared_name", ResourceName(node));
    // Python's == answers for shapes that do not fit, which leaves its rank open. A target's op fails on them.
    if (node.Is(ops::kEqual, ops::kNotEqual) && !node.attrs.Bool("incompatible_shape_error")) {
      if (view.out().shape.rank() == 0 && std::max(view.shape(0).rank(), view.shape(1).rank()) > 0)
        FailUnsupported("it compares shapes that do not broadcast");
      spec.attrs.Set("incompatible_shape_error", true);
    }
    if (!obstacle.empty()) spec.attrs.Set(kObstacleAttr, obstacle);
    return ExprsOf(builder_, builder_.AddNode(std::move(spec)));
  }

  Exprs Expand(const Expansion& row, ExpansionCall call, const std::string& name) {
    const GraphBuilder::Scope scope(builder_, name);
    return row.expand(call);
  }

  Exprs CopyBody(const NodeView& view, int body, const Exprs& arguments, const std::vector<int>& results) {
    const Flow& flow = *view.node().bodies[body];
    std::vector<Port> roots;
    roots.reserve(results.size());
    for (const int k : results) roots.push_back(flow.outputs[k]);
    return FlowCopier(state_, flow, arguments, view.node().name + '/').Copy(roots);
  }

  // What a loop only hands on is captured, and so is a variable only if its bodies read it.
  Exprs CopyLoop(const NodeView& view, const std::vector<int>& wanted) {
    Exprs outer(view.input_count());
    std::vector<int> carried;
    BuiltTensors initial;
    for (const int k : wanted) {
      outer[k] = Get(view.port(k));
      if (PassesThrough(*view.node().bodies[1], k)) continue;
      carried.push_back(k);
      initial.push_back(outer[k]);
      if (outer[k].dtype() == view.out(k).dtype) initial.back().info = {view.out(k).dtype, view.out(k).shape};
    }
    if (carried.empty()) return outer;
    const auto bound = [&](const BuiltTensors& values) {
      Exprs all = outer;
      for (size_t i = 0; i < carried.size(); ++i) all[carried[i]] = {builder_, values[i]};
      return all;
    };
    return bound(builder_.AddWhile(
        NameOf(view.node()), initial,
        [&](const BuiltTensors& values) -> BuiltTensors { return {TruthOf(CopyBody(view, 0, bound(values), {0})[0])}; },
        [&](const BuiltTensors& values) {
          BuiltTensors next = AsBuilt(CopyBody(view, 1, bound(values), carried));
          for (BuiltTensor& tensor : next) tensor.info.shape = Shape::Unknown();
          return next;
        }));
  }

  // A Case is a chain of Ifs.
  BuiltTensors CopyArms(const NodeView& view, int first, const Exprs& arguments, const std::vector<int>& wanted) {
    const auto arm = [&](const BuiltTensors&) { return AsBuilt(CopyBody(view, first, arguments, wanted)); };
    if (first + 1 == std::ssize(view.node().bodies)) return arm({});
    const Expr selector = Get(view.port(0));
    return builder_.AddIf(NameOf(view.node()),
                          view.Is(ops::kIf) ? TruthOf(selector) : ApplyWith("Equal", selector, first), {}, arm,
                          [&](const BuiltTensors&) { return CopyArms(view, first + 1, arguments, wanted); });
  }

  Exprs CopyBranch(const NodeView& view, const std::vector<int>& wanted) {
    Exprs arguments;
    for (const Port port : ArgumentsOf(view.node()))
      arguments.push_back(values_.contains(port) ? values_[port] : Expr());
    const BuiltTensors built = CopyArms(view, 0, arguments, wanted);
    Exprs results(view.output_count());
    for (size_t i = 0; i < wanted.size(); ++i) results[wanted[i]] = {builder_, built[i]};
    return results;
  }

  // Each Merge gets an If of its own.
  Exprs CopyMerge(const NodeView& view, const std::set<BranchFact>& facts) {
    const auto position = [&](int32_t input) {
      return Expr(builder_, builder_.AddConstant("index", Tensor::Scalar(input)));
    };
    if (view.input_count() == 1) return {Get(view.port(0)), position(0)};
    const std::optional<BranchFact> choice = branching_.ChoiceOf(view.number());
    if (!choice) FailUnsupported("it does not join the two arms of one branch");
    const auto arm = [&](bool side) -> BuiltTensors {
      const int input = side == choice->second ? 0 : 1;
      std::set<BranchFact> inner = facts;
      inner.emplace(choice->first, side);
      const std::map<Port, Expr> outer = values_;
      const Expr result = Copy({view.port(input)}, inner)[0];
      values_ = outer;
      return {result, position(input)};
    };
    return ExprsOf(builder_,
                   builder_.AddIf(
                       NameOf(view.node()), Get(choice->first), {}, [&](const BuiltTensors&) { return arm(true); },
                       [&](const BuiltTensors&) { return arm(false); }));
  }

  RebuildState& state_;
  GraphBuilder& builder_;
  const Flow& flow_;
  const FlowIndex index_;
  const Branching branching_;
  const std::string caller_;  // With a slash.
  std::map<Port, Expr> values_;
  std::set<int> copied_random_;
};

}  // namespace

void RebuildFlow(const Flow& flow, const Target& target, int round, Rebuilt& rebuilt) {
  RebuildState state{target, round, rebuilt, GraphBuilder(rebuilt.model)};
  const auto name_of = [](const BuiltTensor& tensor) { return ToString(TensorName::Parse(tensor.name)); };
  Exprs inputs;
  for (const int input : flow.inputs) {
    const TensorInfo& info = flow.info({input, 0});
    inputs.emplace_back(state.builder, state.builder.AddPlaceholder(flow.nodes[input].name, info.dtype, info.shape));
    rebuilt.request.inputs.push_back(name_of(inputs.back()));
  }
  const Exprs outputs = FlowCopier(state, flow, inputs).Copy(flow.outputs, {}, true);
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (outputs[k].dtype() != flow.info(flow.outputs[k]).dtype)
      FailUnsupported("{} is a list or a TensorArray, which cannot be an output",
                      flow.nodes[flow.outputs[k].node].name);
    rebuilt.request.outputs.push_back(name_of(outputs[k]));
  }
}

}  // namespace tensorctl::exporter
