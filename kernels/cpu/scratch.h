// Working memory for the span of one call. It is kept for later calls, so a warm run allocates nothing.
#pragma once

#include <cstdint>

#include "lib/base/pages.h"

namespace tensorctl::cpu {

// Uninitialized. Those of one thread end in the reverse order of their making.
class Scratch {
 public:
  explicit Scratch(int64_t floats);
  Scratch(const Scratch&) = delete;
  ~Scratch();

  float* data() const { return data_; }

 private:
  float* data_;
};

}  // namespace tensorctl::cpu
