#include "kernels/cpu/requantizer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/cpu/epilogue.h"
#include "lib/base/dispatch.h"

namespace tensorctl::cpu {
namespace {

constexpr DTypeSet kRequantizedTypes{DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32};

}  // namespace

Requantizer::Requantizer(const std::vector<double>& scales, std::vector<int64_t> biases, Rounding rounding,
                         const QuantizedResult& result)
    : scales_(scales), multipliers_(scales.size()), biases_(std::move(biases)), rounding_(rounding), result_(result) {
  std::ranges::transform(scales, multipliers_.begin(), Multiplier::Of);
  has_vectors_ = PrepareVectors();
}

// The bias and both roundings become one addend, unless negative halves have to be told from positive ones. After a
// ReLU they need not be. When rounding once, a mantissa that is a little too large sends both kinds away from zero.
bool Requantizer::PrepareVectors() {
  const auto is_below_half = [](Multiplier by) { return by.exponent < 0 || by.mantissa == 0; };
  const auto is_narrow = [](int64_t bias) { return std::in_range<int32_t>(bias); };
  if (SizeOf(result_.dtype) != 1 || rounding_ == Rounding::kWide || !std::ranges::all_of(multipliers_, is_below_half) ||
      !std::ranges::all_of(biases_, is_narrow))
    return false;
  const bool has_halves = rounding_ == Rounding::kTwice && result_.lowest < result_.zero_point;
  const size_t room = scales_.size() + kMostLanes + 2;
  vectors_.mantissas.resize(room);
  vectors_.shifts.resize(room);
  vectors_.halves.resize(has_halves ? room : 0);
  for (std::vector<int64_t>& addends : vectors_.addends) addends.resize(room / 2);
  for (size_t i = 0; i < scales_.size(); ++i) {
    const int shift = std::max(multipliers_[i].right_shift(), 1);
    int64_t mantissa = multipliers_[i].mantissa;
    if (rounding_ == Rounding::kOnce && mantissa > 0)
      mantissa = Saturated<int32_t>(static_cast<int64_t>(std::ldexp(scales_[i], 31 + shift)) + 1);
    const int64_t half = int64_t{1} << (shift - 1);
    vectors_.mantissas[i] = static_cast<int32_t>(mantissa);
    vectors_.shifts[i] = has_halves ? shift : shift - 1;
    if (has_halves) vectors_.halves[i] = static_cast<int32_t>(half);
    vectors_.addends[i % 2][i / 2] =
        biases_[i] * mantissa + (rounding_ == Rounding::kTwice ? 1 << 30 : 0) + (has_halves ? 0 : half << 31);
  }
  return true;
}

int32_t Requantizer::Requantize(int64_t sum, int64_t column) const {
  sum += biases_[column];
  int64_t scaled = 0;
  if (rounding_ == Rounding::kOnce) {
    scaled = std::llround(std::clamp(static_cast<double>(sum) * scales_[column], -0x1p40, 0x1p40));
  } else {
    const Multiplier by = multipliers_[column];
    scaled = rounding_ == Rounding::kWide ? RescaleWide(sum, by) : Rescale(static_cast<int32_t>(sum), by);
  }
  return static_cast<int32_t>(std::clamp<int64_t>(scaled + result_.zero_point, result_.lowest, result_.highest));
}

void Requantizer::Write(const SumBlock& block, std::byte* out) const {
  const int64_t columns = std::ssize(scales_);
  if (has_vectors_) return RequantizeSums(block, vectors_, result_, out, columns);
  Dispatch<kRequantizedTypes>(result_.dtype, [&]<class T>() {
    for (int64_t r = 0; r < std::ssize(block.rows); ++r) {
      T* const to = reinterpret_cast<T*>(out) + block.rows[r] * columns + block.first_column;
      for (int64_t i = 0; i < block.columns; ++i)
        to[i] = static_cast<T>(Requantize(block.sums[r * block.stride + i], block.first_column + i));
    }
  });
}

void Requantizer::Write(std::span<const int64_t> sums, std::byte* out) const {
  const int64_t columns = std::ssize(scales_);
  Dispatch<kRequantizedTypes>(result_.dtype, [&]<class T>() {
    for (int64_t first = 0; first < std::ssize(sums); first += columns) {
      for (int64_t i = 0; i < columns; ++i)
        reinterpret_cast<T*>(out)[first + i] = static_cast<T>(Requantize(sums[first + i], i));
    }
  });
}

}  // namespace tensorctl::cpu
