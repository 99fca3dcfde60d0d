// Convolutions of channels-last tensors.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "kernels/common/window.h"
#include "kernels/cpu/weights.h"
#include "lib/base/function_ref.h"
#include "lib/base/tensor.h"

namespace tensorctl::cpu {

// Weights, which may be unaligned. They are float32 unless a function says otherwise.
struct Filter {
  Tensor tensor;
  // Returns what was made of this filter under that name, after making it if nobody has yet.
  std::function<Handle(std::string_view name, FunctionRef<Handle()> make)> derive;
  bool has_filters_first = false;  // A forward convolution's may be [filters, taps..., channels].

  // All of it, as the right operand of a GEMM.
  MatrixView Matrix(int64_t filters) const;
  // With its filters last. That may take a copy.
  Tensor InOrder(int64_t filters) const;

  template <class T, class Make>
  std::shared_ptr<const T> Derived(std::string_view name, const Make& make) const {
    return derive ? std::static_pointer_cast<T>(derive(name, [&]() -> Handle { return make(); })) : make();
  }
};

// `matrix` lies in the filter.
std::shared_ptr<const Weights> WeightsIn(const Filter& filter, const MatrixView& matrix);

// Threads may call one at the same time. `out` has an epilogue.
using Convolution = std::function<void(const float* input, const Destination& out)>;

// Picks the fastest way. It goes by the shapes alone, so every run gives the same bits.
Convolution PrepareConvolution(const ConvShape& shape, const Filter& filter);
// Only among those in which a result depends on nothing outside its window, however large or infinite that is.
Convolution PrepareDirectConvolution(const ConvShape& shape, const Filter& filter);

// The input of this one is `shape`'s output, and its output is `shape`'s input.
Convolution PrepareTransposedConvolution(const ConvShape& shape, const Filter& filter);

// The ways that PrepareConvolution picks from.
// A direct one that takes `pixels` neighbours at once. With more than 1, the rows of its result must adjoin.
Convolution PrepareWidenedConvolution(const ConvShape& shape, const Filter& filter, int64_t pixels);
int64_t BestWidening(const ConvShape& shape);
// For one input channel per group, and for several groups to a vector.
bool RunsDepthwise(const ConvShape& shape);
Convolution PrepareDepthwiseConvolution(const ConvShape& shape, const Filter& filter);
Convolution PrepareWinogradConvolution(const ConvShape& shape, const Filter& filter, int form);
std::optional<int> BestPatchForm(const ConvShape& shape);  // Among kPatchForms, if any pays.

// Plain loops, for any real dtype but the halves.
void Convolve(const ConvShape& shape, const Tensor& input, const Tensor& filter, Tensor& out);
void ConvolveTransposed(const ConvShape& shape, const Tensor& input, const Tensor& filter, Tensor& out);

}  // namespace tensorctl::cpu
