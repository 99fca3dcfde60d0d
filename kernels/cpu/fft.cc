// Stockham's stages take time in proportion to the length's prime factors. A length with a large one goes through
// Bluestein's identity, which turns the transform into a convolution of any convenient length.
#include "kernels/cpu/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "lib/base/error.h"
#include "lib/base/memory_limit.h"
#include "lib/base/parallel.h"
#include "lib/base/shape.h"

namespace tensorctl::cpu {
namespace {

using Complex = std::complex<double>;

// Returns what is left of the length.
int64_t Factorize(int64_t length, std::vector<int>& radices) {
  radices.clear();
  for (; length > 1 && length % 4 == 0; length /= 4) radices.push_back(4);
  for (int radix = 2; radix <= kLargestRadix; ++radix) {
    for (; length > 1 && length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length;
}

// A few more cache lines keep the four arrays off one cache set.
int64_t ArrayDoubles(int64_t values) { return values / 8 * 8 + 40; }

}  // namespace

Complex RootOfUnity(int64_t k, int64_t n) {
  const int64_t quarters = 4 * k / n;
  Complex root =
      std::polar(1.0, -std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / static_cast<double>(n));
  for (int64_t i = 0; i < quarters; ++i) root = {root.imag(), -root.real()};
  return root;
}

Fft::Fft(int64_t length) : length_(length), padded_(length) {
  Require(length < int64_t{1} << 29, "a transform of length {} is past the limit of 2^29", length);
  if (Factorize(length, radices_) > 1) {
    padded_ = static_cast<int64_t>(std::bit_ceil(static_cast<size_t>(2 * length - 1)));
    Factorize(padded_, radices_);
  }
  RequireMemory(padded_ * sizeof(Complex));
  roots_.reserve(padded_);
  for (int64_t k = 0; k < padded_; ++k) roots_.push_back(RootOfUnity(k, padded_));
  if (padded_ == length) return;
  FftBatch filter(*this, 1);
  for (int64_t k = 0; k < padded_; ++k) filter.Set(0, k, 0);
  for (int64_t k = 0; k < length; ++k) {
    chirp_.push_back(RootOfUnity(k * k % (2 * length), 2 * length));
    filter.Set(0, k, std::conj(chirp_[k]));
    filter.Set(0, (padded_ - k) % padded_, std::conj(chirp_[k]));
  }
  filter.RunStages();
  // Conjugated and scaled for the inverse transform that follows it.
  for (int64_t k = 0; k < padded_; ++k)
    chirp_spectrum_.push_back(std::conj(filter.Get(0, k)) / static_cast<double>(padded_));
}

int64_t Fft::BatchSize() const { return padded_ <= 64 ? kLargestBatch : padded_ <= 1 << 13 ? 8 : 1; }

void Fft::ForEachBatch(int64_t signals, double moving_cycles,
                       FunctionRef<void(FftBatch&, int64_t, int64_t)> visit) const {
  const int64_t most = BatchSize();
  const double cost = static_cast<double>(most * length_) * (moving_cycles + std::log2(length_ + 1) / 2);
  ParallelFor(CeilDiv(signals, most), cost, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * most; first < std::min(end * most, signals); first += most) {
      const int64_t count = std::min(most, signals - first);
      FftBatch batch(*this, count);
      visit(batch, first, count);
    }
  });
}

FftBatch::FftBatch(const Fft& fft, int64_t count)
    : fft_(fft), count_(count), room_(8 * ArrayDoubles(fft.padded_ * count)) {
  auto* const doubles = reinterpret_cast<double*>(room_.data());
  const int64_t size = ArrayDoubles(fft.padded_ * count);
  values_ = {doubles, doubles + size};
  spare_ = {doubles + 2 * size, doubles + 3 * size};
}

void FftBatch::RunStages() {
  int64_t done = 1;
  for (const int radix : fft_.radices_) {
    RunButterflies({values_, spare_, radix, fft_.padded_ / done / radix, done * count_, fft_.roots_.data(), done});
    std::swap(values_, spare_);
    done *= radix;
  }
}

void FftBatch::Multiply(const std::vector<Complex>& factors, bool conjugates) const {
  for (int64_t k = 0; k < std::ssize(factors); ++k) {
    for (int64_t i = 0; i < count_; ++i) Set(i, k, (conjugates ? std::conj(Get(i, k)) : Get(i, k)) * factors[k]);
  }
}

void FftBatch::Forward() {
  if (fft_.chirp_.empty()) return RunStages();
  Multiply(fft_.chirp_, false);
  for (double* part : {values_.real, values_.imag})
    std::fill(part + fft_.length_ * count_, part + fft_.padded_ * count_, 0);
  RunStages();
  // The inverse is the forward transform between two conjugations.
  Multiply(fft_.chirp_spectrum_, true);
  RunStages();
  Multiply(fft_.chirp_, true);
}

}  // namespace tensorctl::cpu
