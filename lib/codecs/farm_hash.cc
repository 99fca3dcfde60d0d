// Fingerprint64 of FarmHash, by Geoff Pike, which is defined never to change. Few systems package the library.
#include <bit>
#include <cstring>
#include <utility>

#include "lib/codecs/hash.h"

namespace tensorctl {
namespace {

constexpr uint64_t kPrime0 = 0xc3a5c85c97cb3127;
constexpr uint64_t kPrime1 = 0xb492b66fbe98f273;
constexpr uint64_t kPrime2 = 0x9ae16a3b2f90404f;
constexpr size_t kBlock = 64;

struct Pair {
  uint64_t first = 0;
  uint64_t second = 0;
};

template <class T = uint64_t>
uint64_t Load(const char* at) {
  T word;
  std::memcpy(&word, at, sizeof(word));
  return word;
}

uint64_t ShiftMix(uint64_t x) { return x ^ x >> 47; }

uint64_t Join(Pair pair, uint64_t factor) {
  return ShiftMix((pair.second ^ ShiftMix((pair.first ^ pair.second) * factor)) * factor) * factor;
}

Pair Stir(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t salt) {
  return {std::rotr(a + b, 43) + std::rotr(c, 30) + d, a + std::rotr(b + salt, 18) + c};
}

uint64_t HashUpToOneBlock(const char* start, size_t size) {
  const char* end = start + size;
  const uint64_t factor = kPrime2 + 2 * size;
  if (size == 0) return kPrime2;
  if (size < 4) {
    const uint64_t front = Load<uint8_t>(start) + (Load<uint8_t>(start + size / 2) << 8);
    return ShiftMix(front * kPrime2 ^ (size + (Load<uint8_t>(end - 1) << 2)) * kPrime0) * kPrime2;
  }
  if (size < 8) return Join({size + (Load<uint32_t>(start) << 3), Load<uint32_t>(end - 4)}, factor);
  if (size <= 16) {
    const uint64_t front = Load(start) + kPrime2;
    const uint64_t back = Load(end - 8);
    return Join({std::rotr(back, 37) * factor + front, (std::rotr(front, 25) + back) * factor}, factor);
  }
  const uint64_t front = Load(start) * (size <= 32 ? kPrime1 : kPrime2);
  const Pair outer = Stir(front, Load(start + 8), Load(end - 8) * factor, Load(end - 16) * kPrime2, kPrime2);
  const uint64_t hash = Join(outer, factor);
  if (size <= 32) return hash;
  return Join(Stir(Load(start + 16) * factor, Load(start + 24), (outer.first + Load(end - 32)) * factor,
                   (hash + Load(end - 24)) * factor, front),
              factor);
}

Pair HashHalfBlock(const char* at, uint64_t a, uint64_t b) {
  a += Load(at);
  const uint64_t sum = a + Load(at + 8) + Load(at + 16);
  return {sum + Load(at + 24), std::rotr(b + a + Load(at + 24), 21) + std::rotr(sum, 44) + a};
}

struct State {
  uint64_t x;
  uint64_t y;
  uint64_t z;
  Pair v;
  Pair w;

  void Absorb(const char* block, uint64_t factor, uint64_t weight) {
    x = std::rotr(x + y + v.first + Load(block + 8), 37) * factor ^ w.second * weight;
    y = std::rotr(y + v.second + Load(block + 48), 42) * factor + v.first * weight + Load(block + 40);
    z = std::rotr(z + w.first, 33) * factor;
    v = HashHalfBlock(block, v.second * factor, x + w.first);
    w = HashHalfBlock(block + 32, z + w.second, y + Load(block + 16));
    std::swap(z, x);
  }
};

}  // namespace

uint64_t Fingerprint64(std::string_view bytes) {
  if (bytes.size() <= kBlock) return HashUpToOneBlock(bytes.data(), bytes.size());
  constexpr uint64_t kSeed = 81;
  State state{.x = kSeed * kPrime2 + Load(bytes.data()), .y = kSeed * kPrime1 + 113};
  state.z = ShiftMix(state.y * kPrime2 + 113) * kPrime2;
  for (size_t at = 0; at + kBlock < bytes.size(); at += kBlock) state.Absorb(&bytes[at], kPrime1, 1);

  // The last block overlaps the one before.
  auto& [x, y, z, v, w] = state;
  const uint64_t factor = kPrime1 + 2 * (z & 0xff);
  w.first += (bytes.size() - 1) % kBlock;
  v.first += w.first;
  w.first += v.first;
  state.Absorb(&bytes[bytes.size() - kBlock], factor, 9);
  return Join({Join({v.first, w.first}, factor) + ShiftMix(y) * kPrime0 + z, Join({v.second, w.second}, factor) + x},
              factor);
}

}  // namespace tensorctl
