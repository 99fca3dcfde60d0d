// A graph's top-level nodes by name, and walks over them. The nodes must outlive it, unchanged.
#pragma once

#include <span>
#include <string_view>

#include <vector>

#include "lib/graph/graph.h"

namespace tensorctl {

class NodeIndex {
 public:
  explicit NodeIndex(std::span<const Node> nodes);

  // These take "node", "node:k" or "^node", and give -1 or null if there is no such node.
  int IndexOf(std::string_view name) const;
  const Node* Find(std::string_view name) const;

  // The same, or else the call whose function the name leads into.
  int OwnerOf(std::string_view name) const;
  bool IsInner(std::string_view name) const { return IndexOf(name) != OwnerOf(name); }

  // For each node, whether the roots, or their owners, depend on it. The walk does not go on through `cuts`, which are
  // tensors.
  std::vector<bool> Ancestors(std::span<const std::string> roots, std::span<const std::string> cuts = {}) const;

 private:
  struct Slot {
    uint32_t hash = 0;
    int node = -1;
  };

  size_t PlaceOf(std::string_view name, uint32_t hash) const;

  std::span<const Node> nodes_;
  // Open addressing: with a million nodes, std::unordered_map's cache misses were half of validate's time.
  std::vector<Slot> table_;
};

// Drops the others, and keeps the order.
void KeepNodes(std::vector<Node>& nodes, const std::vector<bool>& is_kept);

bool IsPlaceholder(const Node& node);  // One that needs a feed.
bool MakesTable(const Node& node);     // Named or anonymous.

}  // namespace tensorctl
