// Every node gets a side and a stage. An edge from one side to another leads to a later stage, so the
// nodes with one side and stage can be run as a whole without a cycle.
#include "lib/runtime/placement.h"

#include <algorithm>
#include <map>
#include <set>

#include "lib/analysis/propagate.h"
#include "lib/passes/device/float_programs.h"
#include "lib/runtime/conditions.h"
#include "lib/runtime/deferred.h"
#include "lib/runtime/device_values.h"
#include "lib/runtime/half_tensors.h"
#include "lib/runtime/segment.h"

namespace tensorctl {
namespace {

constexpr int kMostDeferrals = 4;  // Each resolves one more shape that depends on data.

// It keeps its inputs from the arena by having a body, and needs no inference or kernel.
constexpr OpDef kGroupOp = {.name = "@Group", .traits = kReadsUnaligned};

enum class Side { kHost, kDevice, kDeferred };

struct GroupKey {
  int stage = 0;
  Side side = Side::kHost;
  int condition = 0;  // A group is dead or alive as a whole. The host's nodes are so one by one.

  auto operator<=>(const GroupKey&) const = default;
};

bool IsHeavy(const FlowNode& node) { return node.op->flops != nullptr && HasGpuKernel(*node.op); }

class Placer {
 public:
  Placer(const Flow& flow, const PlanSettings& settings)
      : flow_(flow),
        settings_(settings),
        keys_(flow.nodes.size()),
        kernels_(flow.nodes.size()),
        moved_(flow.nodes.size()) {
    for (int i = 0; i < std::ssize(flow.nodes); ++i) {
      for (Port port : flow.nodes[i].inputs) readers_[port].push_back(i);
    }
    for (Port port : flow.outputs) readers_[port].push_back(kCaller);
    if (settings.gpu->precision() == gpu::Precision::kFloat16) {
      std::vector<bool> may_go(flow.nodes.size());
      for (size_t i = 0; i < may_go.size(); ++i) may_go[i] = MayLeaveHost(flow.nodes[i]);
      halves_ = FindHalfTensors(flow, may_go);
    }
  }

  std::pair<Flow, std::vector<std::shared_ptr<const Offload>>> Run() {
    AssignGroups();
    const bool has_other_work =
        settings_.is_nested ||
        std::ranges::any_of(flow_.nodes, [](const FlowNode& node) { return !node.bodies.empty(); }) ||
        std::ranges::any_of(
            groups_, [&](const auto& group) { return group.first.side != Side::kHost && HasHeavyNode(group.second); });
    for (const auto& [key, members] : groups_) {
      // Light work does not repay copies there and back, unless it is all that the GPU would get.
      const bool is_worthwhile =
          key.side != Side::kHost &&
          (HasHeavyNode(members) || (key.side == Side::kDevice && (!has_other_work || MeetsOtherSegment(members))));
      if (key.side == Side::kDevice && settings_.checks_numerics) {
        for (int member : members) EmitChecked(member);
      } else if (is_worthwhile) {
        EmitGroup(key, members);
      } else {
        for (int member : members) EmitAlone(member);
      }
    }
    for (int input : flow_.inputs) placed_.inputs.push_back(moved_[input]);
    for (Port port : flow_.outputs) placed_.outputs.push_back(Moved(port, IsReturnedOnDevice(port)));
    for (int target : flow_.targets) placed_.targets.push_back(moved_[target]);
    return {std::move(placed_), std::move(offloads_)};
  }

 private:
  static constexpr int kCaller = -1;

  bool IsOn(Side side, int node) const { return node != kCaller && keys_[node].side == side; }
  const std::vector<int>& ReadersOf(int node, int output) { return readers_[{node, output}]; }
  bool HasHeavyNode(const std::vector<int>& members) const {
    return std::ranges::any_of(members, [&](int member) { return IsHeavy(flow_.nodes[member]); });
  }

  bool MayLeaveHost(const FlowNode& node) const {
    const auto is_handle = [](const TensorInfo& info) { return kHandles.contains(info.dtype); };
    return !node.inputs.empty() && !node.is_dead && node.bodies.empty() &&
           !node.Is(OpRole::kSwitch, OpRole::kMerge, ops::kControlTrigger) && IsPure(flow_, node) &&
           std::ranges::none_of(node.outputs, is_handle) &&
           std::ranges::none_of(node.inputs, [&](Port port) { return is_handle(flow_.info(port)); }) &&
           std::ranges::none_of(settings_.cpu_scopes,
                                [&](const std::string& scope) { return IsInScope(node.name, scope); });
  }

  // Other dtypes are what the host steers by.
  bool MayStay(Port port) const { return flow_.info(port).dtype == DType::kFloat32 && !settings_.checks_numerics; }
  bool IsReturnedOnDevice(Port port) const { return settings_.is_nested && MayStay(port); }
  bool TakesFromDevice(int node, size_t input) const {
    const FlowNode& reader = flow_.nodes[node];
    return IsOn(Side::kDevice, node) ||
           (MayStay(reader.inputs[input]) && (IsOn(Side::kDeferred, node) || HandsOn(flow_, reader, input)));
  }

