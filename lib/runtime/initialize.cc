#include "lib/runtime/initialize.h"

#include <algorithm>

#include "lib/analysis/freeze_variables.h"
#include "lib/analysis/node_index.h"
#include "lib/ops/state/variable.h"
#include "lib/runtime/executor.h"
#include "lib/runtime/slice.h"

namespace tensorctl {
namespace {

// Bounds a chain of variables, each initialized from the next.
void RequireShallow(int depth) {
  constexpr int kDeepest = 256;
  Require(depth < kDeepest, "initializers depend on each other more than {} deep", kDeepest);
}

bool IsRestore(const FlowNode& node) { return node.Is(OpRole::kRestore); }
bool IsPlaceholder(const FlowNode& node) { return node.Is(OpRole::kPlaceholder); }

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
    if (const Origin* enclosure = IsPlaceholder(node) ? node.origin.Enclosure() : nullptr) {
      findings.push_back(
          {Severity::kError, "missing-feed", node.name, node.op_name,
           fmt::format("it needs a value, but nothing inside a loop or a branch can be fed; --feed the outputs of {}",
                       enclosure->Path()),
           node.line()});
    } else if (IsPlaceholder(node) && !node.is_broken) {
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
    : model_(model), settings_(settings), resources_(resources), warn_(std::move(warn)) {
  if (model.variables.empty()) return;
  const NodeIndex index(model.graph.nodes);
  for (const SavedVariable& variable : model.variables) {
    for (const std::string& name : variable.nodes) {
      if (const Node* node = index.Find(name))
        saved_.emplace(ResourceName({node->name, OpOf(*node), node->attrs}), &variable);
    }
  }
}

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

void Initializer::Restore(const std::string& name, const std::string& key, DType dtype) {
  resources_.FindOrMake<Variable>(name, [&] { return std::make_shared<Variable>(name); })
      ->Assign(ReadSaved(*model_.checkpoint, key, "", dtype));
}

std::span<const int> Initializer::InitSteps(const std::string& name) const {
  if (!init_ops_ || !init_ops_->uses.contains(name)) return {};
  return init_ops_->uses.at(name).writers;
}

bool Initializer::NeedsOwnInitializer(const std::string& name, const FlowNode& holder) {
  return !saved_.contains(name) && InitSteps(name).empty() && !(model_.checkpoint && IsVariable(holder)) &&
         RestoreJobs(name).empty();
}

void Initializer::Initialize(const std::string& name, const FlowNode& holder, bool search, int depth) {
  if ((!search && !model_.checkpoint) || !started_.insert(name).second) return;
  RequireShallow(depth);
  if (NeedsOwnInitializer(name, holder)) {
    if (const std::optional<Job> job = search ? FindInitializer(name, holder) : std::nullopt) RunJob(*job, name, depth);
    return;
  }
  const auto saved = saved_.find(name);
  const std::vector<Job> jobs = saved != saved_.end() ? std::vector<Job>() : RestoreJobs(name);
  if (!model_.checkpoint && (saved != saved_.end() || !jobs.empty())) {
    Fail("the value of {} is in a checkpoint, and none was found; name it with --checkpoint{}",
         saved != saved_.end() ? saved->second->name : name,
         saved != saved_.end() ? "" : ", or use --init to run an initializer instead");
  }
  if (saved != saved_.end()) return Restore(name, saved->second->key, holder.attrs.Type("dtype"));
  for (const Job& job : jobs) RunJob(job, name, depth);
  if (!jobs.empty() || !InitSteps(name).empty()) return;
  const Checkpoint::Entries& entries = model_.checkpoint->entries();
  if (search || entries.contains(name))
    Restore(name, entries.contains(holder.name) ? holder.name : name, DType::kUnknown);
}

void Initializer::WarnIfRandom(const Flow& slice, const std::string& name) const {
  const auto is_random = [](const FlowNode& node) { return node.op != nullptr && node.op->has(kRandom); };
  if (warn_ && std::ranges::any_of(slice.nodes, is_random))
    warn_({Severity::kWarning, "random-initializer", name, "",
           "it has no saved value, so it starts from random numbers"});
}

void Initializer::RunJob(Job job, const std::string& name, int depth) {
  if (!finished_jobs_.insert(job).second) return;
  Flow slice = SliceFor(job.first->flow, job.second);
  WarnIfRandom(slice, name);
  RunSlice(*job.first, std::move(slice), depth);
}

void Initializer::RunSlice(const Source& source, Flow slice, int depth) {
  Findings faults;
  for (const Finding& finding : source.findings) {
    const auto is_within = [&](const FlowNode& node) {
      return finding.node == node.name || (!node.bodies.empty() && finding.node.starts_with(node.name + '/'));
    };
    if (std::ranges::any_of(slice.nodes, is_within)) faults.push_back(finding);
  }
  ReportMissingFeeds(slice, faults);
  ThrowIfErrors(faults);
  if (model_.checkpoint) ReadRestored(slice, *model_.checkpoint);
  for (const auto& [other, use] : FindStateUses(slice)) Initialize(other, *use.holder, true, depth + 1);
  Execute(std::move(slice), {});
}

// A step comes after those that set what it reads, which decides the order where no control input does.
void Initializer::ChooseInitSteps(const Flow& user, std::set<std::string>& seen, std::vector<int>& steps, int depth) {
  RequireShallow(depth);
  for (const auto& [name, use] : FindStateUses(user)) {
    if (!seen.insert(name).second) continue;
    if (const std::optional<Job> job =
            NeedsOwnInitializer(name, *use.holder) ? FindInitializer(name, *use.holder) : std::nullopt)
      ChooseInitSteps(SliceFor(job->first->flow, job->second), seen, steps, depth + 1);
    for (const int step : InitSteps(name)) {
      if (!finished_jobs_.emplace(&*init_ops_, step).second) continue;
      const Flow slice = SliceFor(init_ops_->flow, step);
      WarnIfRandom(slice, name);
      ChooseInitSteps(slice, seen, steps, depth + 1);
      steps.push_back(step);
    }
  }
}

void Initializer::Execute(Flow flow, std::span<const Tensor> feeds) {
  std::vector<TensorInfo> infos(feeds.size());
  std::ranges::transform(feeds, infos.begin(), TensorInfo::OfShape);
  Specialize(flow, infos, settings_, true);
  std::vector<Tensor> arguments(feeds.begin(), feeds.end());
  Executor(MakePlan(std::move(flow), settings_)).Call(arguments, {}, resources_);
}

void Initializer::InitializeFor(const Flow& flow, bool search) {
  if (search && !model_.init_ops.empty()) {
    const Source& source = SourceFor(init_ops_, model_.init_ops);
    std::set<std::string> seen;
    std::vector<int> steps;
    if (!source.uses.empty()) ChooseInitSteps(flow, seen, steps, 0);
    if (!steps.empty()) RunSlice(source, SliceFor(source.flow, steps, true), 0);
  }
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
