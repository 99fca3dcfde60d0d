#include "lib/bench/profile.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "lib/codecs/json_text.h"

namespace tensorctl {
namespace {

void AddStep(StepGroup& group, const StepProfile& step) {
  ++group.steps;
  group.seconds += step.seconds;
  group.flops += step.flops;
}

}  // namespace

std::vector<StepProfile> MeasureSteps(Session& session, std::span<const Tensor> feeds, Effort effort) {
  std::vector<StepProfile> steps;
  std::vector<std::vector<double>> samples;  // The same feeds give the same plan, and so the same list of steps.
  Repeat(effort, 1, [&] {
    steps.clear();
    session.Run(feeds, &steps);
    samples.resize(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) samples[i].push_back(steps[i].seconds);
  });
  for (size_t i = 0; i < steps.size(); ++i) steps[i].seconds = Summarize(std::move(samples[i])).median;
  return steps;
}

std::vector<StepGroup> GroupByOp(std::span<const StepProfile> steps) {
  std::vector<StepGroup> ops;
  for (const StepProfile& step : steps) {
    const auto op = std::ranges::find(ops, step.op, &StepGroup::name);
    AddStep(op != ops.end() ? *op : ops.emplace_back(StepGroup{step.op}), step);
  }
  std::ranges::stable_sort(ops, std::greater(), &StepGroup::seconds);
  return ops;
}

std::vector<StepGroup> GroupByScope(std::span<const StepProfile> steps) {
  constexpr int kDeepest = 32;  // A name can have any number of parts.
  struct Scope {
    StepGroup group;
    std::vector<Scope*> inner;
  };
  Scope top;
  std::map<std::string_view, Scope> scopes;
  for (const StepProfile& step : steps) {
    const std::string_view node = step.node;
    Scope* outer = &top;
    size_t end = node.find('/', 1);
    for (int depth = 0; depth < kDeepest && end != std::string_view::npos; ++depth, end = node.find('/', end + 1)) {
      Scope& scope = scopes[node.substr(0, end)];
      if (scope.group.steps == 0) {
        scope.group = {std::string(node.substr(0, end)), depth};
        outer->inner.push_back(&scope);
      }
      AddStep(scope.group, step);
      outer = &scope;
    }
  }
  std::vector<StepGroup> ordered;
  for (std::vector<Scope*> pending{&top}; !pending.empty();) {
    Scope* next = pending.back();
    pending.pop_back();
    if (next != &top) ordered.push_back(next->group);
    std::ranges::stable_sort(next->inner, std::greater(), [](const Scope* scope) { return scope->group.seconds; });
    pending.insert(pending.end(), next->inner.rbegin(), next->inner.rend());
  }
  return ordered;
}

std::vector<StepGroup> GroupByLayer(std::span<const StepProfile> steps, const Layers& layers) {
  std::map<std::set<int>, StepGroup> groups;
  for (const StepProfile& step : steps) {
    std::set<int> own = {layers.IndexOf(step.node)};
    for (const std::string& origin : step.origins) own.insert(layers.IndexOf(origin));
    own.erase(-1);
    if (!layers.all().empty()) AddStep(groups[own], step);
  }
  std::vector<StepGroup> ordered;
  ordered.reserve(groups.size());
  for (auto& [members, group] : groups) {
    for (const int layer : members) group.name += (group.name.empty() ? "" : " + ") + layers.all()[layer].name;
    if (members.empty()) group.name = "(in no layer)";
    ordered.push_back(std::move(group));
  }
  return ordered;
}

std::string TraceJson(std::span<const StepProfile> steps) {
  std::vector<std::string> events;
  std::vector<std::string> devices;
  const auto event = [](std::string_view name, std::string_view phase, int64_t track, const JsonObject& arguments) {
    JsonObject object;
    object.AddString("name", name).AddString("ph", phase).Add("pid", "1").Add("tid", std::to_string(track + 1));
    return object.Add("args", arguments.Text());
  };
  // Whole nanoseconds, since a viewer drops a slice that rounding makes overlap the next.
  const auto microseconds = [](int64_t nanoseconds) {
    return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
  };
  int64_t start = 0;
  for (const StepProfile& step : steps) {
    const int64_t track = std::ranges::find(devices, step.device) - devices.begin();
    if (track == std::ssize(devices)) {
      devices.push_back(step.device);
      events.push_back(event("thread_name", "M", track, JsonObject().AddString("name", step.device)).Text());
    }
    JsonObject arguments;
    arguments.AddString("shape", ToString(step.output_shape)).AddNumber("flops", step.flops);
    const int64_t length = std::llround(step.seconds * 1e9);
    JsonObject slice = event(step.node, "X", track, arguments);
    slice.AddString("cat", step.op).Add("ts", microseconds(start)).Add("dur", microseconds(length));
    events.push_back(slice.Text());
    start += length;
  }
  return JsonObject().Add("traceEvents", JsonList(events)).Text() + '\n';
}

}  // namespace tensorctl
