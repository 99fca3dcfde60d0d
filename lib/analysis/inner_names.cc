#include "lib/analysis/inner_names.h"

#include <algorithm>
#include <map>
#include <set>

#include "lib/analysis/call_budget.h"
#include "lib/analysis/parameters.h"
#include "lib/base/function_ref.h"
#include "lib/base/text.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

constexpr size_t kMostCandidates = 8;

bool HasTail(std::string_view path, std::string_view tail) {
  return path.ends_with(tail) && (path.size() == tail.size() || path[path.size() - tail.size() - 1] == '/');
}

// Visits each use of each function, under the paths that a flow gives them.
class FunctionWalk {
 public:
  FunctionWalk(const Graph& graph, FunctionRef<void(const Origin&)> visit) : budget_(graph), visit_(visit) {
    for (const Function& function : graph.functions) functions_[function.name] = &function;
  }

  void Descend(const Origin& origin, int depth = 1) {
    const Node& node = *origin.node;
    const OpDef* op = OpOf(node);
    if (functions_.contains(node.op)) return Enter(origin, node.op, "", depth);
    if (op == nullptr) return;
    for (const auto& [name, attr] : node.attrs) {
      if (const auto* function = attr.get_if<FunctionName>())
        Enter(origin, function->name, op->Is(OpRole::kCall) ? "" : name + '/', depth);
      const auto* list = attr.get_if<AttrList>();
      for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
        if (const auto* function = (*list)[i].get_if<FunctionName>())
          Enter(origin, function->name, function->name + '/', depth);
      }
    }
  }

 private:
  void Enter(const Origin& caller, std::string_view name, const std::string& body, int depth) {
    const auto found = functions_.find(name);
    if (found == functions_.end()) return;
    for (const Call* outer = caller.call.get(); outer != nullptr; outer = outer->caller.call.get()) {
      if (outer->function == found->second) return;
    }
    budget_.Spend(*found->second, depth);
    const auto use = std::make_shared<Call>(Call{caller, found->second, caller.Path() + '/' + body});
    for (const Node& node : found->second->nodes) {
      visit_({&node, use});
      Descend({&node, use}, depth + 1);
    }
  }

  CallBudget budget_;
  FunctionRef<void(const Origin&)> visit_;
  std::map<std::string_view, const Function*> functions_;
};

Flow FlowForSearch(const Graph& graph, std::vector<std::string> outputs) {
  Findings reported_later;
  return BuildFlow(graph, {.outputs = std::move(outputs)}, reported_later);
}

// A function knows an output by the op's name for it. If we lack the op, we do not know in which order those come.
std::string NameUnknownOutput(const Origin& origin, std::string_view output_name, int output) {
  const std::string prefix = origin.node->name + ':';
  std::set<std::string> used;
  std::set<std::string> names;
  const auto note = [&](const std::string& tensor) {
    if (!tensor.starts_with(prefix)) return;
    used.insert(origin.call->prefix + tensor);
    names.emplace(TensorName::Parse(tensor).node.substr(prefix.size() - 1));
  };
  for (const Node& node : origin.call->function->nodes) std::ranges::for_each(node.inputs, note);
  for (const auto& [result, tensor] : origin.call->function->returns) note(tensor);
  if (output_name.empty() && names.size() == 1) output_name = *names.begin();
  std::string tensor = fmt::format("{}{}:{}", origin.Path(), output_name, output);
  Require(used.contains(tensor), "the op of {} is not supported, so its outputs go by name; those in use are {}",
          origin.Path(), used.empty() ? "none" : JoinNames(std::vector(used.begin(), used.end())));
  return tensor;
}

void RequireOneValue(const Origin& origin) {
  const Origin* enclosure = origin.Enclosure();
  if (enclosure == nullptr) return;
  const bool is_loop = Is(*enclosure->node, OpRole::kLoop);
  Fail("{} is inside the {} {}, {}, so it cannot be fetched or fed; use a tensor before or after that", origin.Path(),
       is_loop ? "loop" : "branch", enclosure->Path(),
       is_loop ? "where it has another value in each step" : "where it has a value only if that side is taken");
}

}  // namespace

InnerNames::InnerNames(const Graph& graph, const NodeIndex& index, std::vector<std::string> outputs)
    : flow_(FlowForSearch(graph, outputs)), layers_(flow_) {
  const std::vector<bool> needed = index.Ancestors(outputs);
  bool is_needed = false;
  const auto add = [&](const Origin& origin) { entries_.push_back({origin.Path(), origin, is_needed}); };
  FunctionWalk walk(graph, add);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    is_needed = needed[i];
    if (IsInsideCall(node.name)) add({&node});
    walk.Descend({&node});
  }
}

// A whole path wins. Otherwise those that can be fetched come first.
std::vector<const InnerNames::Entry*> InnerNames::Matches(std::string_view name, bool is_needed) const {
  std::vector<const Entry*> matches;
  for (const Entry& entry : entries_) {
    if (entry.path == name) return {&entry};
    if (entry.is_needed == is_needed && HasTail(entry.path, name)) matches.push_back(&entry);
  }
  std::stable_partition(matches.begin(), matches.end(),
                        [](const Entry* entry) { return entry->origin.Enclosure() == nullptr; });
  return matches;
}

