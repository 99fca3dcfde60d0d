// The Philox 4x32-10 generator (Salmon et al., 2011): block n of a stream is a cipher of the number n,
// so any part of it can be computed without the rest.
#pragma once

#include <array>
#include <cstdint>

namespace tensorctl {

class Philox {
 public:
  using Block = std::array<uint32_t, 4>;

  Philox(uint64_t key, uint64_t counter_low, uint64_t counter_high)
      : key_(key), low_(counter_low), high_(counter_high) {}

  uint64_t key() const { return key_; }
  uint64_t counter_low() const { return low_; }
  uint64_t counter_high() const { return high_; }

  Philox Skipped(uint64_t blocks) const { return {key_, low_ + blocks, high_ + (low_ + blocks < low_ ? 1 : 0)}; }

  Block Next() {
    Block x = {Low(low_), High(low_), Low(high_), High(high_)};
    uint32_t key0 = Low(key_);
    uint32_t key1 = High(key_);
#pragma GCC unroll 10
    for (int round = 0; round < 10; ++round) {
      const uint64_t a = uint64_t{0xD2511F53} * x[0];
      const uint64_t b = uint64_t{0xCD9E8D57} * x[2];
      x = {High(b) ^ x[1] ^ key0, Low(b), High(a) ^ x[3] ^ key1, Low(a)};
      key0 += 0x9E3779B9;
      key1 += 0xBB67AE85;
    }
    *this = Skipped(1);
    return x;
  }

 private:
  static uint32_t Low(uint64_t x) { return static_cast<uint32_t>(x); }
  static uint32_t High(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

  uint64_t key_;
  uint64_t low_;
  uint64_t high_;
};

// A stream read one word at a time.
class PhiloxWords {
 public:
  explicit PhiloxWords(const Philox& stream) : stream_(stream) {}

  uint32_t operator()() {
    if (used_ == block_.size()) {
      block_ = stream_.Next();
      used_ = 0;
    }
    return block_[used_++];
  }

 private:
  Philox stream_;
  Philox::Block block_{};
  std::size_t used_ = 4;
};

}  // namespace tensorctl
