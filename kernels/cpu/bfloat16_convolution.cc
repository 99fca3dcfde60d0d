#include "kernels/cpu/bfloat16_convolution.h"

#include <cstring>

#include "kernels/cpu/word_convolution.h"

namespace tensorctl::cpu {

bool SuitsBFloat16(const ConvShape& shape) {
  const WindowAxis& depth = shape.depth();
  return shape.channels / shape.groups % 2 == 0 && depth.input == 1 && depth.reach() == 1 && depth.pad_before == 0;
}

Convolution PrepareBFloat16Convolution(const ConvShape& shape, const Filter& filter) {
  const int64_t channels = shape.channels / shape.groups;
  const bool has_filters_first = filter.has_filters_first;
  const auto read = [=, tensor = filter.tensor](int64_t index, int64_t first_tap, int64_t taps, std::byte* to) {
    auto* const halves = reinterpret_cast<uint16_t*>(to);
    const auto at = [&](int64_t element) { return tensor.bytes() + element * sizeof(float); };
    if (has_filters_first)
      return NarrowToBFloat16(at((index * shape.taps() + first_tap) * channels), taps * channels, halves);
    for (int64_t i = 0; i < taps * channels; ++i) {
      float value = 0;
      std::memcpy(&value, at((first_tap * channels + i) * shape.filters + index), sizeof(value));
      halves[i] = BFloat16(value).bits;
    }
  };
  const WordConvolution convolution(shape, WordFormat::kBFloat16s, {filter, has_filters_first ? "first" : "last", read},
                                    PixelPlaces::InOrder(shape));
  return [convolution](const float* input, const Destination& out) {
    const auto narrow = [](const std::byte* from, int64_t count, std::byte* to) {
      NarrowToBFloat16(from, count, reinterpret_cast<uint16_t*>(to));
    };
    convolution.Run({reinterpret_cast<const std::byte*>(input), sizeof(float), narrow}, [&](const SumBlock& block) {
      FinishSums(reinterpret_cast<const float*>(block.sums), block.stride, std::ssize(block.rows), block.columns,
                 out.At(block.rows[0], block.first_column));
    });
  };
}

}  // namespace tensorctl::cpu
