// Replays each fuzz target's corpus, with the inputs that once found a fault, and makes a short seeded pass.
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "lib/base/tensor.h"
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

  // Some take seconds to make.
  static const Inputs& Corpus() {
    static std::map<std::string_view, Inputs> made;
    Inputs& corpus = made[GetParam().name];
    if (corpus.empty()) corpus = CorpusOf(GetParam());
    return corpus;
  }
};

TEST_P(FuzzTargets, ReplayTheirCorpus) {
  size_t accepted = 0;
  for (const std::string& input : Corpus()) EXPECT_NO_THROW(accepted += Try(input) ? 1 : 0);
  EXPECT_GT(accepted, 0) << "no seed gets through the target";
}

TEST_P(FuzzTargets, WithstandASeededPass) {
  const Inputs& seeds = Corpus();
  const auto mutate = GetParam().mutate;
  for (uint32_t round = 0; round < (GetParam().name == "graph" ? 3000 : 300); ++round) {
    std::mt19937 random(round);
    const std::string& seed = seeds[random() % seeds.size()];
    const std::string changed = mutate != nullptr ? mutate(seed, round) : seed;
    EXPECT_NO_THROW(Try(changed != seed ? changed : ChangeBytes(seed, random))) << "round " << round;
  }
}

TEST(SmallRuns, RefuseManyBuffersThatAreEachSmallEnough) {
  const SmallRuns limit;
  std::vector<Tensor> kept;
  EXPECT_FALSE(Accepts([&] {
    while (kept.size() < 1000) kept.emplace_back(DType::kUInt8, Shape{1 << 20});
  }));
  EXPECT_NEAR(kept.size(), 256, 2);
}

INSTANTIATE_TEST_SUITE_P(Each, FuzzTargets, testing::ValuesIn(AllFuzzTargets()),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace tensorctl
