// For ops that treat each channel by itself, wherever its axis is.
#pragma once

#include "lib/base/shape.h"

namespace tensorctl {

// A tensor as [outer, channels, inner].
struct ChannelLayout {
  int64_t outer;
  int64_t channels;
  int64_t inner;

  ChannelLayout(const Shape& shape, int axis)
      : outer(shape.size(0, axis)), channels(shape[axis]), inner(shape.size(axis + 1, shape.rank())) {}

  // Calls visit(flat index, channel) for every element of outer positions [begin, end).
  template <class Visit>
  void ForEach(int64_t begin, int64_t end, const Visit& visit) const {
    for (int64_t i = begin * channels * inner; begin < end; ++begin) {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t k = 0; k < inner; ++k) visit(i++, c);
      }
    }
  }
};

}  // namespace tensorctl
