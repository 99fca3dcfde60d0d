#include "lib/runtime/session.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "lib/analysis/propagate.h"
#include "lib/analysis/training_mode.h"
#include "lib/base/subnormals.h"
#include "lib/gpu/gpu.h"
#include "lib/runtime/device_values.h"
#include "lib/runtime/initialize.h"
#include "lib/runtime/session_caches.h"

namespace tensorctl {
namespace {

void WarnOfTrainingMode(const Flow& flow, Findings& findings) {
  const auto is_training = [&](const FlowNode& node) { return NormalizesOverBatch(flow, node); };
  // With a Switch, whether that node runs is up to a feed.
  if (std::ranges::any_of(flow.nodes, [](const FlowNode& node) { return node.Is(OpRole::kSwitch); })) return;
  if (const auto node = std::ranges::find_if(flow.nodes, is_training); node != flow.nodes.end()) {
    findings.push_back({Severity::kWarning, "training-mode", node->name, node->stated_op(),
                        "it is in training mode, so each result depends on the rest of its batch", node->line()});
  }
}

bool ChecksForNans(const Flow& flow) {
  return std::ranges::any_of(flow.nodes, [](const FlowNode& node) {
    return node.Is(ops::kCheckNumerics) ||
           std::ranges::any_of(node.bodies, [](const auto& body) { return ChecksForNans(*body); });
  });
}

}  // namespace

struct Session::State {
  State(const Model& model, SessionOptions session_options)
      : model(model),
        options(std::move(session_options)),
        gpu(options.device == "cpu" ? nullptr : std::make_unique<Gpu>(options.device, options.precision)),
        environment{options.seed, model.folder, model.file, !options.rewrite, options.precision == "bf16"},
        settings{.environment = &environment,
                 .passes = &options.passes,
                 .rewrite = options.rewrite,
                 .gpu = gpu.get(),
                 .cpu_scopes = options.cpu_scopes,
                 .caches = &caches,
                 .checks_numerics = options.checks_numerics} {
    Findings findings;
    flow = BuildModelFlow(model, {options.inputs, options.outputs}, findings);
    ReportMissingFeeds(flow, findings, options.signature);
    ThrowIfErrors(findings);
    WarnOfTrainingMode(flow, findings);
    if (options.warn) std::ranges::for_each(findings, options.warn);
    if (gpu) {
      gpu->keeps_nans = ChecksForNans(flow);
      gpu->separates_tensors = options.separates_tensors;
    }
    declared = DeclaredInputs(flow);
    if (options.init.empty()) Initialize({});
  }

  // Also does the part of planning that holds for all feeds.
  void Initialize(std::span<const Tensor> feeds) {
    const SubnormalMode mode(true);
    // Initializers run once, and leave their results on the host.
    const PassOptions undumped{.disabled = options.passes.disabled, .verifies = options.passes.verifies};
    Initializer initializer(model, {&environment, &undumped, options.rewrite}, resources, options.warn);
    initializer.InitializeFor(flow, options.init.empty());
    for (const std::string& name : options.init) initializer.RunNode(name, options.inputs, feeds);
    FixVariables(flow, resources);
    Specialize(flow, declared, settings, true);
    is_initialized = true;
  }

  void CheckFeeds(std::span<const Tensor> feeds) const {
    if (feeds.size() != declared.size())
      Fail(ErrorKind::kInternal, "{} feeds for {} inputs", feeds.size(), declared.size());
    for (size_t i = 0; i < feeds.size(); ++i) {
      const bool fits = (declared[i].dtype == DType::kUnknown || feeds[i].dtype() == declared[i].dtype) &&
                        Compatible(feeds[i].shape(), declared[i].shape);
      if (fits) continue;
      const Shape batch_of_one = Shape{1} + feeds[i].shape();
      const bool lacks_batch = declared[i].shape.rank() > 0 && Compatible(batch_of_one, declared[i].shape);
      Fail("input {} takes {} {}, but was fed {} {}{}", options.inputs[i], declared[i].dtype, declared[i].shape,
           feeds[i].dtype(), feeds[i].shape(),
           lacks_batch ? fmt::format("; a batch of one would be {}", batch_of_one) : "");
    }
  }

