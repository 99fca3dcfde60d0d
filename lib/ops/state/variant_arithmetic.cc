#include "lib/ops/state/variant_arithmetic.h"

#include "kernels/cpu/combine.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/state/optional.h"
#include "lib/ops/state/tensor_list.h"

namespace tensorctl {
namespace {

void RequireShallow(int depth) {
  constexpr int kDeepest = 64;
  Require(depth < kDeepest, "the variants are nested more than {} deep", kDeepest);
}

// Null if it holds something else.
const OptionalTensors* AsOptional(const Tensor& variant) {
  return dynamic_cast<const OptionalTensors*>(variant.scalar<Handle>().get());
}

// A null tensor counts as zeros, here and below.
void ZeroEach(std::vector<Tensor>& tensors, int depth) {
  for (Tensor& tensor : tensors) {
    if (!tensor) continue;
    tensor = tensor.dtype() == DType::kVariant ? ZerosLikeVariant(tensor, depth + 1)
                                               : Tensor::Zeros(tensor.dtype(), tensor.shape());
  }
}

void AddEach(std::vector<Tensor>& sums, const std::vector<Tensor>& terms, int depth) {
  Require(sums.size() == terms.size(), "cannot add variants that hold {} and {} tensors", sums.size(), terms.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    const Tensor x = sums[i];
    const Tensor& y = terms[i];
    if (!x || !y) {
      sums[i] = x ? x : y;
      continue;
    }
    Require(x.dtype() == y.dtype(), "cannot add variants that hold {} and {}", x.dtype(), y.dtype());
    if (x.dtype() == DType::kVariant) {
      sums[i] = AddVariants(x, y, depth + 1);
      continue;
    }
    sums[i] = Tensor(x.dtype(), MergeShapes(x.shape(), y.shape(), "the element shapes"));
    cpu::CombineLoop(cpu::Combine::kAdd, x.dtype())(x.size(), sums[i].mutable_bytes(), x.bytes(), y.bytes(), nullptr);
  }
}

}  // namespace

Tensor ZerosLikeVariant(const Tensor& variant, int depth) {
  RequireShallow(depth);
  if (const OptionalTensors* optional = AsOptional(variant)) {
    std::vector<Tensor> components = optional->components;
    ZeroEach(components, depth);
    return OptionalOf(std::move(components));
  }
  TensorList zeros = ListOf(variant);
  ZeroEach(zeros.elements, depth);
  return HandleOf(std::move(zeros));
}

Tensor AddVariants(const Tensor& a, const Tensor& b, int depth) {
  RequireShallow(depth);
  if (const OptionalTensors* optional = AsOptional(a)) {
    std::vector<Tensor> components = optional->components;
    AddEach(components, ObjectOf<OptionalTensors>(b, "an optional").components, depth);
    return OptionalOf(std::move(components));
  }
  TensorList sum = ListOf(a);
  const TensorList& other = ListOf(b, sum.dtype);
  sum.element_shape = MergeShapes(sum.element_shape, other.element_shape, "the element shapes");
  AddEach(sum.elements, other.elements, depth);
  return HandleOf(std::move(sum));
}

}  // namespace tensorctl
