#include "lib/base/arena_layout.h"

namespace tensorctl {

size_t ArenaLayout::Take(size_t bytes) {
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
  }
  if (best == gaps_.end()) {
    const bool ends_in_gap = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
    const size_t growth = bytes - (ends_in_gap ? gaps_.rbegin()->second : 0);
    Give(size_, growth);
    size_ += growth;
    best = std::prev(gaps_.end());
  }
  const auto [offset, length] = *best;
  gaps_.erase(best);
  if (length > bytes) gaps_[offset + bytes] = length - bytes;
  return offset;
}

void ArenaLayout::Give(size_t offset, size_t bytes) {
  if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
    bytes += next->second;
    gaps_.erase(next);
  }
  const auto after = gaps_.lower_bound(offset);
  if (after != gaps_.begin() && std::prev(after)->first + std::prev(after)->second == offset) {
    std::prev(after)->second += bytes;
  } else {
    gaps_[offset] = bytes;
  }
}

}  // namespace tensorctl
