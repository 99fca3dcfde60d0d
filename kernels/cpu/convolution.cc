#include "kernels/cpu/convolution.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/direct.h"
#include "kernels/cpu/strided_copy.h"
#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

// Calls visit(input index, filter index, output index, count) for each run of filters that one input value meets.
void ForEachTerm(const ConvShape& shape, int64_t pixel, FunctionRef<void(int64_t, int64_t, int64_t, int64_t)> visit) {
  const int64_t channels = shape.channels / shape.groups;
  const int64_t filters = shape.filters / shape.groups;
  shape.ForEachTap(pixel, [&](int64_t tap, int64_t source) {
    for (int64_t c = 0; c < shape.channels; ++c) {
      const int64_t first = c / channels * filters;
      visit(source * shape.channels + c, (tap * channels + c % channels) * shape.filters + first,
            pixel * shape.filters + first, filters);
    }
  });
}

// A transposed depthwise convolution with one filter per channel. Windows overlap, so threads take whole images.
template <class T>
void SpreadPerChannel(const ConvShape& shape, const T* input, const T* filter, T* out) {
  const int64_t channels = shape.channels;
  const int64_t pixels = shape.output_pixels() / shape.batch;
  ParallelFor(shape.batch, shape.flops() / static_cast<double>(shape.batch), [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin * pixels; pixel < end * pixels; ++pixel) {
      shape.ForEachTap(pixel, [&](int64_t tap, int64_t target) {
        for (int64_t c = 0; c < channels; ++c)
          out[target * channels + c] += input[pixel * channels + c] * filter[tap * channels + c];
      });
    }
  });
}

constexpr DTypeSet kPlainConvTypes = kFloats | kIndexTypes;

}  // namespace

MatrixView Filter::Matrix(int64_t filters) const {
  const int64_t depth = tensor.size() / filters;
  return {tensor.bytes(), depth, filters, has_filters_first ? 1 : filters, has_filters_first ? depth : 1};
}

Tensor Filter::InOrder(int64_t filters) const {
  if (!has_filters_first) return tensor;
  const Shape shape = {filters, tensor.size() / filters};
  Tensor transposed(tensor.dtype(), {shape[1], filters});
  PlanTranspose(shape, {1, 0}).Run(tensor.Aligned(), transposed);
  return transposed;
}

std::shared_ptr<const Weights> WeightsIn(const Filter& filter, const MatrixView& matrix) {
  const std::string name = fmt::format("panels {} {} {} {} {}", matrix.data - filter.tensor.bytes(), matrix.depth,
                                       matrix.columns, matrix.depth_stride, matrix.column_stride);
  return filter.Derived<Weights>(name, [&] { return std::make_shared<Weights>(filter.tensor, matrix); });
}

Convolution PrepareDirectConvolution(const ConvShape& shape, const Filter& filter) {
  return RunsDepthwise(shape) ? PrepareDepthwiseConvolution(shape, filter) : DirectConvolution(shape, filter);
}

Convolution PrepareConvolution(const ConvShape& shape, const Filter& filter) {
  if (shape.groups > 1) return PrepareDirectConvolution(shape, filter);
  if (const std::optional<int> form = BestPatchForm(shape)) return PrepareWinogradConvolution(shape, filter, *form);
  return PrepareWidenedConvolution(shape, filter, BestWidening(shape));
}

void Convolve(const ConvShape& shape, const Tensor& input, const Tensor& filter, Tensor& out) {
  ClearElements(out);
  Dispatch<kPlainConvTypes>(out.dtype(), [&]<class T>() {
    ParallelFor(shape.output_pixels(), static_cast<double>(filter.size()), [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        ForEachTerm(shape, pixel, [&](int64_t from, int64_t weight, int64_t to, int64_t count) {
          const T value = input.data<T>()[from];
          const T* weights = filter.data<T>() + weight;
          T* sums = out.mutable_data<T>() + to;
          for (int64_t i = 0; i < count; ++i) sums[i] += value * weights[i];
        });
      }
    });
  });
}

void ConvolveTransposed(const ConvShape& shape, const Tensor& input, const Tensor& filter, Tensor& out) {
  ClearElements(out);
  Dispatch<kPlainConvTypes>(out.dtype(), [&]<class T>() {
    if (shape.groups == shape.channels && shape.groups == shape.filters)
      return SpreadPerChannel(shape, input.data<T>(), filter.data<T>(), out.mutable_data<T>());
    for (int64_t pixel = 0; pixel < shape.output_pixels(); ++pixel) {
      ForEachTerm(shape, pixel, [&](int64_t to, int64_t weight, int64_t from, int64_t count) {
        const T* values = input.data<T>() + from;
        out.mutable_data<T>()[to] += std::inner_product(values, values + count, filter.data<T>() + weight, T());
      });
    }
  });
}

}  // namespace tensorctl::cpu