  // Whether on the device, for each memory in which nodes outside its group need the tensor.
  std::set<bool> MemoriesFor(Port port) {
    const GroupKey& key = keys_[port.node];
    std::set<bool> memories;
    for (const int reader : readers_[port]) {
      if (reader == kCaller) {
        memories.insert(key.side == Side::kDevice && IsReturnedOnDevice(port));
      } else if (keys_[reader] != key) {
        const std::vector<Port>& inputs = flow_.nodes[reader].inputs;
        for (size_t k = 0; k < inputs.size(); ++k) {
          if (inputs[k] == port) memories.insert(key.side == Side::kDevice && TakesFromDevice(reader, k));
        }
      }
    }
    return memories;
  }

  HalfOperands HalvesOf(int index) const {
    HalfOperands halves;
    for (const Port port : flow_.nodes[index].inputs) halves.inputs.push_back(halves_.contains(port));
    for (int k = 0; k < std::ssize(flow_.nodes[index].outputs); ++k)
      halves.outputs.push_back(halves_.contains({index, k}));
    return halves;
  }

  Side ChooseSide(int index) {
    const FlowNode& node = flow_.nodes[index];
    if (!MayLeaveHost(node)) return Side::kHost;
    const auto any_input = [&](const auto& holds) { return std::ranges::any_of(node.inputs, holds); };
    const bool lacks_shape = any_input([&](Port port) { return !flow_.info(port).shape.is_known(); });
    // Shape arithmetic goes along with what it is computed from, so that its results are constants when that is
    // planned.
    const bool follows = any_input(
        [&](Port port) { return IsOn(Side::kDeferred, port.node) && kIndexTypes.contains(flow_.info(port).dtype); });
    if (settings_.deferrals < kMostDeferrals && (lacks_shape || follows)) return Side::kDeferred;
    if (lacks_shape || node.outputs.empty()) return Side::kHost;
    // Views and arithmetic on integers are not worth a copy to the device, only the saving of one from it.
    const bool is_incidental = node.op->has(kView) || node.outputs[0].dtype != DType::kFloat32;
    if (is_incidental && !any_input([&](Port port) { return IsOn(Side::kDevice, port.node); })) return Side::kHost;
    NodeState state = StateOf(flow_, node, *settings_.environment);
    std::optional<GpuKernel> kernel = PrepareGpuKernel(state, *settings_.gpu, HalvesOf(index));
    if (!kernel) return Side::kHost;
    for (int k = 0; k < std::ssize(node.outputs); ++k) {
      if (kernel->writes[k] ? state.outputs[k].shape != node.outputs[k].shape : !ReadersOf(index, k).empty())
        return Side::kHost;
    }
    kernels_[index] = std::move(*kernel);
    return Side::kDevice;
  }

  void AssignGroups() {
    const std::vector<int> conditions = NumberConditions(flow_);
    int last_effect = 0;  // Nodes that use state keep their order, even where no edge asks for it.
    for (int i = 0; i < std::ssize(flow_.nodes); ++i) {
      const FlowNode& node = flow_.nodes[i];
      GroupKey& key = keys_[i];
      key.side = ChooseSide(i);
      key.condition = key.side == Side::kHost ? 0 : conditions[i];
      const auto follow = [&](int other) {
        const GroupKey& before = keys_[other];
        key.stage =
            std::max(key.stage, before.stage + (before.side == key.side && before.condition == key.condition ? 0 : 1));
      };
      for (Port port : node.inputs) follow(port.node);
      std::ranges::for_each(node.control_inputs, follow);
      if (!IsPure(flow_, node)) last_effect = key.stage = std::max(key.stage, last_effect);
      groups_[key].push_back(i);
    }
  }

  bool MeetsOtherSegment(const std::vector<int>& members) {
    const auto is_other = [&](int node) { return IsOn(Side::kDevice, node) && keys_[node] != keys_[members[0]]; };
    return std::ranges::any_of(members, [&](int member) {
      const FlowNode& node = flow_.nodes[member];
      for (int k = 0; k < std::ssize(node.outputs); ++k) {
        if (std::ranges::any_of(ReadersOf(member, k), is_other)) return true;
      }
      return std::ranges::any_of(node.inputs, is_other, &Port::node);
    });
  }

  Port Moved(Port port, bool on_device) const {
    if (const auto found = group_outputs_.find({port, on_device}); found != group_outputs_.end()) return found->second;
    return on_device ? Moved(port, false) : Port{moved_[port.node], port.output};
  }

  void Emit(FlowNode node, std::shared_ptr<const Offload> offload) {
    placed_.nodes.push_back(std::move(node));
    offloads_.push_back(std::move(offload));
  }

