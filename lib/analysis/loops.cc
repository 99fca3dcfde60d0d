// A TensorFlow 1 loop carries each variable round this ring, and has one LoopCond for all of them:
//
//   Enter -> Merge -> Switch -(false)-> Exit
//              ^         |(true)
//        NextIteration <- body
//
// Other values come in through an Enter alone, or are fed. The condition is what lies between the Merges and the
// LoopCond, and the body what lies between the Switches and the NextIterations.
#include <algorithm>
#include <map>

#include "lib/analysis/flow_stages.h"
#include "lib/analysis/traces.h"

namespace tensorctl {
namespace {

constexpr int kMostNestedLoops = 64;
// An inner loop that both the condition and the body use is there twice, so each level could double the size.
constexpr int64_t kMostLoopNodes = 2'000'000;

class LoopRaiser {
 public:
  LoopRaiser(Flow& flow, Findings& findings) : flow_(flow), findings_(findings) {}

  void RaiseAll() {
    for (int i = 0; i < std::ssize(flow_.nodes); ++i) {
      if (const int condition = ConditionOfExit(i); condition >= 0) exits_[condition].push_back(i);
      if (ConditionOfSwitch(i) >= 0) switches_[InputOf(i, 0)] = i;
    }
    while (!exits_.empty()) Raise(exits_.begin()->first, 0);
  }

 private:
  struct Carried {
    int enter;      // Or an input of the flow.
    int next = -1;  // The NextIteration; none for a value that stays the same.
  };

  // One of a loop's two graphs, while it is being copied out.
  struct Part {
    Flow flow;
    bool is_body = false;
    std::map<int, int> copies;  // From a node of the whole flow.
    std::vector<int> unconnected;
  };

  struct Loop {
    int condition;
    int depth;
    std::vector<Carried> carried;
    std::map<int, int> positions;  // From a Merge, or from an Enter without one, to its place in `carried`.
    Part test;
    Part body{.is_body = true};
  };

  // Of a flow together with the bodies inside it.
  struct Extent {
    int64_t nodes = 0;
    int depth = 1;
  };

  const Extent& Measure(const std::shared_ptr<const Flow>& flow) {
    if (const auto known = extents_.find(flow); known != extents_.end()) return known->second;
    Extent extent{std::ssize(flow->nodes)};
    for (const FlowNode& node : flow->nodes) {
      for (const std::shared_ptr<const Flow>& body : node.bodies) {
        const Extent& inner = Measure(body);
        extent = {extent.nodes + inner.nodes, std::max(extent.depth, inner.depth + 1)};
      }
    }
    return extents_[flow] = extent;
  }

  bool Is(int index, OpHandle op) const { return !flow_.nodes[index].is_broken && flow_.nodes[index].Is(op); }
  int InputOf(int index, int input) const { return flow_.nodes[index].inputs[input].node; }

  int FindInput(int index, OpHandle op) const {
    for (Port port : flow_.nodes[index].inputs) {
      if (Is(port.node, op)) return port.node;
    }
    return -1;
  }

  bool IsLoopMerge(int index) const { return Is(index, ops::kMerge) && FindInput(index, ops::kNextIteration) >= 0; }

  int ConditionOfSwitch(int index) const {
    return Is(index, ops::kSwitch) && IsLoopMerge(InputOf(index, 0)) && Is(InputOf(index, 1), ops::kLoopCond)
               ? InputOf(index, 1)
               : -1;
  }

  int ConditionOfExit(int index) const { return Is(index, ops::kExit) ? ConditionOfSwitch(InputOf(index, 0)) : -1; }

  int PositionOf(Loop& loop, int index) {
    const auto [entry, is_new] = loop.positions.try_emplace(index, static_cast<int>(loop.carried.size()));
    if (!is_new) return entry->second;
    const bool changes = Is(index, ops::kMerge);
    loop.carried.push_back(changes ? Carried{FindInput(index, ops::kEnter), FindInput(index, ops::kNextIteration)}
                                   : Carried{index});
    Require(loop.carried.back().enter >= 0, "the loop variable {} has no Enter", flow_.nodes[index].name);
    for (Part* part : {&loop.test, &loop.body}) {
      part->flow.inputs.push_back(
          part->flow.Add(MakeInput(flow_.nodes[index].name, DType::kUnknown, Shape::Unknown())).node);
    }
    return entry->second;
  }

  // Where a tensor of the whole flow is in `part`. An output of -1 stands for the node itself.
  Port CopyOf(Loop& loop, Part& part, Port port) {
    if (const int inner = ConditionOfExit(port.node); inner >= 0) {
      Require(exits_.contains(inner), "it uses its own result {}", flow_.nodes[port.node].name);
      Raise(inner, loop.depth + 1);
    }
    if (part.is_body && port.output != 0 && ConditionOfSwitch(port.node) == loop.condition)
      port = {InputOf(port.node, 0), 0};
    if (IsLoopMerge(port.node) || Is(port.node, ops::kEnter) || Is(port.node, ops::kInput)) {
      if (port.output > 0) FailUnsupported("the value_index of a loop's Merge is not supported");
      const int position = PositionOf(loop, port.node);
      return {part.flow.inputs[position], 0};
    }
    const auto [entry, is_new] = part.copies.try_emplace(port.node);
    if (is_new) part.unconnected.push_back(entry->second = part.flow.Add(flow_.nodes[port.node]).node);
    return {entry->second, port.output};
  }

