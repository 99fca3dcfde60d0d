// Hands out places in one buffer, so that things whose lives do not overlap share them: best fit, growing at the end.
#pragma once

#include <cstddef>
#include <map>

namespace tensorctl {

class ArenaLayout {
 public:
  size_t size() const { return size_; }

  // Returns the offset. If all sizes are multiples of some alignment, so are all offsets.
  size_t Take(size_t bytes);
  void Give(size_t offset, size_t bytes);

 private:
  std::map<size_t, size_t> gaps_;  // From offset to length.
  size_t size_ = 0;
};

}  // namespace tensorctl
