#include "lib/ops/state/elements.h"

#include <algorithm>

namespace tensorctl {

std::vector<Tensor> UnstackElements(const Tensor& tensor) {
  Require(tensor.rank() > 0, "cannot unstack a scalar");
  const Tensor owned = tensor.Owned();
  const Shape shape = tensor.shape().Slice(1);
  std::vector<Tensor> elements(tensor.dim(0));
  for (int64_t i = 0; i < tensor.dim(0); ++i) elements[i] = owned.Part(i * shape.size(), shape);
  return elements;
}

std::vector<Tensor> SplitElements(const Tensor& tensor, const Tensor& lengths) {
  Require(tensor.rank() > 0, "cannot split a scalar");
  Require(lengths.rank() == 1, "lengths has shape {}, but must be a vector", lengths.shape());
  const Tensor owned = tensor.Owned();
  const Shape tail = tensor.shape().Slice(1);
  std::vector<Tensor> elements;
  int64_t row = 0;
  for (int64_t length : lengths.ToInts()) {
    Require(length >= 0 && length <= tensor.dim(0) - row, "cannot take {} rows from row {} of {}", length, row,
            tensor.shape());
    elements.push_back(owned.Part(row * tail.size(), Shape{length} + tail));
    row += length;
  }
  Require(row == tensor.dim(0), "lengths adds up to {}, but the tensor has shape {}", row, tensor.shape());
  return elements;
}

Shape SettleElementShape(Shape shape, std::span<const Tensor> elements) {
  for (const Tensor& element : elements) {
    if (element && element.shape() != shape) shape = MergeShapes(shape, element.shape(), "the elements' shapes");
  }
  Require(shape.is_known(), "no element is set, and the element shape {} is not fully known", shape);
  return shape;
}

void StackElements(std::span<const Tensor> elements, Tensor& out) {
  if (std::ranges::any_of(elements, [](const Tensor& element) { return !element; })) ClearElements(out);
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    if (elements[i]) CopyElements(elements[i], 0, out, i * elements[i].size(), elements[i].size());
  }
}

Concatenation ConcatElements(std::span<const Tensor> elements, DType dtype, Shape tail, std::vector<int64_t> lengths) {
  lengths.resize(elements.size(), kUnknownDim);
  int64_t rows = 0;
  for (size_t i = 0; i < elements.size(); ++i) {
    if (elements[i]) {
      Require(elements[i].rank() > 0, "element {} is a scalar, which cannot be concatenated", i);
      tail = MergeShapes(tail, elements[i].shape().Slice(1), "the elements' shapes after the first axis");
      lengths[i] = elements[i].dim(0);
    }
    Require(lengths[i] >= 0, "element {} is not set, and its length is not known", i);
    rows = AddDims(rows, lengths[i]);
  }
  Require(tail.is_known(), "no element is set, and their shape after the first axis, {}, is not fully known", tail);
  Tensor values = Tensor::Zeros(dtype, Shape{rows} + tail);
  int64_t at = 0;
  for (size_t i = 0; i < elements.size(); at += lengths[i++] * tail.size()) {
    if (elements[i]) CopyElements(elements[i], 0, values, at, elements[i].size());
  }
  return {values, Tensor::Vector(std::move(lengths))};
}

}  // namespace tensorctl
