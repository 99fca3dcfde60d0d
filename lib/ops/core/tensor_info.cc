#include "lib/ops/core/tensor_info.h"

#include "lib/ops/core/no_tensor.h"

namespace tensorctl {

std::optional<PartialInts> TensorInfo::KnownElements() const {
  constexpr int64_t kMostElements = 2 * kMaxRank;  // The paddings of a tensor of the highest rank.
  if (!kIndexTypes.contains(dtype) || !shape.is_known() || shape.size() > kMostElements) return std::nullopt;
  if (value) {
    const std::vector<int64_t> ints = value.ToInts();
    return PartialInts(ints.begin(), ints.end());
  }
  return elements.empty() ? PartialInts(shape.size()) : elements;
}

TensorInfo CommonInfo(const TensorInfo& a, const TensorInfo& b) {
  TensorInfo common{a.dtype, CommonShape(a.shape, b.shape)};
  if (a.value && b.value && Identical(a.value, b.value)) common.value = a.value;
  if (!a.held || !b.held) return common;
  if (IsNoTensor(*a.held) || IsNoTensor(*b.held)) {
    common.held = IsNoTensor(*a.held) ? b.held : a.held;
  } else if (a.held->dtype == b.held->dtype) {
    common.held = a.held == b.held ? a.held : std::make_shared<TensorInfo>(CommonInfo(*a.held, *b.held));
  }
  return common;
}

bool Identical(const TensorInfo& a, const TensorInfo& b) {
  if (a.dtype != b.dtype || a.shape != b.shape || a.elements != b.elements) return false;
  if (a.value && b.value ? !Identical(a.value, b.value) : a.value || b.value) return false;
  return a.held && b.held ? Identical(*a.held, *b.held) : a.held == b.held;
}

}  // namespace tensorctl
