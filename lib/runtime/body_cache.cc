#include "lib/runtime/body_cache.h"

#include <algorithm>

namespace tensorctl {
namespace {

// Each wastes a compilation, and a body that depends on the length does so for every length.
constexpr int kMostRefusals = 3;

bool SameFlow(const Flow& a, const Flow& b);

// What an input declares is left out: the arguments take its place.
bool SameNode(const FlowNode& a, const FlowNode& b) {
  return a.op == b.op && a.inputs == b.inputs && a.control_inputs == b.control_inputs && a.name == b.name &&
         a.parameters == b.parameters && a.is_broken == b.is_broken &&
         std::ranges::equal(a.outputs, b.outputs, {}, &TensorInfo::dtype, &TensorInfo::dtype) &&
         (a.Is(ops::kInput) || Identical(a.attrs, b.attrs)) &&
         std::ranges::equal(a.bodies, b.bodies, [](const auto& x, const auto& y) { return SameFlow(*x, *y); });
}

// A pass that changes a body gives each plan a copy of its own.
bool SameFlow(const Flow& a, const Flow& b) {
  return &a == &b || (a.inputs == b.inputs && a.outputs == b.outputs && a.targets == b.targets &&
                      std::ranges::equal(a.nodes, b.nodes, SameNode));
}

// By argument: whether a node that is prepared for one shape reads it.
std::vector<bool> NeedsShapes(const Flow& flow) {
  std::vector<int> positions(flow.nodes.size(), -1);  // Of the argument that a node hands on.
  for (int i = 0; i < std::ssize(flow.inputs); ++i) positions[flow.inputs[i]] = i;
  std::vector<bool> needs_shape(flow.inputs.size());
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (node.is_broken) continue;
    if (node.op->has(kAnyShape)) {
      if (node.op->has(kView)) positions[i] = positions[node.inputs[0].node];
      continue;
    }
    for (const Port port : node.inputs) {
      if (positions[port.node] >= 0) needs_shape[positions[port.node]] = true;
    }
  }
  return needs_shape;
}

// A length shows in lists, in integers such as a loop's bound, and in the shapes of sequences that are read by rows.
bool DifferOnlyInLength(std::span<const TensorInfo> a, std::span<const TensorInfo> b,
                        const std::vector<bool>& needs_shape) {
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].dtype != b[i].dtype) return false;
    const bool is_count = a[i].shape == b[i].shape && kIndexTypes.contains(a[i].dtype);
    if (needs_shape[i] && !is_count && !Identical(a[i], b[i])) return false;
  }
  return true;
}

bool Describes(const TensorInfo& general, const TensorInfo& special) {
  return Identical(general, special) || Identical(general, CommonInfo(general, special));
}

// A view, or arithmetic on a few integers.
bool IsBookkeeping(const Step& step, const FlowNode& node) {
  constexpr int64_t kMostElements = 8;
  if (step.kind == Step::Kind::kNothing) return true;
  if (step.kind != Step::Kind::kKernel || !node.bodies.empty()) return false;
  return node.op->has(kView) || std::ranges::all_of(node.outputs, [](const TensorInfo& info) {
           return (kIndexTypes.contains(info.dtype) || info.dtype == DType::kBool) && info.shape.is_known() &&
                  info.shape.size() <= kMostElements;
         });
}

std::vector<std::string> WorkOf(const Plan& plan) {
  std::vector<std::string> work;
  for (const Step& step : plan.steps) {
    const FlowNode& node = plan.flow.nodes[step.node];
    if (IsBookkeeping(step, node)) continue;
    std::string& line = work.emplace_back(fmt::format("{} {}", PlaceOf(node), static_cast<int>(step.kind)));
    if (step.kind == Step::Kind::kOffload) {
      for (const Port port : node.inputs) line += fmt::format(" {}", plan.flow.info(port).shape);
    } else if (node.bodies.empty()) {
      for (const TensorInfo& output : node.outputs) line += fmt::format(" {}", output.shape);
    }
  }
  std::ranges::sort(work);
  return work;
}

// The same kernels on the same shapes are as fast, and give the same bits.
bool DoSameWork(const Plan& a, const Plan& b) {
  return &a == &b ||
         (WorkOf(a) == WorkOf(b) && std::ranges::equal(a.bodies, b.bodies, [](const auto& x, const auto& y) {
            return DoSameWork(x->plan(), y->plan());
          }));
}

}  // namespace

std::shared_ptr<const Executor> BodyCache::Find(const FlowNode& node, int body, std::span<const TensorInfo> arguments,
                                                Compiler compile) {
  const std::shared_ptr<const Flow>& flow = node.bodies[body];
  std::unique_lock lock(mutex_);
  Versions& versions = bodies_[{node.name, body}];
  std::erase_if(versions.executors, [](const auto& executor) { return executor.expired(); });
  const std::vector<bool> needs_shape = versions.executors.empty() ? std::vector<bool>() : NeedsShapes(*flow);
  std::shared_ptr<const Executor> relative;
  for (const std::weak_ptr<const Executor>& version : versions.executors) {
    std::shared_ptr<const Executor> executor = version.lock();
    if (!executor) continue;
    const Plan& plan = executor->plan();
    if (plan.arguments.size() != arguments.size() || arguments.size() != needs_shape.size() ||
        !DifferOnlyInLength(plan.arguments, arguments, needs_shape))
      continue;
    const bool fits = std::ranges::equal(plan.arguments, arguments, Describes);
    if ((!fits && versions.refusals >= kMostRefusals) || !SameFlow(*plan.source, *flow)) continue;
    if (fits) return executor;
    relative = std::move(executor);
  }
  lock.unlock();

  const auto compile_for = [&](std::vector<TensorInfo> known) {
    Plan plan = compile(known);
    plan.source = flow;
    plan.arguments = std::move(known);
    ++bodies_compiled_;
    return std::make_shared<const Executor>(std::move(plan));
  };
  std::shared_ptr<const Executor> executor;
  if (relative) {
    std::vector<TensorInfo> common = relative->plan().arguments;
    for (size_t i = 0; i < common.size(); ++i) {
      if (!Identical(common[i], arguments[i])) common[i] = CommonInfo(common[i], arguments[i]);
    }
    executor = compile_for(std::move(common));
    if (!DoSameWork(executor->plan(), relative->plan())) executor = nullptr;
  }
  const bool was_refused = relative && !executor;
  if (!executor) executor = compile_for({arguments.begin(), arguments.end()});
  lock.lock();
  if (was_refused) ++versions.refusals;
  versions.executors.push_back(executor);
  return executor;
}

}  // namespace tensorctl
