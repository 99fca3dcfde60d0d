#include "lib/runtime/initialize.h"

#include <algorithm>

#include "lib/analysis/freeze_variables.h"
#include "lib/base/text.h"
#include "lib/ops/state/variable.h"
#include "lib/runtime/executor.h"

namespace tensorctl {
namespace {

// How long a chain of variables, each initialized from the next, may be.
constexpr int kDeepestInitializer = 256;

bool IsRestore(const FlowNode& node) { return node.Is(OpRole::kRestore); }
bool IsPlaceholder(const FlowNode& node) { return node.Is(OpRole::kPlaceholder); }

// A node with what its inputs come from. Control inputs are left out, but for those that tie a node
// to its branch: they only order one assignment after another, which the caller sees to.
Flow SliceFor(const Flow& flow, int target) {
  Flow slice;
  std::map<int, int> copies;
  const auto copy = [&](int index) {
    const auto [entry, is_new] = copies.try_emplace(index);
    if (is_new) entry->second = slice.Add(flow.nodes[index]).node;
    return entry->second;
  };
  slice.targets = {copy(target)};
  for (size_t i = 0; i < slice.nodes.size(); ++i) {
    std::vector<Port> inputs = slice.nodes[i].inputs;
    std::vector<int> controls;
    // Where the file is and which shard to read are not a restore op's to say.
    if (IsRestore(slice.nodes[i]) && inputs.size() > 1) inputs[0] = inputs[1];
    for (int control : std::vector(slice.nodes[i].control_inputs)) {
      const FlowNode& node = flow.nodes[control];
      if (!node.inputs.empty() && flow.nodes[node.inputs[0].node].Is(OpRole::kSwitch))
        controls.push_back(copy(control));
    }
    for (Port& port : inputs) port.node = copy(port.node);
    slice.nodes[i].inputs = std::move(inputs);
    slice.nodes[i].control_inputs = std::move(controls);
  }
  OrderNodes(slice);
  return slice;
}

std::string ConstantString(const Flow& flow, Port port, int index) {
  while (flow.nodes[port.node].Is(ops::kIdentity)) port = flow.nodes[port.node].inputs[0];
  if (!flow.nodes[port.node].Is(ops::kConst)) FailUnsupported("a restore op whose keys are computed is not supported");
  const Tensor strings = flow.nodes[port.node].attrs.ConstantValue("value").ToTensor();
  Require(index < strings.size(), "{} has too few entries for its restore op", flow.nodes[port.node].name);
  return strings.data<std::string>()[index];
}

[[noreturn]] void FailMissingKey(const Checkpoint& checkpoint, const std::string& key) {
  // The usual cause is a scope that one side has and the other lacks.
  const std::string last_part = key.substr(key.rfind('/') + 1);
  std::vector<std::string> alike;
  for (const auto& [other, entry] : checkpoint.entries()) {
    if (other == last_part || other.ends_with('/' + last_part)) alike.push_back(other);
  }
  Fail("the checkpoint {} has no {}{}", checkpoint.path(), key, alike.empty() ? "" : "; it has " + JoinNames(alike, 4));
}

// Puts the checkpoint's values in the place of the restore ops' outputs.
void ReadRestored(Flow& slice, const Checkpoint& checkpoint) {
  for (size_t i = 0, count = slice.nodes.size(); i < count; ++i) {
    for (size_t k = 0; k < slice.nodes[i].inputs.size(); ++k) {
      const Port port = slice.nodes[i].inputs[k];
      const FlowNode& restore = slice.nodes[port.node];
      if (!IsRestore(restore)) continue;
      const std::string key = ConstantString(slice, restore.inputs[1], port.output);
      if (!checkpoint.entries().contains(key)) FailMissingKey(checkpoint, key);
      const Tensor value =
          checkpoint.Read(key, restore.Is(ops::kRestore) ? "" : ConstantString(slice, restore.inputs[2], port.output));
      Require(value.dtype() == slice.info(port).dtype, "{} is {} in the checkpoint {}, but {} in the graph", key,
              value.dtype(), checkpoint.path(), slice.info(port).dtype);
      const Port constant = slice.Add(MakeConstant(key, value));
      slice.nodes[i].inputs[k] = constant;
    }
  }
  OrderNodes(slice);
}

void ForgetShapes(Flow& flow, const std::set<std::string>& variables) {
  for (FlowNode& node : flow.nodes) {
    if (IsVariable(node) && variables.contains(ResourceName(node))) node.attrs.Set("shape", Shape::Unknown());
    for (std::shared_ptr<const Flow>& shared : node.bodies) {
      Flow body = *shared;
      ForgetShapes(body, variables);
      shared = std::make_shared<Flow>(std::move(body));
    }
  }
}

std::string FeedName(const FlowNode& placeholder, const Signature* signature) {
  if (signature == nullptr) return placeholder.name;
  const auto entry = std::ranges::find(signature->inputs, placeholder.name, [](const Signature::Entry& input) {
    return TensorName::Parse(input.tensor).node;
  });
  return entry != signature->inputs.end() ? entry->key : placeholder.name;
}

}  // namespace

Flow BuildModelFlow(const Model& model, FlowRequest request, Findings& findings) {
  const size_t fed = request.inputs.size();
  std::vector<std::string> paths;
  for (const auto& [tensor, path] : model.assets) {
    const TensorName name = TensorName::Parse(tensor);
    const auto is_fed = [&](const std::string& input) { return TensorName::Parse(input) == name; };
    if (std::ranges::any_of(request.inputs, is_fed) ||
        std::ranges::count(model.graph.nodes, name.node, &Node::name) == 0)
      continue;
    request.inputs.push_back(tensor);
    paths.push_back(path);
  }
  Flow flow = BuildFlow(model.graph, request, findings);
  for (size_t i = 0; i < paths.size(); ++i) {
    FlowNode& node = flow.nodes[flow.inputs[fed + i]];
    node = MakeConstant(node.name, Tensor::Scalar(paths[i]));
  }
  flow.inputs.resize(fed);
  return flow;
}

void ReportMissingFeeds(const Flow& flow, Findings& findings, const Signature* signature) {
  for (const FlowNode& node : flow.nodes) {
    if (IsPlaceholder(node) && !node.is_broken) {
      const Shape& shape = node.attrs.ShapeValue("shape");
      findings.push_back({Severity::kError, "missing-feed", node.name, node.op_name,
                          fmt::format("it needs a value, {}{}: add --feed {}=FILE", node.outputs[0].dtype,
                                      shape.rank() > 0 ? " " + ToString(shape) : "", FeedName(node, signature)),
                          node.line()});
    }
    for (const auto& body : node.bodies) ReportMissingFeeds(*body, findings, signature);
  }
}

Initializer::Initializer(const Model& model, const PlanSettings& settings, Resources& resources,
                         std::function<void(const Finding&)> warn)
    : model_(model), settings_(settings), resources_(resources), warn_(std::move(warn)) {}

const Initializer::Source& Initializer::SourceFor(std::optional<Source>& source,
                                                  const std::vector<std::string>& targets) {
  if (source) return *source;
  source = Source();
  if (!targets.empty()) source->flow = BuildModelFlow(model_, {.targets = targets}, source->findings);
  source->uses = FindStateUses(source->flow);
  for (int target : source->flow.targets) source->target_ranks.emplace(target, source->target_ranks.size());
  return *source;
}

const Initializer::Source& Initializer::AllAssignments() {
  if (assignments_) return *assignments_;
  std::vector<std::string> targets;
  for (const Node& node : model_.graph.nodes) {
    if (Is(node, OpRole::kAssign, OpRole::kFillTable)) targets.push_back(node.name);
  }
  return SourceFor(assignments_, targets);
}

std::vector<Initializer::Job> Initializer::RestoreJobs(const std::string& name) {
  const bool is_named = !model_.restore_op.empty();
  const Source& source = is_named ? SourceFor(restore_op_, {model_.restore_op}) : AllAssignments();
  const auto use = source.uses.find(name);
  std::vector<Job> jobs;
  if (use == source.uses.end()) return jobs;
  for (int writer : use->second.writers) {
    if (!is_named && std::ranges::none_of(SliceFor(source.flow, writer).nodes, IsRestore)) continue;
    jobs.emplace_back(&source, writer);
    if (!is_named) break;  // Any further ones belong to other savers.
  }
  return jobs;
}

// The first assignment that needs no feed, no checkpoint and no earlier value of the same state.
std::optional<Initializer::Job> Initializer::FindInitializer(const std::string& name, const FlowNode& holder) {
  const Source& source = AllAssignments();
  const auto use = source.uses.find(name);
  if (use == source.uses.end() || holder.op->has(kMutableTable)) return std::nullopt;
  std::vector<int> writers = use->second.writers;
  std::erase_if(writers, [&](int writer) { return !source.target_ranks.contains(writer); });
  std::ranges::sort(writers, {}, [&](int writer) { return source.target_ranks.at(writer); });
  for (int target : writers) {
    Flow slice = SliceFor(source.flow, target);
    if (std::ranges::any_of(slice.nodes, [](const FlowNode& node) { return IsRestore(node) || IsPlaceholder(node); }))
      continue;
    const std::vector<Port> inputs = slice.nodes[slice.targets[0]].inputs;
    slice.outputs.assign(inputs.begin() + 1, inputs.end());
    slice.targets.clear();
    OrderNodes(slice);
    if (!FindStateUses(slice).contains(name)) return Job{&source, target};
  }
  return std::nullopt;
}

void Initializer::RestoreByName(const std::string& name, const FlowNode& holder) {
  const Checkpoint& checkpoint = *model_.checkpoint;
  const std::string& key = checkpoint.entries().contains(holder.name) ? holder.name : name;
  if (!checkpoint.entries().contains(key)) FailMissingKey(checkpoint, key);
  resources_.FindOrMake<Variable>(name, [&] { return std::make_shared<Variable>(name); })
      ->Assign(checkpoint.Read(key, ""));
}

void Initializer::Initialize(const std::string& name, const FlowNode& holder, bool search, int depth) {
  if ((!search && !model_.checkpoint) || !started_.insert(name).second) return;
  Require(depth < kDeepestInitializer, "initializers depend on each other more than {} deep", kDeepestInitializer);
  std::vector<Job> jobs = RestoreJobs(name);
  if (!jobs.empty() && !model_.checkpoint) {
    Fail(
        "the value of {} is in a checkpoint, and none was found; name it with --checkpoint, or use --init to run an "
        "initializer instead",
        name);
  }
  if (search) {
    const Source& init_ops = SourceFor(init_ops_, model_.init_ops);
    if (const auto use = init_ops.uses.find(name); use != init_ops.uses.end()) {
      for (int writer : use->second.writers) jobs.emplace_back(&init_ops, writer);
    }
  }
  if (jobs.empty() && model_.checkpoint && IsVariable(holder)) {
    if (search || model_.checkpoint->entries().contains(name)) RestoreByName(name, holder);
  } else if (jobs.empty() && search) {
    if (const std::optional<Job> job = FindInitializer(name, holder)) jobs.push_back(*job);
  }
  for (const Job& job : jobs) RunJob(job, name, depth);
}

void Initializer::RunJob(Job job, const std::string& name, int depth) {
  if (!finished_jobs_.insert(job).second) return;
  Flow slice = SliceFor(job.first->flow, job.second);
  Findings faults;
  for (const Finding& finding : job.first->findings) {
    const auto is_within = [&](const FlowNode& node) {
      return finding.node == node.name || (!node.bodies.empty() && finding.node.starts_with(node.name + '/'));
    };
    if (std::ranges::any_of(slice.nodes, is_within)) faults.push_back(finding);
  }
  ReportMissingFeeds(slice, faults);
  ThrowIfErrors(faults);
  if (model_.checkpoint) ReadRestored(slice, *model_.checkpoint);
  const auto is_random = [](const FlowNode& node) { return node.op->has(kRandom); };
  if (warn_ && std::ranges::any_of(slice.nodes, is_random)) {
    warn_({Severity::kWarning, "random-initializer", name, "",
           "it has no saved value, so it starts from random numbers"});
  }
  for (const auto& [other, use] : FindStateUses(slice)) Initialize(other, *use.holder, true, depth + 1);
  Execute(std::move(slice), {});
}

void Initializer::Execute(Flow flow, std::span<const Tensor> feeds) {
  std::vector<TensorInfo> infos(feeds.size());
  std::ranges::transform(feeds, infos.begin(), TensorInfo::OfShape);
  Specialize(flow, infos, settings_, true);
  std::vector<Tensor> arguments(feeds.begin(), feeds.end());
  Executor(MakePlan(std::move(flow), settings_)).Call(arguments, {}, resources_);
}

void Initializer::InitializeFor(const Flow& flow, bool search) {
  for (const auto& [name, use] : FindStateUses(flow)) Initialize(name, *use.holder, search, 0);
}

void Initializer::RunNode(const std::string& name, const std::vector<std::string>& inputs,
                          std::span<const Tensor> feeds) {
  Findings findings;
  Flow flow = BuildModelFlow(model_, {.inputs = inputs, .targets = {name}}, findings);
  ReportMissingFeeds(flow, findings);
  ThrowIfErrors(findings);
  InitializeFor(flow, false);
  FixVariables(flow, resources_);
  Execute(std::move(flow), feeds);
}

void FixVariables(Flow& flow, const Resources& resources) {
  std::map<std::string, Tensor> values;
  std::set<std::string> reshaped;
  for (const auto& [name, use] : FindStateUses(flow)) {
    if (!IsVariable(*use.holder)) continue;
    const auto variable = std::dynamic_pointer_cast<Variable>(resources.Find(name));
    const Tensor value = variable && variable->is_initialized() ? variable->Read() : Tensor();
    if (value) values[name] = value;
    if (use.changes_shape || (value && !Compatible(value.shape(), use.holder->attrs.ShapeValue("shape"))))
      reshaped.insert(name);
  }
  const std::set<std::string> frozen = values.empty() ? std::set<std::string>() : FreezeVariables(flow, values);
  for (const auto& [name, value] : values) {
    if (!frozen.contains(name)) std::static_pointer_cast<Variable>(resources.Find(name))->Assign(value.Aligned());
  }
  if (!reshaped.empty()) ForgetShapes(flow, reshaped);
}

}  // namespace tensorctl
