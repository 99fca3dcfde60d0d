// Checks of variables and constants: against the checkpoint, against each other, and for values that are not finite.
#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "lib/analysis/checks/checkpoint_reader.h"
#include "lib/analysis/checks/checks.h"
#include "lib/analysis/layers.h"
#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/base/value_range.h"
#include "lib/ops/handles.h"
#include "lib/ops/unsupported.h"

namespace tensorctl {
namespace {

struct VariableFacts {
  const Node* node;
  DType dtype;
  Shape shape;
  bool is_needed;
  std::string key;             // In the checkpoint. Empty if the graph's saver leaves it out.
  bool is_slice = false;       // Of what the key holds.
  bool is_trained = false;     // An optimizer's op changes it.
  std::string given_name;      // By its author, where that is not the node's.
  const Node* user = nullptr;  // A matmul or convolution that applies it.
};

using Variables = std::map<std::string, VariableFacts, std::less<>>;

// The node behind any Identity or read.
const Node* Source(const NodeIndex& index, std::string_view& tensor) {
  constexpr int kMostSteps = 4;
  const Node* node = index.Find(tensor);
  for (int step = 0; step < kMostSteps && node != nullptr && !node->inputs.empty(); ++step) {
    if (!Is(*node, ops::kIdentity, ops::kReadVariableOp)) break;
    tensor = node->inputs[0];
    node = index.Find(tensor);
  }
  return node;
}

const Constant* ConstantOf(const Node* node) {
  const auto* value = node != nullptr && Is(*node, ops::kConst)
                          ? node->attrs.FindAs<std::shared_ptr<const Constant>>("value")
                          : nullptr;
  return value != nullptr && (*value)->elements ? value->get() : nullptr;
}

std::string StringAt(const Node* node, int64_t i) {
  const Constant* strings = ConstantOf(node);
  const bool has_it = strings != nullptr && strings->dtype == DType::kString && i >= 0 && strings->elements.size() > 0;
  return has_it ? strings->elements.data<std::string>()[std::min(i, strings->elements.size() - 1)] : "";
}

bool HasSaver(const Model& model) {
  return !model.restore_op.empty() || !model.variables.empty() ||
         std::ranges::any_of(model.graph.nodes, [](const Node& node) { return Is(node, OpRole::kRestore); });
}

// They are its input 1.
bool AppliesWeights(const Node& node) {
  return Is(node, ops::kMatMul, ops::kConv, ops::kConv2D, ops::kConv2DBackpropInput, ops::kConv3D,
            ops::kConv3DBackpropInput, ops::kConv3DBackpropInputV2);
}

Variables FindVariables(const CheckedModel& checked) {
  Variables variables;
  const std::vector<Node>& nodes = checked.model.graph.nodes;
  const bool has_saver = HasSaver(checked.model);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    if (!Is(node, OpRole::kVariable)) continue;
    const DType* dtype = node.attrs.FindAs<DType>("dtype");
    const Shape* shape = node.attrs.FindAs<Shape>("shape");
    if (dtype != nullptr && shape != nullptr)
      variables.emplace(node.name, VariableFacts{&node, *dtype, *shape, checked.needed[i], has_saver ? "" : node.name});
  }
  for (const Node& node : nodes) {
    if (variables.empty() || node.inputs.size() < 2) continue;
    std::string_view tensors[] = {node.inputs[0], node.inputs[1]};
    const Node* sources[] = {Source(checked.index, tensors[0]), Source(checked.index, tensors[1])};
    if (sources[0] == nullptr || sources[1] == nullptr) continue;
    if (const auto weights = variables.find(sources[1]->name); weights != variables.end() && AppliesWeights(node)) {
      if (weights->second.user == nullptr) weights->second.user = &node;
    }
    const auto target = variables.find(sources[0]->name);
    if (target == variables.end()) continue;
    if (IsUnsupportedOpFor(OpPurpose::kOptimizer, node.op)) target->second.is_trained = true;
    const Node& restore = *sources[1];
    if (Is(node, OpRole::kAssign) && Is(restore, OpRole::kRestore) && restore.inputs.size() > 1) {
      const int output = TensorName::Parse(tensors[1]).output;
      target->second.key = StringAt(checked.index.Find(restore.inputs[1]), output);
      target->second.is_slice =
          restore.inputs.size() > 2 && !StringAt(checked.index.Find(restore.inputs[2]), output).empty();
    }
  }
  for (const SavedVariable& saved : checked.model.variables) {
    for (const std::string& node : saved.nodes) {
      const auto variable = variables.find(node);
      if (variable == variables.end()) continue;
      variable->second.key = saved.key;
      variable->second.given_name = saved.name != node ? saved.name : "";
    }
  }
  return variables;
}

// Empty if they are finite. A single value may be a bound or a filler, but no variable is NaN on purpose.
std::string NonFiniteFault(const Tensor& values, bool is_variable) {
  if (!(kFloats | kHalves).contains(values.dtype())) return "";
  const ValueRange range = RangeOf(values);
  if (range.nans + range.infinities == 0 || (values.size() == 1 && (!is_variable || range.nans == 0))) return "";
  return fmt::format("of its {} values, {} are NaN and {} infinite; if training diverged, export an earlier checkpoint",
                     values.size(), range.nans, range.infinities);
}

// Traced code rules out tokens or positions by adding such a constant.
bool IsMask(const Tensor& values) {
  if (!(kFloats | kHalves).contains(values.dtype())) return false;
  const Tensor floats = Cast(values, DType::kFloat32).Aligned();
  return std::ranges::all_of(floats.values<float>(),
                             [](float x) { return x == 0 || x == -std::numeric_limits<float>::infinity(); });
}

void CheckFinite(const CheckedModel& checked, const Origin& origin) {
  const Constant* constant = ConstantOf(origin.node);
  std::string fault = constant != nullptr ? NonFiniteFault(constant->elements, false) : "";
  if (fault.empty() || (IsInsideCall(origin.Path()) && IsMask(constant->elements))) return;
  checked.findings.push_back(
      {Severity::kWarning, "non-finite-weights", origin.Path(), origin.node->op, std::move(fault), origin.line()});
}

void CheckConstantsOfFunctions(const CheckedModel& checked, const Flow& flow, std::set<const Node*>& seen) {
  for (const FlowNode& node : flow.nodes) {
    if (node.origin.call && !node.Is(ops::kInput) && seen.insert(node.origin.node).second)
      CheckFinite(checked, node.origin);
    for (const auto& body : node.bodies) CheckConstantsOfFunctions(checked, *body, seen);
  }
}

// The leading scopes in which two names differ: "a/" and "b/c/" for a/x/w and b/c/x/w. Nothing if their last parts do.
std::optional<std::pair<std::string, std::string>> DifferingScopes(const std::string& a, const std::string& b) {
  const std::string x = '/' + a;
  const std::string y = '/' + b;
  const size_t common = std::mismatch(x.rbegin(), x.rend(), y.rbegin(), y.rend()).first - x.rbegin();
  const size_t slash = x.find('/', x.size() - common);
  if (slash == std::string::npos) return std::nullopt;
  return std::pair(a.substr(0, slash), b.substr(0, y.size() - (x.size() - slash)));
}

// Reports at once all the variables that one rename of a scope would find.
void ReportMissingKeys(const CheckedModel& checked, const Variables& variables,
                       std::vector<const VariableFacts*> missing) {
  const Checkpoint& checkpoint = *checked.model.checkpoint;
  std::set<std::string_view> used;
  for (const auto& [name, variable] : variables) used.insert(variable.key);
  const auto fits = [&](const std::string& key, const VariableFacts& variable) {
    const auto entry = checkpoint.entries().find(key);
    return entry != checkpoint.entries().end() && !used.contains(key) &&
           Compatible(entry->second.shape, variable.shape);
  };
  while (!missing.empty()) {
    const VariableFacts& first = *missing.front();
    std::optional<std::pair<std::string, std::string>> rename;
    for (const auto& [key, entry] : checkpoint.entries()) {
      const auto scopes = fits(key, first) ? DifferingScopes(first.key, key) : std::nullopt;
      if (scopes && (!rename || scopes->first.size() < rename->first.size())) rename = scopes;
    }
    const auto count = static_cast<int64_t>(std::erase_if(missing, [&](const VariableFacts* other) {
      return other == &first || (rename && other->key.starts_with(rename->first) &&
                                 fits(rename->second + other->key.substr(rename->first.size()), *other));
    }));
    const std::string advice = rename ? fmt::format("renaming the graph's scope \"{}\" to \"{}\" would match {}",
                                                    rename->first, rename->second, Counted(count, "variable"))
                                      : "check that it is this graph's";
    checked.Report(Severity::kError, "checkpoint-lacks-variable", *first.node,
                   fmt::format("the checkpoint {} has no {}; {}", checkpoint.path(), first.key, advice));
  }
}

void CheckAgainstCheckpoint(const CheckedModel& checked, const Variables& variables) {
  const Checkpoint* checkpoint = checked.model.checkpoint.get();
  const bool lacks_checkpoint = checkpoint == nullptr && HasSaver(checked.model);
  CheckpointReader reader(checked);
  std::vector<const VariableFacts*> missing;
  for (const auto& [name, variable] : variables) {
    if (!variable.is_needed) continue;
    if (lacks_checkpoint) {
      // A graph may be meant for checkpoints that come apart from it, but a SavedModel's is a part of it.
      const bool is_saved_model = !checked.model.tags.empty() && checked.model.format.ends_with("SavedModel");
      return checked.Report(
          is_saved_model ? Severity::kError : Severity::kWarning, "missing-checkpoint", *variable.node,
          is_saved_model ? "its value is in variables/variables.index and .data-*, which are missing; copy the model's "
                           "variables folder with it"
                         : "its value is in a checkpoint, but none was found; name one with --checkpoint");
    }
    if (checkpoint == nullptr || variable.key.empty()) continue;
    const auto entry = checkpoint->entries().find(variable.key);
    if (entry == checkpoint->entries().end()) {
      missing.push_back(&variable);
      continue;
    }
    const auto& [dtype, shape] = entry->second;
    // In old graphs a variable of no dimensions may be one of any shape.
    const bool is_old = Is(*variable.node, ops::kVariableV2) && OpOf(*variable.node) != &RowOf(ops::kVariableV2);
    const bool is_open = variable.is_slice || (is_old && variable.shape.rank() == 0);
    if (dtype != variable.dtype || (!is_open && !Compatible(shape, variable.shape))) {
      checked.Report(
          Severity::kError, "checkpoint-mismatch", *variable.node,
          fmt::format("it is {} {}, but {} in the checkpoint is {} {}; check that the checkpoint is this graph's",
                      variable.dtype, variable.shape, variable.key, dtype, shape));
    } else if (!variable.is_slice) {
      const Tensor value = reader.Read(variable.key, variable.node, Severity::kError);
      if (const std::string fault = value ? NonFiniteFault(value, true) : ""; !fault.empty()) {
        checked.Report(Severity::kWarning, "non-finite-weights", *variable.node,
                       variable.given_name.empty() ? fault : fmt::format("it is {}; {}", variable.given_name, fault));
      }
    }
  }
  if (!missing.empty()) return ReportMissingKeys(checked, variables, std::move(missing));
  if (checkpoint == nullptr || checked.model.variables.empty()) return;
  reader.CheckOwner();
  reader.ReadRest();
}

// Why `copy` looks as if it was meant to be `original`. Empty if nothing says so: stacked layers have such names too.
std::string EvidenceOfSharing(const CheckedModel& checked, const VariableFacts& original, const VariableFacts& copy) {
  if (!copy.is_needed || original.dtype != copy.dtype || original.shape != copy.shape) return "";
  const Checkpoint* checkpoint = checked.model.checkpoint.get();
  if (checkpoint != nullptr && checkpoint->entries().contains(original.key) && !copy.key.empty() &&
      !checkpoint->entries().contains(copy.key))
    return "only that one is in the checkpoint";
  if (original.user == nullptr || copy.user == nullptr || original.user->op != copy.user->op) return "";
  if (original.is_trained && !copy.is_trained) return "only that one is trained";
  const Node* a = checked.index.Find(original.user->inputs[0]);
  const Node* b = checked.index.Find(copy.user->inputs[0]);
  return a != b && IsPlaceholder(*a) && IsPlaceholder(*b) ? "each does the same to an input of its own" : "";
}

// TensorFlow adds _1 to a name that is asked for twice: w and w_1, or dense/w and dense_1/w.
void CheckSharing(const CheckedModel& checked, const Variables& variables) {
  for (const auto& [name, copy] : variables) {
    for (size_t at = name.find('_'); at != std::string::npos; at = name.find('_', at + 1)) {
      const size_t end = std::min(name.find('/', at), name.size());
      if (!ParseInteger(std::string_view(name).substr(at + 1, end - at - 1))) continue;
      const auto original = variables.find(name.substr(0, at) + name.substr(end));
      const std::string evidence =
          original != variables.end() ? EvidenceOfSharing(checked, original->second, copy) : "";
      if (evidence.empty()) continue;
      checked.Report(
          Severity::kWarning, "unshared-variable", *copy.node,
          fmt::format("it looks like an unintended copy of {}: {}; to share, use get_variable in a scope with reuse",
                      original->first, evidence));
      break;
    }
  }
}

}  // namespace

void CheckWeights(const CheckedModel& checked, const Flow& flow) {
  const Variables variables = FindVariables(checked);
  CheckAgainstCheckpoint(checked, variables);
  CheckSharing(checked, variables);
  const std::vector<Node>& nodes = checked.model.graph.nodes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (checked.needed[i]) CheckFinite(checked, {&nodes[i]});
  }
  std::set<const Node*> seen;
  CheckConstantsOfFunctions(checked, flow, seen);
}

}  // namespace tensorctl
