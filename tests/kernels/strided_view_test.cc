#include "kernels/common/strided_view.h"

#include <algorithm>

#include "tests/kernels/random_tensors.h"

namespace tensorctl {
namespace {

// A slice of a transpose of some reshape of so many elements, perhaps broadcast.
StridedView AnyView(RandomTensors& random, int64_t size, int64_t& count) {
  std::vector<StridedView::Axis> axes;
  for (int64_t stride = 1; stride < size;) {
    const int64_t wanted = random.OneOf({2, 3, 4, 6, 1000});
    const int64_t length = size / stride % wanted == 0 ? wanted : size / stride;
    axes.insert(axes.begin() + random.Between(0, std::ssize(axes)), {length, stride});
    stride *= length;
  }
  if (random.Between(0, 3) == 0) axes.insert(axes.begin() + random.Between(0, std::ssize(axes)), {2, 0});
  StridedView view;
  count = 1;
  for (const auto& [length, stride] : axes) {
    const int64_t first = random.Between(0, 3) == 0 ? random.Between(0, length - 1) : 0;
    view.offset += first * stride;
    view.Append({length - first, stride});
    count *= length - first;
  }
  return view;
}

TEST(StridedView, ASelectionIsOneViewAfterTheOtherOrNothing) {
  RandomTensors random;
  int composed = 0;
  for (int round = 0; round < 3000; ++round) {
    int64_t middle = 0;
    int64_t count = 0;
    const StridedView first = AnyView(random, random.OneOf({24, 72, 96}), middle);
    const StridedView second = AnyView(random, middle, count);
    const std::optional<StridedView> both = first.Select(second);
    if (!both) continue;
    ++composed;
    for (int64_t i = 0; i < count; ++i) ASSERT_EQ(both->OffsetOf(i), first.OffsetOf(second.OffsetOf(i))) << round;
  }
  EXPECT_GT(composed, 1000);
}

TEST(StridedView, HeadsCanBeToldApartOnlyAlongTheirOwnAxes) {
  StridedView heads_first;  // [5 steps, 3 heads, 4] as [3, 5, 4].
  heads_first.Append({3, 4}).Append({5, 12}).Append({4, 1});
  const std::vector<StridedView> axes = heads_first.AlongAxes({3, 20}).value();
  EXPECT_EQ(axes[0].OnlyStride(0), 4);
  EXPECT_FALSE(axes[1].OnlyStride(0));
  EXPECT_FALSE(heads_first.AlongAxes({5, 12}));
}

}  // namespace
}  // namespace tensorctl
