// tensorctl_fuzz --target=NAME [libFuzzer's flags] FOLDER|FILE...
// An empty folder is first filled with the target's corpus.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "lib/base/error.h"
#include "lib/base/input_file.h"
#include "lib/base/output_file.h"
#include "lib/base/parallel.h"
#include "tests/fuzz/small_runs.h"
#include "tests/fuzz/targets.h"

namespace {

tensorctl::FuzzTarget target;

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

// ASan keeps the stack of every allocation for good, which costs a tenth of the time and ever more memory. To see where
// a report's memory came from, run its input again with ASAN_OPTIONS=malloc_context_size=30.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
const char* __asan_default_options() { return "malloc_context_size=0:quarantine_size_mb=64"; }

int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace tensorctl;
  const std::vector<std::string> arguments(*argv + 1, *argv + *argc);
  std::string names;
  for (const FuzzTarget& candidate : AllFuzzTargets()) {
    if (std::ranges::count(arguments, fmt::format("--target={}", candidate.name)) > 0) target = candidate;
    names += fmt::format(" {}", candidate.name);
  }
  if (target.run == nullptr) {
    std::fprintf(stderr, "--target=NAME must pick one of:%s\n", names.c_str());
    std::exit(2);
  }
  // The jobs of -fork get an empty folder too, and a list of inputs.
  const bool is_job = std::ranges::any_of(arguments, [](const auto& flag) { return flag.starts_with("-seed_inputs"); });
  if (const auto folder = std::ranges::find_if(arguments, IsFolder);
      !is_job && folder != arguments.end() && ListFolder(*folder).empty()) {
    int count = 0;
    for (const std::string& input : CorpusOf(target)) WriteFile(fmt::format("{}/seed-{}", *folder, count++), input);
  }
  // With so much coverage, weighing the corpus takes four fifths of the time, and each cache that grows starts a search
  // for leaks. Those are still reported at the end. A later flag wins.
  static std::vector<char*> flags = {**argv, const_cast<char*>("-entropic=0"), const_cast<char*>("-detect_leaks=0")};
  flags.insert(flags.end(), *argv + 1, *argv + *argc + 1);
  *argv = flags.data();
  *argc = static_cast<int>(flags.size()) - 1;
  SetThreadCount(1);
  // Archives are unpacked there, so that the target sees what leaves their folder.
  setenv("TMPDIR", ScratchFolder().c_str(), 1);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const tensorctl::SmallRuns limit;
  const auto run = target.sample != nullptr ? target.sample : target.run;
  tensorctl::Accepts([&] { run({reinterpret_cast<const char*>(data), size}); });
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  // Changed bytes find the words that a reader compares with, and the faults of its parser.
  if (target.mutate == nullptr || seed % 7 == 0) return LLVMFuzzerMutate(data, size, capacity);
  std::string changed(input);
  tensorctl::Accepts([&] {
    const tensorctl::SmallRuns limit;  // A few bytes can stand for a constant of gigabytes, which a change expands.
    changed = target.mutate(input, seed);
  });
  if (changed == input || changed.size() > capacity) return LLVMFuzzerMutate(data, size, capacity);
  return changed.copy(reinterpret_cast<char*>(data), capacity);
}

}  // extern "C"
