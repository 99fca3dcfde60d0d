// The loop of the ops that turn each string into one element.
#pragma once

#include "lib/ops/op.h"

namespace tensorctl {

// `cost` is the rough number of cycles for one string.
template <class Function>
Kernel ForEachString(double cost, Function function) {
  return [cost, function](RunContext& r) {
    const auto* in = r.input(0).data<std::string>();
    auto* out = r.output(0).mutable_data<decltype(function(*in))>();
    ParallelFor(r.input(0).size(), cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = function(in[i]);
    });
  };
}

// The six of C's isspace.
constexpr bool IsSpace(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

}  // namespace tensorctl