const InnerNames::Entry* InnerNames::Pick(std::string_view name, std::vector<const Entry*> matches) const {
  if (matches.empty()) matches = Matches(name, false);
  if (matches.size() <= 1) return matches.empty() ? nullptr : matches[0];
  std::vector<std::string> paths(std::min(matches.size(), kMostCandidates));
  for (size_t i = 0; i < paths.size(); ++i) paths[i] = matches[i]->path;
  if (matches.size() > kMostCandidates) paths.push_back(fmt::format("and {} more", matches.size() - kMostCandidates));
  throw Error(ErrorKind::kBadInput,
              fmt::format("{} is ambiguous: it is the end of {} paths; give more of one", name, matches.size()), paths);
}

std::string InnerNames::OnlyResult(std::string_view name, const Layer& layer) const {
  const std::vector<Port> ports = ResultsOf(flow_, {&layer, 1})[0];
  std::vector<std::string> tensors(ports.size());
  std::ranges::transform(ports, tensors.begin(), [&](Port port) { return TensorNameOf(flow_, port); });
  Require(!tensors.empty(), "no result of the layer {} is used; name one of its nodes", name);
  Require(tensors.size() == 1, "the layer {} has {} results; name one: {}", name, tensors.size(),
          JoinNames(tensors, kMostCandidates));
  return tensors[0];
}

std::optional<std::string> InnerNames::LayerResult(std::string_view name) const {
  const auto layer = std::ranges::find(layers_.all(), name, &Layer::name);
  return layer != layers_.all().end() ? std::optional(OnlyResult(name, *layer)) : std::nullopt;
}

// A layer inside another, such as "encoder/norm", or a layer by its whole path.
std::optional<std::string> InnerNames::ScopeResult(std::string_view name) const {
  const std::vector<bool> depends = DependsOnInputs(flow_);
  const std::string wanted = '/' + WithoutCalls(std::string(name) + '/');
  std::map<std::string, Layer> scopes;
  for (int i = 0; i < std::ssize(flow_.nodes) && wanted.size() > 1; ++i) {
    const std::string& own = flow_.nodes[i].name;
    if (!depends[i] || !IsInsideCall(own)) continue;
    const std::string path = '/' + WithoutCalls(own);
    if (const size_t at = path.find(wanted); at != std::string::npos)
      scopes[path.substr(1, at + wanted.size() - 2)].nodes.push_back(i);
  }
  if (scopes.size() <= 1)
    return scopes.empty() ? std::nullopt : std::optional(OnlyResult(name, scopes.begin()->second));
  std::vector<std::string> paths;
  paths.reserve(scopes.size());
  for (const auto& [path, layer] : scopes) paths.push_back(path);
  Fail("{} is ambiguous: it is the end of the scopes {}", name, JoinNames(paths, kMostCandidates));
}

std::optional<Origin> InnerNames::FindNode(std::string_view name) const {
  const Entry* entry = Pick(name, Matches(name, true));
  return entry != nullptr ? std::optional(entry->origin) : std::nullopt;
}

std::optional<std::string> InnerNames::FindTensor(std::string_view name) const {
  if (name.ends_with('/')) {
    name.remove_suffix(1);
    const std::optional<std::string> result = LayerResult(name);
    return result ? result : ScopeResult(name);
  }
  const TensorName parsed = TensorName::Parse(name);
  const std::string_view node = parsed.node.substr(0, parsed.node.find(':'));
  const std::vector<const Entry*> matches = Matches(node, true);
  if (const std::optional<std::string> result = LayerResult(name)) {
    const bool has_rival = matches.size() == 1 && matches[0]->origin.Enclosure() == nullptr &&
                           matches[0]->path != TensorName::Parse(*result).node;
    if (has_rival)
      Fail("{0} is ambiguous: write {0}/ for that layer's result, or {1} for that node", name, matches[0]->path);
    return result;
  }
  if (std::optional<std::string> result = matches.empty() ? ScopeResult(name) : std::nullopt) return result;
  const Entry* entry = Pick(node, matches);
  if (entry == nullptr) return std::nullopt;
  const Origin& origin = entry->origin;
  RequireOneValue(origin);
  const std::string_view output_name = parsed.node.substr(node.size());
  const bool is_call =
      entry != &entries_.back() && entry[1].origin.call && entry[1].origin.call->caller.node == origin.node;
  if (origin.call && OpOf(*origin.node) == nullptr && !is_call)
    return NameUnknownOutput(origin, output_name, parsed.output);
  Require(output_name.empty(), "{} is not a tensor; its outputs go by number, as in {}:0", name, node);
  return ToString(TensorName{entry->path, parsed.output});
}

std::vector<std::string> InnerNames::NamesLike(std::string_view name) const {
  const auto slashes = std::ranges::count(name, '/');
  std::set<std::string> names;
  for (const Layer& layer : layers_.all()) names.insert(layer.name);
  for (const Entry& entry : entries_) {
    if (!entry.is_needed || entry.origin.Enclosure() != nullptr) continue;
    size_t start = entry.path.size();
    for (int i = 0; i <= slashes && start != std::string::npos && start > 0; ++i)
      start = entry.path.rfind('/', start - 1);
    names.insert(entry.path.substr(start + 1));
  }
  return {names.begin(), names.end()};
}

}  // namespace tensorctl
