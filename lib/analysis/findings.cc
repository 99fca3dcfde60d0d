#include "lib/analysis/findings.h"

#include <algorithm>
#include <map>

namespace tensorctl {

std::string ToString(const Finding& finding) {
  if (finding.node.empty()) return finding.message;
  const std::string line = finding.line > 0 ? fmt::format("line {}: ", finding.line) : "";
  if (finding.op.empty()) return fmt::format("{}{}: {}", line, finding.node, finding.message);
  return fmt::format("{}{} ({}): {}", line, finding.node, finding.op, finding.message);
}

void ThrowIfErrors(const Findings& findings) {
  // The same fault in many nodes of one op is one line.
  std::vector<std::pair<const Finding*, int>> faults;
  std::map<std::pair<std::string_view, std::string_view>, size_t> index;
  for (const Finding& finding : findings) {
    if (finding.severity != Severity::kError) continue;
    const auto [entry, is_new] = index.try_emplace({finding.op, finding.message}, faults.size());
    if (is_new) faults.emplace_back(&finding, 0);
    ++faults[entry->second].second;
  }
  if (faults.empty()) return;
  std::vector<std::string> lines;
  ErrorKind kind = faults[0].first->kind;
  for (const auto& [finding, count] : faults) {
    lines.push_back(ToString(*finding) + (count > 1 ? fmt::format(" (and {} more like it)", count - 1) : ""));
    if (finding->kind == ErrorKind::kBadInput) kind = finding->kind;  // No support would make it run.
  }
  throw lines.size() == 1 ? Error(kind, lines[0]) : Error(kind, fmt::format("{} problems:", lines.size()), lines);
}

}  // namespace tensorctl
