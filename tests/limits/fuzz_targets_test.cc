// Replays each fuzz target's corpus, with the inputs that once found a fault, and makes a short seeded pass.
#include <gtest/gtest.h>

#include <random>

#include "tests/fuzz/small_runs.h"
#include "tests/fuzz/targets.h"

namespace tensorctl {
namespace {

std::string ChangeBytes(std::string input, std::mt19937& random) {
  for (size_t left = 1 + random() % 3; left > 0 && !input.empty(); --left) {
    const size_t at = random() % input.size();
    const size_t length = random() % 8;
    const size_t kind = random() % 4;
    if (kind == 0) input.erase(at, length);
    if (kind == 1) input.insert(at, input.substr(random() % input.size(), length));
    if (kind > 1) input[at] = static_cast<char>(input[at] ^ 1 << length);
  }
  return input;
}

class FuzzTargets : public testing::TestWithParam<FuzzTarget> {
 protected:
  static bool Try(const std::string& input) {
    const SmallRuns limit;
    return Accepts([&] { GetParam().run(input); });
  }

  const std::vector<std::string> corpus_ = CorpusOf(GetParam());
};

TEST_P(FuzzTargets, ReplayTheirCorpus) {
  size_t accepted = 0;
  for (const std::string& input : corpus_) EXPECT_NO_THROW(accepted += Try(input) ? 1 : 0);
  EXPECT_GT(accepted, 0) << "no seed gets through the target";
}

TEST_P(FuzzTargets, WithstandASeededPass) {
  const std::vector<std::string> seeds = GetParam().seeds();
  const auto mutate = GetParam().mutate;
  for (uint32_t round = 0; round < (mutate != nullptr ? 3000 : 300); ++round) {
    std::mt19937 random(round);
    const std::string& seed = seeds[random() % seeds.size()];
    EXPECT_NO_THROW(Try(mutate != nullptr ? mutate(seed, round) : ChangeBytes(seed, random))) << "round " << round;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, FuzzTargets, testing::ValuesIn(AllFuzzTargets()),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace tensorctl