  Port CopyWithAncestors(Loop& loop, Part& part, Port port) {
    const Port copy = CopyOf(loop, part, port);
    while (!part.unconnected.empty()) {
      const int index = part.unconnected.back();
      part.unconnected.pop_back();
      std::vector<Port> inputs = part.flow.nodes[index].inputs;
      std::vector<int> controls = part.flow.nodes[index].control_inputs;
      for (Port& input : inputs) input = CopyOf(loop, part, input);
      for (int& control : controls) control = CopyOf(loop, part, {control, -1}).node;
      part.flow.nodes[index].inputs = std::move(inputs);
      part.flow.nodes[index].control_inputs = std::move(controls);
    }
    return copy;
  }

  std::shared_ptr<const LoopFrame> FrameOf(const Loop& loop, const std::vector<int>& exits) const {
    auto frame = std::make_shared<LoopFrame>();
    frame->condition = flow_.nodes[loop.condition].origin;
    frame->variables.resize(loop.carried.size());
    for (const auto& [index, position] : loop.positions) {
      LoopFrame::Variable& variable = frame->variables[position];
      variable.enter = flow_.nodes[loop.carried[position].enter].origin;
      if (loop.carried[position].next < 0) continue;
      variable.merge = flow_.nodes[index].origin;
      variable.next = flow_.nodes[loop.carried[position].next].origin;
      if (const auto route = switches_.find(index); route != switches_.end())
        variable.route = flow_.nodes[route->second].origin;
    }
    for (int exit : exits)
      frame->variables[loop.positions.at(InputOf(InputOf(exit, 0), 0))].exit = flow_.nodes[exit].origin;
    return frame;
  }

  FlowNode MakeWhile(Loop& loop) {
    loop.test.flow.outputs = {CopyWithAncestors(loop, loop.test, {loop.condition, 0})};
    // The list grows as the body turns out to need more variables.
    for (size_t i = 0; i < loop.carried.size(); ++i) {
      const int next = loop.carried[i].next;
      const Port result = next >= 0 ? CopyWithAncestors(loop, loop.body, {next, 0}) : Port{loop.body.flow.inputs[i], 0};
      loop.body.flow.outputs.push_back(result);
    }
    std::vector<Port> inputs;
    std::vector<int> controls;
    for (const Carried& carried : loop.carried) {
      const FlowNode& enter = flow_.nodes[carried.enter];
      inputs.push_back(enter.Is(ops::kInput) ? Port{carried.enter, 0} : enter.inputs[0]);
      controls.insert(controls.end(), enter.control_inputs.begin(), enter.control_inputs.end());
    }
    const std::string& name = flow_.nodes[loop.condition].name;
    FlowNode node = MakeNode(name.substr(0, name.rfind('/')), ops::kWhile, std::move(inputs),
                             {{"cond", FunctionName()}, {"body", FunctionName()}});
    node.control_inputs = std::move(controls);
    for (Part* part : {&loop.test, &loop.body}) {
      for (FlowNode& inner : part->flow.nodes) {
        if (!inner.is_broken && inner.Is(ops::kLoopCond, ops::kNextIteration))
          Rebuild(inner, ops::kIdentity, inner.inputs);
      }
      OrderNodes(part->flow, findings_);
      const Extent& extent = Measure(node.bodies.emplace_back(std::make_shared<Flow>(std::move(part->flow))));
      Require(extent.depth <= kMostNestedLoops, "loops are nested more than {} deep", kMostNestedLoops);
      Require(extent.nodes <= kMostLoopNodes, "with its inner loops, it is past the limit of {} nodes", kMostLoopNodes);
    }
    return node;
  }

  void Raise(int condition, int depth) {
    const std::vector<int> exits = std::move(exits_.extract(condition).mapped());
    try {
      Require(depth < kMostNestedLoops, "loops are nested more than {} deep", kMostNestedLoops);
      Loop loop{condition, depth};
      std::vector<int> positions(exits.size());
      for (size_t i = 0; i < exits.size(); ++i) positions[i] = PositionOf(loop, InputOf(InputOf(exits[i], 0), 0));
      const int raised = flow_.Add(MakeWhile(loop)).node;
      flow_.nodes[raised].parameters = FrameOf(loop, exits);
      for (size_t i = 0; i < exits.size(); ++i) {
        Rebuild(flow_.nodes[exits[i]], ops::kIdentity, {{raised, positions[i]}});
        flow_.nodes[exits[i]].control_inputs.clear();
      }
    } catch (const Error& error) {
      ReportBroken(flow_.nodes[condition], "bad-loop", error, findings_);
      for (int exit : exits) {
        flow_.nodes[exit].is_broken = true;
        flow_.nodes[exit].inputs.clear();
      }
    }
  }

  Flow& flow_;
  Findings& findings_;
  std::map<int, std::vector<int>> exits_;  // By LoopCond, of the loops that are still to be raised.
  std::map<int, int> switches_;            // By Merge.
  std::map<std::shared_ptr<const Flow>, Extent> extents_;
};

}  // namespace

void RaiseLoops(Flow& flow, Findings& findings) { LoopRaiser(flow, findings).RaiseAll(); }

}  // namespace tensorctl