  std::shared_ptr<const Executor> ExecutorFor(std::span<const Tensor> feeds) {
    return caches.plans.Find(PlanCache::kSessionFlow, feeds, [&] {
      CheckFeeds(feeds);
      if (!is_initialized) Initialize(feeds);
      std::vector<TensorInfo> inputs(feeds.size());
      std::ranges::transform(feeds, inputs.begin(), TensorInfo::OfShape);
      return PlanFor(inputs);
    });
  }

  std::vector<Tensor> Run(std::span<const Tensor> feeds, Resources& state, std::vector<StepProfile>* profile) {
    const SubnormalMode mode(true);
    std::vector<Tensor> arguments(feeds.size());
    std::ranges::transform(feeds, arguments.begin(), [](const Tensor& feed) { return feed.Aligned().Owned(); });
    std::vector<Tensor> results(options.outputs.size());
    ExecutorFor(arguments)->Run(arguments, results, state, profile);
    const bool has_trimmed = caches.CountRun();
    for (Tensor& result : results) result = (gpu ? OnHost(*gpu, result) : result).Aligned();
    if (gpu) {
      if (has_trimmed) gpu->tensors().Trim();
      WarnIfGpuIsUnused();
      AllowTimingIfDue();
    }
    return results;
  }

  void AllowTimingIfDue() {
    if (!options.times_algorithms_after || gpu->times_algorithms) return;
    const auto now = std::chrono::steady_clock::now();
    std::call_once(first_run, [&] { first_run_end = now; });
    if (std::chrono::duration<double>(now - first_run_end).count() >= *options.times_algorithms_after)
      gpu->times_algorithms = true;
  }

  void WarnIfGpuIsUnused() {
    if (gpu->is_used || !options.warn) return;
    std::call_once(unused_warning, [&] {
      options.warn(
          {Severity::kWarning, "device-unused", "", "",
           fmt::format(
               "no node suits {}, so all ran on the CPU; `tensorctl ops --gpu` lists the ops that can, in float32",
               options.device)});
    });
  }

  Plan PlanFor(std::span<const TensorInfo> inputs) const {
    Flow special = flow;
    if (std::ranges::count(declared, DType::kUnknown, &TensorInfo::dtype) > 0) {
      for (size_t i = 0; i < inputs.size(); ++i) special.nodes[special.inputs[i]].outputs[0].dtype = inputs[i].dtype;
      Findings findings;
      BindFlowTypes(special, findings);
      ThrowIfErrors(findings);
    }
    Specialize(special, inputs, settings, true);
    return MakePlan(std::move(special), settings);
  }

  const Model& model;
  const SessionOptions options;
  const std::unique_ptr<Gpu> gpu;
  const Environment environment;
  const PlanSettings settings;
  Resources resources;
  std::vector<TensorInfo> declared;

  std::once_flag unused_warning;
  std::once_flag first_run;
  std::chrono::steady_clock::time_point first_run_end;

  SessionCaches caches{environment.derived};  // The lock of its plans also guards the rest.
  Flow flow;
  bool is_initialized = false;
};

Session::Session(const Model& model, SessionOptions options)
    : state_(std::make_unique<State>(model, std::move(options))) {}
Session::~Session() = default;

const std::vector<TensorInfo>& Session::inputs() const { return state_->declared; }

CacheStatistics Session::Statistics() const { return state_->caches.Statistics(); }

std::vector<Tensor> Session::Run(std::span<const Tensor> feeds, std::vector<StepProfile>* profile) {
  return state_->Run(feeds, state_->resources, profile);
}

std::vector<Tensor> Session::RunApart(std::span<const Tensor> feeds) {
  Resources own(&state_->resources);
  return state_->Run(feeds, own, nullptr);
}

}  // namespace tensorctl
