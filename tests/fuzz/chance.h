// A mutator's seeded choices, which favour the values that readers and kernels get wrong.
#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "lib/base/error.h"

namespace tensorctl {

class Chance {
 public:
  explicit Chance(uint32_t seed) : random_(seed) {}

  int64_t Below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  bool OneIn(int64_t count) { return Below(count) == 0; }

  template <class Range>
  auto Pick(Range& range) -> decltype(*std::begin(range)) {
    Require(std::size(range) > 0, "there is nothing to pick from");
    return std::begin(range)[Below(std::ssize(range))];
  }

  int64_t AnyInt();
  double AnyFloat();
  std::string ChangedText(std::string text);

 private:
  std::mt19937 random_;
};

}  // namespace tensorctl
