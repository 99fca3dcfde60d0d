#include "kernels/common/broadcast.h"

#include <algorithm>

namespace tensorctl {

BroadcastPlan::BroadcastPlan(const Shape& output, std::span<const Shape> inputs)
    : size_(output.size()), strides_(inputs.size()) {
  // Built from the last axis to the first, then reversed.
  std::vector<int64_t> passed(inputs.size(), 1);
  for (int back = 1; back <= output.rank(); ++back) {
    const int64_t dim = output[-back];
    if (dim == 1) continue;
    const auto repeats = [&](size_t i) { return back > inputs[i].rank() || inputs[i][-back] == 1; };
    bool merges = !dims_.empty();
    for (size_t i = 0; merges && i < inputs.size(); ++i) merges = repeats(i) == (strides_[i].back() == 0);
    if (!merges) dims_.push_back(1);
    dims_.back() *= dim;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!merges) strides_[i].push_back(repeats(i) ? 0 : passed[i]);
      if (!repeats(i)) passed[i] *= dim;
    }
  }
  if (dims_.empty()) {
    dims_ = {1};
    std::ranges::fill(strides_, std::vector<int64_t>{1});
  }
  std::ranges::reverse(dims_);
  for (std::vector<int64_t>& strides : strides_) std::ranges::reverse(strides);
}

void BroadcastPlan::ForEachRun(int64_t begin, int64_t end,
                               FunctionRef<void(int64_t, int64_t, const int64_t*)> run) const {
  if (begin >= end) return;
  const int last = static_cast<int>(dims_.size()) - 1;
  const size_t count = strides_.size();
  constexpr size_t kUsualCounters = 32;
  int64_t usual[kUsualCounters];
  std::vector<int64_t> many(count + dims_.size() > kUsualCounters ? count + dims_.size() : 0);
  int64_t* const offsets = many.empty() ? usual : many.data();
  int64_t* const position = offsets + count;
  std::fill_n(offsets, count + dims_.size(), 0);
  const auto advance = [&](int axis, int64_t steps) {
    position[axis] += steps;
    for (size_t i = 0; i < count; ++i) offsets[i] += steps * strides_[i][axis];
  };
  for (int64_t axis = last, rest = begin; rest > 0; rest /= dims_[axis--]) advance(axis, rest % dims_[axis]);
  while (true) {
    const int64_t length = std::min(dims_[last] - position[last], end - begin);
    run(begin, length, offsets);
    begin += length;
    if (begin == end) return;
    if (position[last] != 0) advance(last, -position[last]);
    int axis = last - 1;
    for (; position[axis] + 1 == dims_[axis]; --axis) advance(axis, -position[axis]);
    advance(axis, 1);
  }
}

}  // namespace tensorctl
