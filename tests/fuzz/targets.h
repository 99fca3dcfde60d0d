// What libFuzzer runs, and what the tests replay. All of it expects to be run from the repository's root.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/function_ref.h"

namespace tensorctl {

using Inputs = std::vector<std::string>;

struct FuzzTarget {
  std::string_view name;
  // Throws an Error to refuse the input.
  void (*run)(std::string_view input);
  Inputs (*seeds)();
  // A change that knows the input's structure. Null if there is none; bytes are changed in any case.
  std::string (*mutate)(std::string_view input, uint32_t seed) = nullptr;
  // A part of `run`, chosen by the input's hash, for a search that would rather try more inputs. May be null.
  void (*sample)(std::string_view input) = nullptr;
};

std::span<const FuzzTarget> ReaderTargets();
std::span<const FuzzTarget> LoweringTargets();
FuzzTarget GraphTarget();
std::vector<FuzzTarget> AllFuzzTargets();

// Its seeds, then the files of testdata/fuzz/NAME: further seeds, and inputs that once found a fault.
Inputs CorpusOf(const FuzzTarget& target);

// False if it was refused, or ran out of memory. An internal error, and any other exception, is a fault and passes.
bool Accepts(FunctionRef<void()> action);

// A folder that lasts as long as the process.
const std::string& ScratchFolder();
// Writes a file there, and returns its path.
std::string PutScratch(std::string_view name, std::string_view content);

std::string FileContent(const std::string& path);

}  // namespace tensorctl