  void EmitAlone(int index, std::shared_ptr<const Offload> offload = nullptr) {
    FlowNode node = flow_.nodes[index];
    for (size_t k = 0; k < node.inputs.size(); ++k) node.inputs[k] = Moved(node.inputs[k], TakesFromDevice(index, k));
    for (int& control : node.control_inputs) control = moved_[control];
    moved_[index] = static_cast<int>(placed_.nodes.size());
    Emit(std::move(node), std::move(offload));
  }

  Port AddInput(Flow& inner, Port port) const {
    const TensorInfo& info = flow_.info(port);
    const Port input = inner.Add(MakeInput(flow_.nodes[port.node].name, info.dtype, info.shape));
    inner.nodes.back().outputs[0] = info;
    inner.inputs.push_back(input.node);
    return input;
  }

  // The node stays itself, with its inputs and outputs on the host where they can be checked, and is a segment.
  void EmitChecked(int index) {
    FlowNode node = flow_.nodes[index];
    if (node.op->has(kView)) return EmitAlone(index);
    Flow inner;
    for (Port& port : node.inputs) port = AddInput(inner, port);
    node.control_inputs.clear();
    const int place = inner.Add(std::move(node)).node;
    std::vector<GpuKernel> kernels(place);
    const GpuKernel& kernel = kernels.emplace_back(std::move(kernels_[index]));
    for (int k = 0; k < std::ssize(kernel.writes) && kernel.writes[k]; ++k) inner.outputs.push_back({place, k});
    if (std::ssize(inner.outputs) < std::ranges::count(kernel.writes, true)) return EmitAlone(index);
    settings_.gpu->is_used = true;
    std::vector<bool> stays_on_device(inner.outputs.size());
    EmitAlone(index, MakeSegment(std::move(inner), std::move(kernels), std::move(stays_on_device), settings_));
  }

  void EmitGroup(const GroupKey& key, const std::vector<int>& members) {
    const bool is_segment = key.side == Side::kDevice;
    const int self = static_cast<int>(placed_.nodes.size());
    FlowNode group{{flow_.nodes[members[0]].name, &kGroupOp}, std::string(kGroupOp.name)};
    Flow inner;
    std::map<Port, Port> inner_ports;
    for (int member : members) {
      moved_[member] = self;
      for (Port port : flow_.nodes[member].inputs) {
        if (keys_[port.node] == key || inner_ports.contains(port)) continue;
        inner_ports[port] = AddInput(inner, port);
        group.inputs.push_back(Moved(port, is_segment || MayStay(port)));
      }
      for (int control : flow_.nodes[member].control_inputs) {
        if (keys_[control] != key) group.control_inputs.push_back(moved_[control]);
      }
    }
    std::vector<GpuKernel> kernels(inner.nodes.size());
    std::vector<bool> stays_on_device;
    for (int member : members) {
      FlowNode node = flow_.nodes[member];
      for (Port& port : node.inputs) port = inner_ports.at(port);
      node.control_inputs.clear();
      const int index = inner.Add(std::move(node)).node;
      // Nothing may read it, but it may still fail.
      inner.targets.push_back(index);
      kernels.push_back(std::move(kernels_[member]));
      for (int k = 0; k < std::ssize(inner.nodes[index].outputs); ++k) {
        inner_ports[{member, k}] = {index, k};
        for (const bool on_device : MemoriesFor({member, k})) {
          group_outputs_[{{member, k}, on_device}] = {self, static_cast<int>(group.outputs.size())};
          group.outputs.push_back(flow_.info({member, k}));
          inner.outputs.push_back({index, k});
          stays_on_device.push_back(on_device);
        }
      }
    }
    group.bodies = {std::make_shared<Flow>()};
    if (is_segment) settings_.gpu->is_used = true;
    Emit(std::move(group),
         is_segment ? MakeSegment(std::move(inner), std::move(kernels), std::move(stays_on_device), settings_)
                    : MakeDeferred(std::move(inner), settings_));
  }

  const Flow& flow_;
  const PlanSettings& settings_;
  std::map<Port, std::vector<int>> readers_;
  std::set<Port> halves_;
  std::vector<GroupKey> keys_;  // By node, as are the next two.
  std::vector<GpuKernel> kernels_;
  std::vector<int> moved_;
  std::map<GroupKey, std::vector<int>> groups_;          // In an order in which they can run.
  std::map<std::pair<Port, bool>, Port> group_outputs_;  // By the tensor, and whether it is on the device.
  Flow placed_;
  std::vector<std::shared_ptr<const Offload>> offloads_;
};

}  // namespace

std::vector<std::shared_ptr<const Offload>> PlaceOnGpu(Flow& flow, const PlanSettings& settings) {
  auto [placed, offloads] = Placer(flow, settings).Run();
  flow = std::move(placed);
  return offloads;
}

bool RunsOnGpu(const OpDef& op) { return HasGpuKernel(op) || BecomesFloatProgram(op); }

bool IsInScope(std::string_view node, std::string_view scope) {
  if (scope.ends_with('/')) scope.remove_suffix(1);
  return node.starts_with(scope) && (node.size() == scope.size() || node[scope.size()] == '/');
}

}  // namespace tensorctl
