#include "lib/ops/core/tensor_info.h"

namespace tensorctl {
namespace {

std::optional<Shape> CommonWrittenShape(const Contents& a, const Contents& b) {
  if (a.element_shape != b.element_shape) return Shape::Unknown();
  if (!a.written_shape || !b.written_shape) return a.written_shape ? a.written_shape : b.written_shape;
  return CommonShape(*a.written_shape, *b.written_shape);
}

Contents CommonContents(const Contents& a, const Contents& b) {
  return {.item = CommonInfo(a.item, b.item),
          .key_shape = CommonShape(a.key_shape, b.key_shape),
          .element_shape = CommonShape(a.element_shape, b.element_shape),
          .length = a.length == b.length ? a.length : kUnknownDim,
          .written_shape = CommonWrittenShape(a, b)};
}

bool Identical(const Contents& a, const Contents& b) {
  return Identical(a.item, b.item) && a.key_shape == b.key_shape && a.element_shape == b.element_shape &&
         a.length == b.length && a.written_shape == b.written_shape;
}

}  // namespace

const Contents& TensorInfo::contents() const {
  static const Contents unknown;
  return held ? *held : unknown;
}

void TensorInfo::set_contents(Contents contents) { held = std::make_shared<Contents>(std::move(contents)); }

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
  if (a.held == b.held) {
    common.held = a.held;
  } else if (a.held && b.held && a.held->item.dtype == b.held->item.dtype) {
    common.set_contents(CommonContents(*a.held, *b.held));
  }
  return common;
}

bool Identical(const TensorInfo& a, const TensorInfo& b) {
  if (a.dtype != b.dtype || a.shape != b.shape || a.elements != b.elements) return false;
  if (a.value && b.value ? !Identical(a.value, b.value) : a.value || b.value) return false;
  return a.held && b.held ? Identical(*a.held, *b.held) : a.held == b.held;
}

}  // namespace tensorctl
