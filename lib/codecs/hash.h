// The hashes that TensorFlow's ops are defined by. Models depend on their exact values.
#pragma once

#include <cstdint>
#include <string_view>

namespace tensorctl {

// FarmHash.
uint64_t Fingerprint64(std::string_view bytes);
// One fingerprint from two, which depends on their order.
uint64_t JoinFingerprints(uint64_t first, uint64_t second);

// MurmurHash64A with TensorFlow's seed.
uint64_t Murmur64(std::string_view bytes);

// SipHash-2-4.
uint64_t SipHash(uint64_t key_low, uint64_t key_high, std::string_view bytes);

}  // namespace tensorctl
