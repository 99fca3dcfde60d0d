#include "lib/ops/random/stream.h"

#include <atomic>

#include "lib/ops/core/environment.h"

namespace tensorctl {
namespace {

constexpr int32_t kAnyAlgorithm = 3;

struct StreamPosition : Forkable {
  Handle Fork() const override {
    auto fork = std::make_shared<StreamPosition>();
    fork->blocks = blocks.load();
    return fork;
  }

  std::atomic<uint64_t> blocks = 0;
};

}  // namespace

void RequirePhilox(const Tensor& algorithm) {
  const int64_t id = algorithm.ToInt();
  if (id != kPhiloxAlgorithm && id != kAnyAlgorithm)
    FailUnsupported("random algorithm {} is not supported: only Philox (1) is", id);
}

Philox FromSeed(const Tensor& seed) {
  constexpr uint64_t kScramblingKey = 0x02461e293ec8f720;
  const std::vector<int64_t> words = seed.ToInts();
  const Philox::Block mixed = Philox(kScramblingKey, words[0], words[1]).Next();
  return {Joined(mixed[0], mixed[1]), 0, Joined(mixed[2], mixed[3])};
}

StreamSource::StreamSource(const PrepareContext& c)
    : seeding_(c.op().variant), name_("random stream of " + c.node().name) {
  if (seeding_ != kSeedAttrs) {
    input_ = c.InputsNamed(seeding_ == kSeedInput ? "seed" : "key").begin;
    return;
  }
  start_ = Philox(c.attrs().Int("seed"), 0, c.attrs().Int("seed2"));
  if (start_.key() != 0 || start_.counter_high() != 0) return;
  uint64_t name_hash = 0xcbf29ce484222325;  // FNV-1a, which is the same everywhere.
  for (const unsigned char byte : c.node().name) name_hash = (name_hash ^ byte) * 0x100000001b3;
  start_ = Philox(c.environment().seed, 0, name_hash);
}

Philox StreamSource::Take(const RunContext& r, uint64_t blocks) const {
  if (seeding_ == kSeedInput) return FromSeed(r.input(input_));
  if (seeding_ == kKeyAndCounter) {
    RequirePhilox(r.input(input_ + 2));
    const auto* counter = r.input(input_ + 1).data<uint64_t>();
    return {r.input(input_).scalar<uint64_t>(), counter[0], counter[1]};
  }
  const auto position =
      r.resources().FindOrMake<StreamPosition>(name_, [] { return std::make_shared<StreamPosition>(); });
  return start_.Skipped(position->blocks.fetch_add(blocks));
}

void RequireSeedShape(const InferContext& c, int i) {
  Require(Compatible(c.shape(i), {2}), "seed has shape {}, but must have [2]", c.shape(i));
}

void CheckSeeding(const InferContext& c) {
  if (c.op().variant == kSeedInput) RequireSeedShape(c, c.InputsNamed("seed").begin);
  if (c.op().variant != kKeyAndCounter) return;
  const int key = c.InputsNamed("key").begin;
  const int64_t counter = c.ShapeOfRank(key + 1, 1)[0];
  Require(Compatible(c.shape(key), {1}) && (counter == kUnknownDim || counter >= 2),
          "key and counter have shapes {} and {}, but must have [1] and [2]", c.shape(key), c.shape(key + 1));
  c.RequireScalar(key + 2);
}

void InferSamples(InferContext& c) {
  CheckSeeding(c);
  c.ShapeOfRank(0, 1);
  c.set_shape(0, c.ShapeFromValue(0));
}

}  // namespace tensorctl
