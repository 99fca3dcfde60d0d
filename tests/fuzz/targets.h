// What libFuzzer runs, and what the tests replay. All of it expects to be run from the repository's root.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/function_ref.h"

namespace tensorctl {

struct FuzzTarget {
  std::string_view name;
  // Throws an Error to refuse the input.
  void (*run)(std::string_view input);
  std::vector<std::string> (*seeds)();
  // Null for a target whose input is changed byte by byte.
  std::string (*mutate)(std::string_view input, uint32_t seed) = nullptr;
};

std::span<const FuzzTarget> ReaderTargets();
FuzzTarget GraphTarget();
std::vector<FuzzTarget> AllFuzzTargets();

// Its seeds, then the files of testdata/fuzz/NAME: further seeds, and inputs that once found a fault.
std::vector<std::string> CorpusOf(const FuzzTarget& target);

// False if it was refused, or ran out of memory. An internal error, and any other exception, is a fault and passes.
bool Accepts(FunctionRef<void()> action);

// A folder that lasts as long as the process.
const std::string& ScratchFolder();

}  // namespace tensorctl
