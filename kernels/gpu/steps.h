// A FloatProgram as a kernel runs it. A value is the result of the step before, an input that is read when it is
// needed, or in one of a few registers, so that none has to be in an array. lib/gpu/schedule.h makes the steps.
#pragma once

#include "kernels/gpu/functions.h"

namespace tensorctl::gpu {

inline constexpr int kRegisters = 4;

struct Source {
  enum Kind : uint8_t { kPrevious, kRegister, kInput };

  Kind kind = kPrevious;
  uint8_t index = 0;
};

struct alignas(8) Step {
  FloatFunction function;
  int8_t kept_in = -1;  // The register that also gets the result.
  Source first;
  Source second;
};

// Values that are chosen at run time, by comparing and not by indexing.
template <class T, int kCount>
class Registers {
 public:
  TENSORCTL_PORTABLE T Get(int index) const {
    T value = values_[0];
    TENSORCTL_UNROLLED
    for (int k = 1; k < kCount; ++k) value = Either(index == k, values_[k], value);
    return value;
  }
  TENSORCTL_PORTABLE void Set(int index, const T& value) {
    TENSORCTL_UNROLLED
    for (int k = 0; k < kCount; ++k) values_[k] = Either(index == k, value, values_[k]);
  }

 private:
  // By value, since a compiler makes a choice between places into an index again.
  TENSORCTL_PORTABLE static T Either(bool takes_first, T first, T second) {
    return T::Of([&](int j) {
      const float a = first.lane[j];
      const float b = second.lane[j];
      return takes_first ? a : b;
    });
  }

  T values_[kCount] = {};
};

// `read(k)` gives input k.
template <int kWidth, class Read>
TENSORCTL_PORTABLE Floats<kWidth> RunSteps(const Step* steps, int count, const Read& read) {
  Registers<Floats<kWidth>, kRegisters> registers;
  Floats<kWidth> result = {};
  const auto value_of = [&](Source source) -> Floats<kWidth> {
    if (source.kind == Source::kInput) return read(source.index);
    if (source.kind == Source::kRegister) return registers.Get(source.index);
    return result;
  };
  for (int k = 0; k < count; ++k) {
    const Step step = steps[k];
    result = Evaluate(step.function, value_of(step.first), value_of(step.second));
    if (step.kept_in >= 0) registers.Set(step.kept_in, result);
  }
  return result;
}

}  // namespace tensorctl::gpu
