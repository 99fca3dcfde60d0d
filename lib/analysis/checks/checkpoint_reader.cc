#include "lib/analysis/checks/checkpoint_reader.h"

#include <map>

#include "lib/codecs/wire.h"

namespace tensorctl {
namespace {

constexpr const char* kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

// From each key of a TrackableObjectGraph to the name that its variable had.
std::map<std::string_view, std::string_view> RecordedNames(std::string_view graph) {
  enum Field { kObject = 1, kAttribute = 2, kFullName = 2, kKey = 3 };
  std::map<std::string_view, std::string_view> names;
  for (const std::string_view object : FindViews(graph, kObject)) {
    for (const std::string_view attribute : FindViews(object, kAttribute))
      names[FindView(attribute, kKey)] = FindView(attribute, kFullName);
  }
  return names;
}

}  // namespace

Tensor CheckpointReader::Read(const std::string& key, const Node* variable, Severity severity) {
  keys_.insert(key);
  try {
    return checked_.model.checkpoint->Read(key, "");
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal || error.kind() == ErrorKind::kResource) throw;
    const bool is_harmless = variable == nullptr && error.kind() == ErrorKind::kUnsupported;
    if (!is_harmless && faults_.insert(error.what()).second) {
      checked_.findings.push_back({.severity = severity,
                                   .code = "unreadable",
                                   .node = variable != nullptr ? variable->name : "",
                                   .op = variable != nullptr ? variable->op : "",
                                   .message = error.what(),
                                   .kind = error.kind()});
    }
    return {};
  }
}

void CheckpointReader::ReadRest() {
  for (const auto& [key, entry] : checked_.model.checkpoint->entries()) {
    if (!keys_.contains(key)) Read(key, nullptr, Severity::kWarning);
  }
}

void CheckpointReader::CheckOwner() {
  if (!checked_.model.checkpoint->entries().contains(kObjectGraphKey)) return;
  const Tensor graph = Read(kObjectGraphKey, nullptr, Severity::kWarning);
  if (!graph || graph.dtype() != DType::kString || graph.size() != 1) return;
  std::map<std::string_view, std::string_view> names = RecordedNames(graph.data<std::string>()[0]);
  std::vector<const SavedVariable*> foreign;
  for (const SavedVariable& variable : checked_.model.variables) {
    const std::string_view name = names[variable.key];
    const bool is_named = !name.empty() && name != "Variable" && !variable.is_copy && !variable.given_name.empty();
    if (is_named && name != variable.given_name) foreign.push_back(&variable);
  }
  if (foreign.empty()) return;
  checked_.findings.push_back(
      {.severity = Severity::kWarning,
       .code = "foreign-checkpoint",
       .node = foreign[0]->nodes.back(),
       .message = fmt::format(
           "it is {}, but the checkpoint saved that value from {}{}; check that the checkpoint is this model's",
           foreign[0]->given_name, names[foreign[0]->key],
           foreign.size() > 1 ? fmt::format(" (and {} more like it)", foreign.size() - 1) : "")});
}

}  // namespace tensorctl
