// TensorFlow's CPU kernels treat subnormal floats as zero. Doing the same gives its answers, and avoids
// arithmetic that is many times slower.
#pragma once

#include <cstdint>

namespace tensorctl {

// Sets the calling thread's mode for as long as it lives.
class SubnormalMode {
 public:
  explicit SubnormalMode(bool flush);
  SubnormalMode(const SubnormalMode&) = delete;
  ~SubnormalMode();

  static bool IsFlushing();

 private:
  uint32_t previous_;
};

}  // namespace tensorctl
