#include "lib/analysis/node_index.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "lib/ops/handles.h"

namespace tensorctl {

NodeIndex::NodeIndex(std::span<const Node> nodes) : nodes_(nodes), table_(std::bit_ceil(2 * nodes.size() + 1)) {
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto hash = static_cast<uint32_t>(std::hash<std::string_view>()(nodes[i].name));
    Slot& slot = table_[PlaceOf(nodes[i].name, hash)];
    if (slot.node < 0) slot = {hash, static_cast<int>(i)};
  }
}

size_t NodeIndex::PlaceOf(std::string_view name, uint32_t hash) const {
  for (size_t at = hash & (table_.size() - 1);; at = (at + 1) & (table_.size() - 1)) {
    const Slot& slot = table_[at];
    if (slot.node < 0 || (slot.hash == hash && nodes_[slot.node].name == name)) return at;
  }
}

int NodeIndex::IndexOf(std::string_view name) const {
  const std::string_view node = TensorName::Parse(name).node;
  return table_[PlaceOf(node, static_cast<uint32_t>(std::hash<std::string_view>()(node)))].node;
}

const Node* NodeIndex::Find(std::string_view name) const {
  const int index = IndexOf(name);
  return index < 0 ? nullptr : &nodes_[index];
}

// A node whose op we lack may be a call by the function's name.
int NodeIndex::OwnerOf(std::string_view name) const {
  if (const int index = IndexOf(name); index >= 0) return index;
  for (size_t end = name.rfind('/'); end != std::string_view::npos && end > 0; end = name.rfind('/', end - 1)) {
    const int index = IndexOf(name.substr(0, end));
    if (index >= 0 && (OpOf(nodes_[index]) == nullptr || Is(nodes_[index], OpRole::kCall))) return index;
  }
  return -1;
}

std::vector<bool> NodeIndex::Ancestors(std::span<const std::string> roots, std::span<const std::string> cuts) const {
  std::unordered_multimap<int, int> cut_outputs;
  for (const std::string& cut : cuts) cut_outputs.emplace(IndexOf(cut), TensorName::Parse(cut).output);

  std::vector<bool> reached(nodes_.size());
  std::vector<std::string_view> pending;
  pending.reserve(roots.size());
  for (const std::string& root : roots) pending.emplace_back(IsInner(root) ? nodes_[OwnerOf(root)].name : root);
  while (!pending.empty()) {
    const int index = IndexOf(pending.back());
    const int output = TensorName::Parse(pending.back()).output;
    pending.pop_back();
    if (index < 0 || reached[index]) continue;
    const auto [first, last] = cut_outputs.equal_range(index);
    const bool waits_for_feed = output == TensorName::kControl && IsPlaceholder(nodes_[index]);
    if (std::any_of(first, last, [&](const auto& cut) { return cut.second == output || waits_for_feed; })) continue;
    reached[index] = true;
    pending.insert(pending.end(), nodes_[index].inputs.begin(), nodes_[index].inputs.end());
  }
  return reached;
}

void KeepNodes(std::vector<Node>& nodes, const std::vector<bool>& is_kept) {
  std::vector<Node> kept;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (is_kept[i]) kept.push_back(std::move(nodes[i]));
  }
  nodes = std::move(kept);
}

bool IsPlaceholder(const Node& node) { return Is(node, OpRole::kPlaceholder); }

bool MakesTable(const Node& node) {
  return Is(node, OpRole::kTable, ops::kAnonymousHashTable, ops::kAnonymousMutableDenseHashTable,
            ops::kAnonymousMutableHashTable, ops::kAnonymousMutableHashTableOfTensors);
}

}  // namespace tensorctl
