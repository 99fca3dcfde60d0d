// Checks of the nodes' names.
#include <algorithm>

#include "lib/analysis/checks/checks.h"
#include "lib/base/text.h"
#include "lib/codecs/regex.h"

namespace tensorctl {

bool IsLegalNodeName(std::string_view name) {
  const auto may_start = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.';
  };
  const auto may_follow = [&](char c) {
    return may_start(c) || c == '_' || c == '-' || c == '/' || c == '>' || c == '\\';
  };
  return !name.empty() && may_start(name[0]) && std::ranges::all_of(name, may_follow);
}

void CheckNames(const CheckedModel& checked) {
  // Building the flow reports each use of a duplicate. Here it is reported once.
  std::erase_if(checked.findings,
                [](const Finding& finding) { return finding.message.starts_with("several nodes are named"); });
  std::vector<std::pair<size_t, const Node*>> hashed;  // By lower-case name.
  for (const Node& node : checked.model.graph.nodes) {
    // TensorFlow's own passes start their nodes' names with an underscore.
    if (!IsLegalNodeName(node.name.starts_with('_') ? 'x' + node.name : node.name)) {
      checked.Report(Severity::kError, "illegal-name", node,
                     fmt::format("TensorFlow will not import it; rename it: {}", kNodeNameRule));
    }
    const Node* first = checked.index.Find(node.name);
    if (first != nullptr && first != &node && first->name == node.name) {
      const std::string place = first->line > 0 ? fmt::format(" at line {}", first->line) : "";
      checked.Report(Severity::kError, "duplicate-name", node,
                     fmt::format("an earlier {}{} has this name; rename one of them", first->op, place));
    } else {
      hashed.emplace_back(std::hash<std::string>()(LowerCase(node.name)), &node);
    }
  }
  std::ranges::sort(hashed);
  std::vector<std::pair<const Node*, const Node*>> alike;
  for (size_t i = 1; i < hashed.size(); ++i) {
    const auto& [hash, node] = hashed[i];
    const auto& [earlier_hash, earlier] = hashed[i - 1];
    if (hash == earlier_hash && LowerCase(node->name) == LowerCase(earlier->name)) alike.emplace_back(node, earlier);
  }
  std::ranges::sort(alike);
  if (alike.empty()) return;
  checked.Report(
      Severity::kWarning, "names-differ-in-case", *alike[0].first,
      fmt::format(
          "its name differs from {} only in case, so importing it under a scope may add _1; rename one of them{}",
          alike[0].second->name, alike.size() > 1 ? fmt::format(" (and {} more like it)", alike.size() - 1) : ""));
}

void CheckNamePattern(const CheckedModel& checked, const std::string& pattern) {
  const Regex regex(pattern);
  for (const Node& node : checked.model.graph.nodes) {
    if (!regex.MatchesWhole(node.name))
      checked.Report(Severity::kError, "name-pattern", node, fmt::format("its name does not match {}", pattern));
  }
}

}  // namespace tensorctl
