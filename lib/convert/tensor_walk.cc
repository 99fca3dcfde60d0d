#include "lib/convert/tensor_walk.h"

#include <algorithm>
#include <map>

#include "lib/analysis/propagate.h"
#include "lib/runtime/initialize.h"

namespace tensorctl {
namespace {

constexpr size_t kFirstUnknowns = 64;  // How many tensors of unknown size the first batch risks.
constexpr size_t kGrowth = 4;          // How many times as many each later batch risks, while they turn out small.
constexpr size_t kMostKeptBatches = 4;

// By node: whether it, or a node before it, may change state. Feeding its result would skip that change.
std::vector<bool> FollowsEffect(const Flow& flow) {
  std::vector<bool> follows(flow.nodes.size());
  const auto does = [&](int node) -> bool { return follows[node]; };
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    const bool is_harmless =
        IsPure(flow, node) ||
        (!node.is_broken && (node.op->holds_state() || node.Is(OpRole::kRead) || node.op->has(kRandom)));
    follows[i] = !is_harmless || std::ranges::any_of(node.inputs, does, &Port::node) ||
                 std::ranges::any_of(node.control_inputs, does);
  }
  return follows;
}

// Constants and variables are better left as they are.
bool IsComputed(const Flow& flow, Port port) {
  const FlowNode& node = flow.nodes[port.node];
  return !node.inputs.empty() && !node.Is(OpRole::kRead) && !flow.info(port).value &&
         !kHandles.contains(flow.info(port).dtype);
}

}  // namespace

TensorWalk::TensorWalk(const Model& model, SessionOptions options, std::vector<Tensor> feeds, size_t batch_bytes)
    : model_(model),
      options_(std::move(options)),
      feeds_(std::move(feeds)),
      batch_bytes_(batch_bytes),
      targets_(options_.outputs.size()),
      guessed_bytes_(batch_bytes / kFirstUnknowns) {
  Findings ignored;
  Flow flow = BuildModelFlow(model, {options_.inputs, options_.outputs}, ignored);
  if (flow.inputs.size() != feeds_.size() || flow.outputs.size() != targets_.size()) return;
  std::vector<TensorInfo> inputs(feeds_.size());
  std::ranges::transform(feeds_, inputs.begin(), TensorInfo::OfShape);
  PropagateShapes(flow, inputs, Environment(), ignored);
  for (size_t i = 0; i < targets_.size(); ++i) {
    const TensorInfo& info = flow.info(flow.outputs[i]);
    if (info.dtype == DType::kUnknown || !info.shape.is_known()) continue;
    targets_[i].bytes = std::min<size_t>(info.shape.size(), batch_bytes) * SizeOf(info.dtype);
  }
  FindReaders(flow);
}

void TensorWalk::FindReaders(const Flow& flow) {
  const std::vector<bool> follows_effect = FollowsEffect(flow);
  std::map<Port, size_t> feedable;
  std::vector<size_t> last_run(flow.nodes.size());  // By node: the last target for which it has to run.
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Port port = flow.outputs[i];
    last_run[port.node] = i;
    if (!follows_effect[port.node] && IsComputed(flow, port)) feedable.emplace(port, i);
  }
  for (size_t i = flow.nodes.size(); i-- > 0;) {
    for (const Port port : flow.nodes[i].inputs) {
      const auto target = feedable.find(port);
      size_t& last = target != feedable.end() ? targets_[target->second].last_reader : last_run[port.node];
      last = std::max(last, last_run[i]);
    }
    for (const int control : flow.nodes[i].control_inputs) last_run[control] = std::max(last_run[control], last_run[i]);
  }
}

size_t TensorWalk::Affordable() const {
  size_t end = next_;
  for (size_t bytes = 0; end < targets_.size() && (end == next_ || bytes < batch_bytes_); ++end)
    bytes += targets_[end].bytes.value_or(guessed_bytes_);
  return end - next_;
}

std::vector<std::string> TensorWalk::Inputs() const {
  std::vector<std::string> inputs = options_.inputs;
  for (const Kept& kept : kept_) inputs.push_back(options_.outputs[kept.target]);
  return inputs;
}

std::vector<Evaluated> TensorWalk::Next(size_t count) {
  SessionOptions options = options_;
  options.inputs = Inputs();
  const auto outputs = std::span(options_.outputs).subspan(next_, count);
  options.outputs.assign(outputs.begin(), outputs.end());
  std::vector<Tensor> feeds = feeds_;
  for (const Kept& kept : kept_) feeds.push_back(kept.value);
  std::vector<Evaluated> batch = EvaluateEach(model_, options, feeds);
  std::optional<size_t> largest_unknown;
  for (size_t i = 0; i < count; ++i) {
    if (targets_[next_ + i].bytes || !batch[i].value) continue;
    largest_unknown = std::max(largest_unknown.value_or(0), batch[i].value.byte_size());
  }
  if (largest_unknown) guessed_bytes_ = std::max(*largest_unknown, guessed_bytes_ / kGrowth);
  Keep(batch);
  next_ += count;
  return batch;
}

// What is not kept is computed again.
void TensorWalk::Keep(std::span<const Evaluated> batch) {
  const auto is_done = [&](size_t target) { return targets_[target].last_reader < next_ + batch.size(); };
  std::erase_if(kept_, [&](const Kept& kept) { return is_done(kept.target); });
  size_t bytes = 0;
  for (const Kept& kept : kept_) bytes += kept.value.byte_size();
  for (size_t i = batch.size(); i-- > 0 && bytes < kMostKeptBatches * batch_bytes_;) {
    if (!batch[i].value || is_done(next_ + i)) continue;
    kept_.push_back({next_ + i, batch[i].value});
    bytes += batch[i].value.byte_size();
  }
}

}  // namespace tensorctl
