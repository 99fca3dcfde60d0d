#include "lib/codecs/hash.h"

#include <bit>

namespace tensorctl {
namespace {

constexpr uint64_t kMurmurFactor = 0xc6a4a7935bd1e995;

uint64_t ShiftMix(uint64_t x) { return x ^ x >> 47; }

// Takes up to 8 bytes off the front, as a little-endian number.
uint64_t TakeWord(std::string_view& bytes) {
  uint64_t word = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&word), sizeof(word)));
  return word;
}

uint64_t MurmurStep(uint64_t hash, uint64_t word) {
  return (hash ^ ShiftMix(word * kMurmurFactor) * kMurmurFactor) * kMurmurFactor;
}

}  // namespace

uint64_t JoinFingerprints(uint64_t first, uint64_t second) {
  return ShiftMix(ShiftMix(MurmurStep(first ^ kMurmurFactor, second)) * kMurmurFactor);
}

uint64_t Murmur64(std::string_view bytes) {
  uint64_t hash = 0xdecafcaffe ^ bytes.size() * kMurmurFactor;
  while (bytes.size() >= 8) hash = MurmurStep(hash, TakeWord(bytes));
  if (!bytes.empty()) hash = (hash ^ TakeWord(bytes)) * kMurmurFactor;
  return ShiftMix(ShiftMix(hash) * kMurmurFactor);
}

uint64_t SipHash(uint64_t key_low, uint64_t key_high, std::string_view bytes) {
  uint64_t v0 = key_low ^ 0x736f6d6570736575;
  uint64_t v1 = key_high ^ 0x646f72616e646f6d;
  uint64_t v2 = key_low ^ 0x6c7967656e657261;
  uint64_t v3 = key_high ^ 0x7465646279746573;
  const auto mix = [](uint64_t& sum, uint64_t& other, int rotation) {
    sum += other;
    other = std::rotl(other, rotation) ^ sum;
  };
  const auto rounds = [&](int count) {
    for (int i = 0; i < count; ++i) {
      mix(v0, v1, 13);
      mix(v2, v3, 16);
      v0 = std::rotl(v0, 32);
      mix(v2, v1, 17);
      mix(v0, v3, 21);
      v2 = std::rotl(v2, 32);
    }
  };
  const auto absorb = [&](uint64_t word) {
    v3 ^= word;
    rounds(2);
    v0 ^= word;
  };
  const uint64_t length = bytes.size();
  while (bytes.size() >= 8) absorb(TakeWord(bytes));
  absorb(TakeWord(bytes) | length << 56);
  v2 ^= 0xff;
  rounds(4);
  return v0 ^ v1 ^ v2 ^ v3;
}

}  // namespace tensorctl
