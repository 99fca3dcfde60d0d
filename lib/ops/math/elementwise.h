// Makes the table row of an elementwise op from a lambda on elements.
#pragma once

#include <cmath>
#include <vector>

#include "kernels/cpu/element_loop.h"
#include "lib/ops/op.h"

namespace tensorctl {

// Runs `loop` over the inputs, broadcast to the output's shape. `constant` is a scalar that follows them as an operand.
Kernel ElementwiseKernel(const PrepareContext& c, cpu::ElementLoop loop, const Tensor& constant = {});
// The same for inputs that are to be read as having other shapes.
Kernel ElementwiseKernel(const PrepareContext& c, std::vector<Shape> shapes, cpu::ElementLoop loop,
                         const Tensor& constant = {});

template <class Function, DTypeSet kSet, int kOperands>
Kernel ElementwiseCpu(const PrepareContext& c) {
  return ElementwiseKernel(c, cpu::ElementLoopOf<Function, kSet, kOperands>(c.dtype(0)));
}

template <DTypeSet kSet, class Function>
constexpr OpDef Unary(std::string_view name, std::string_view attrs, Function /*function*/,
                      std::string_view inputs = "x: T", std::string_view outputs = "y: T") {
  return {name, inputs, outputs, attrs, InferSameShape, ElementwiseCpu<Function, kSet, 1>, kWidensHalves};
}

template <DTypeSet kSet, class Function>
constexpr OpDef Binary(std::string_view name, std::string_view attrs, Function /*function*/,
                       std::string_view inputs = "x: T; y: T", std::string_view outputs = "z: T") {
  return {name, inputs, outputs, attrs, InferBroadcast, ElementwiseCpu<Function, kSet, 2>, kWidensHalves};
}

// std::log1p, for complex numbers too.
template <class T>
T Log1p(T x) {
  if constexpr (kIsComplex<T>) {
    const T sum = T(1) + x;
    return sum == T(1) ? x : sum == x || sum == T() ? std::log(sum) : std::log(sum) * (x / (sum - T(1)));
  } else {
    return std::log1p(x);
  }
}

inline constexpr DTypeSet kInexact = kFloats | kComplexes;
inline constexpr std::string_view kFloatAttr = "T: {floats}";
inline constexpr std::string_view kInexactAttr = "T: {floats, complex}";

}  // namespace tensorctl
