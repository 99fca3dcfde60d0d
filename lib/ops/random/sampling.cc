// Random ops, which give TensorFlow's bits for the same seeds. Each distribution comes in three forms
// that differ only in where the Philox stream starts.
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "lib/base/cast.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/op.h"
#include "lib/ops/random/philox.h"
#include "lib/ops/state/variable.h"

namespace tensorctl {
namespace {

// The variant of an op. The input that it names comes just before minval and maxval, or else last.
enum Seeding {
  kSeedAttrs,  // The stream goes on from run to run.
  kSeedInput,
  kKeyAndCounter,
};

constexpr int32_t kPhiloxAlgorithm = 1;
constexpr int32_t kAnyAlgorithm = 3;
// TensorFlow sets this much of the stream aside for each element, however little it uses.
constexpr uint64_t kReserve = 256;

void RequirePhilox(const Tensor& algorithm) {
  const int64_t id = algorithm.ToInt();
  if (id != kPhiloxAlgorithm && id != kAnyAlgorithm)
    FailUnsupported("random algorithm {} is not supported: only Philox (1) is", id);
}

uint64_t Joined(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }

Philox FromSeed(const Tensor& seed) {
  constexpr uint64_t kScramblingKey = 0x02461e293ec8f720;
  const std::vector<int64_t> words = seed.ToInts();
  const Philox::Block mixed = Philox(kScramblingKey, words[0], words[1]).Next();
  return {Joined(mixed[0], mixed[1]), 0, Joined(mixed[2], mixed[3])};
}

struct StreamPosition : Object {
  std::atomic<uint64_t> blocks = 0;
};

class StreamSource {
 public:
  explicit StreamSource(const PrepareContext& c)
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

  Philox Take(const RunContext& r, uint64_t blocks) const {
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

 private:
  int seeding_;
  std::string name_;
  int input_ = 0;
  Philox start_{0, 0, 0};
};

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
  c.set_shape(0, c.ShapeFromValue(0));
}

void InferBoundedSamples(InferContext& c) {
  InferSamples(c);
  for (int back : {1, 2}) c.RequireScalar(c.num_inputs() - back);
}

// In [0, 1): random fraction bits under the exponent of 1.
template <class T>
T Uniform(PhiloxWords& words) {
  const uint32_t word = words();
  if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(Joined(words(), 0x3ff00000 | (word & 0xfffff))) - 1;
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(0x3f800000 | (word & 0x7fffff)) - 1;
  } else {
    constexpr int kFractionBits = std::is_same_v<T, Float16> ? 10 : 7;
    return T(static_cast<float>(word % (1 << kFractionBits)) / (1 << kFractionBits));
  }
}

// The Box-Muller transform.
template <class T>
std::array<T, 2> NormalPair(PhiloxWords& words) {
  const T radius = std::sqrt(-2 * std::log(std::max(Uniform<T>(words), static_cast<T>(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * Uniform<T>(words));
  return {std::sin(angle) * radius, std::cos(angle) * radius};
}

// Elements are made in groups that one block would fill. Group g starts at block g * blocks_per_group, and
// `draw(words, group)` fills it.
template <class T, class Draw>
void FillGroups(const Philox& stream, uint64_t blocks_per_group, Tensor& tensor, Draw draw) {
  constexpr int64_t kGroup = sizeof(T) == 8 ? 2 : 4;
  T* out = tensor.mutable_data<T>();
  const int64_t size = tensor.size();
  ParallelFor(CeilDiv(size, kGroup), 100, [&](int64_t begin, int64_t end) {
    std::array<T, kGroup> group{};
    for (int64_t g = begin; g < end; ++g) {
      PhiloxWords words(stream.Skipped(g * blocks_per_group));
      draw(words, group);
      for (int64_t i = 0; i < std::min(kGroup, size - g * kGroup); ++i) out[g * kGroup + i] = group[i];
    }
  });
}

Kernel UniformCpu(const PrepareContext& c) {
  return [source = StreamSource(c)](RunContext& r) {
    Tensor& out = r.output(0);
    Dispatch<kFloats | kHalves>(out.dtype(), [&]<class T>() {
      FillGroups<T>(source.Take(r, out.size() * kReserve), 1, out, [](PhiloxWords& words, auto& group) {
        for (T& value : group) value = Uniform<T>(words);
      });
    });
  };
}

template <bool kTruncated>
Kernel NormalCpu(const PrepareContext& c) {
  return [source = StreamSource(c)](RunContext& r) {
    Tensor& out = r.output(0);
    Dispatch<kFloats>(out.dtype(), [&]<class T>() {
      const uint64_t blocks_per_group = kTruncated ? kReserve * 4 / sizeof(T) : 1;
      FillGroups<T>(source.Take(r, out.size() * kReserve), blocks_per_group, out, [](PhiloxWords& words, auto& group) {
        for (size_t filled = 0; filled < group.size();) {
          for (const T value : NormalPair<T>(words)) {
            if (filled < group.size() && (!kTruncated || std::abs(value) < 2)) group[filled++] = value;
          }
        }
      });
    });
  };
}

template <bool kBounded>
Kernel IntegersCpu(const PrepareContext& c) {
  return [source = StreamSource(c)](RunContext& r) {
    Tensor& out = r.output(0);
    if (out.size() == 0) return;
    const int64_t min = kBounded ? r.input(r.num_inputs() - 2).ToInt() : 0;
    const int64_t max = kBounded ? r.input(r.num_inputs() - 1).ToInt() : 0;
    const bool ordered =
        out.dtype() == DType::kUInt64 ? static_cast<uint64_t>(min) < static_cast<uint64_t>(max) : min < max;
    Require(!kBounded || ordered, "minval is {}, but must be below maxval, which is {}", min, max);
    const auto fill = [&]<class T>(T range) {
      FillGroups<T>(source.Take(r, out.size() * kReserve), 1, out, [&](PhiloxWords& words, auto& group) {
        for (T& value : group) {
          value = words();
          if (sizeof(T) == 8) value = Joined(value, words());
          if (kBounded) value = min + value % range;
        }
      });
    };
    out.element_size() == 8 ? fill(static_cast<uint64_t>(max - min)) : fill(static_cast<uint32_t>(max - min));
  };
}

void InferMultinomial(InferContext& c) {
  CheckSeeding(c);
  c.RequireScalar(1);
  const Shape logits = c.ShapeOfRank(0, 2);
  Require(logits[1] != 0, "logits has shape {}, and so no classes", logits);
  c.set_shape(0, {logits[0], c.ShapeFromValue(1)[0]});
}

Kernel MultinomialCpu(const PrepareContext& c) {
  return [source = StreamSource(c)](RunContext& r) {
    const Tensor logits = Cast(r.input(0), DType::kFloat64);
    Tensor samples(DType::kInt64, r.output(0).shape());
    const int64_t words_per_row = CeilDiv(samples.dim(1), 4) * (r.input(0).dtype() == DType::kFloat64 ? 8 : 4);
    PhiloxWords words(source.Take(r, samples.dim(0) * words_per_row * kReserve));
    std::vector<double> cumulative(logits.dim(1));
    auto* out = samples.mutable_data<int64_t>();
    for (int64_t row = 0; row < logits.dim(0); ++row) {
      const auto values = logits.values<double>().subspan(row * logits.dim(1), logits.dim(1));
      double most = std::numeric_limits<double>::lowest();
      for (double value : values) most = std::isfinite(value) ? std::max(most, value) : most;
      double total = 0;
      for (size_t i = 0; i < values.size(); ++i)
        cumulative[i] = total += std::isfinite(values[i]) ? std::exp(values[i] - most) : 0;
      for (int64_t i = 0; i < samples.dim(1); ++i) {
        *out++ = std::ranges::upper_bound(cumulative, Uniform<double>(words) * total) - cumulative.begin();
      }
    }
    CastElements(samples, r.output(0));
  };
}

void InferShuffle(InferContext& c) {
  CheckSeeding(c);
  InferSameShape(c);
}

Kernel ShuffleCpu(const PrepareContext& c) {
  return [source = StreamSource(c)](RunContext& r) {
    const Tensor& in = r.input(0);
    if (in.size() <= 1 || in.dim(0) <= 1) return r.set_output(0, in);
    const int64_t rows = in.dim(0);
    PhiloxWords words(source.Take(r, CeilDiv(rows - 1, 4)));
    std::vector<int64_t> order(rows);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = 0; i + 1 < rows; ++i) std::swap(order[i], order[i + words() % (rows - i)]);
    const int64_t width = in.size() / rows;
    for (int64_t i = 0; i < rows; ++i) CopyElements(in, order[i] * width, r.output(0), i * width, width);
  };
}

// The outputs are a key and a counter, an algorithm, or all three.
void InferKeyCounter(InferContext& c) {
  InferScalars(c);
  if (c.num_inputs() == 0) return;
  RequireSeedShape(c, 0);
  c.set_shape(0, {1});
  c.set_shape(1, {2});
}

Kernel KeyCounterCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    if (r.num_outputs() != 2) r.set_output(r.num_outputs() - 1, Tensor::Scalar(kPhiloxAlgorithm));
    if (r.num_inputs() == 0) return;
    const Philox stream = FromSeed(r.input(0));
    r.set_output(0, Tensor::Vector<uint64_t>({stream.key()}));
    r.set_output(1, Tensor::Vector<uint64_t>({stream.counter_low(), stream.counter_high()}));
  };
}

void InferSkip(InferContext& c) {
  for (int i : {1, 2}) c.RequireScalar(i);
  if (c.num_outputs() > 0) c.set_shape(0, {3});
}

// The variable of a tf.random.Generator holds the counter's two words, then the key.
Kernel SkipCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    RequirePhilox(r.input(1));
    ObjectOf<Variable>(r.input(0), "a variable").Update([&](Tensor& state) {
      Require(state.dtype() == DType::kInt64 && state.rank() == 1 && state.size() >= 3,
              "the generator's state is {} {}, but must be int64 [3]", state.dtype(), state.shape());
      if (r.num_outputs() > 0) CopyElements(state, 0, r.output(0), 0, 3);
      auto* words = state.mutable_data<uint64_t>();
      const Philox next = Philox(words[2], words[0], words[1]).Skipped(r.input(2).ToInt() * kReserve);
      words[0] = next.counter_low();
      words[1] = next.counter_high();
    });
  };
}

constexpr uint32_t kDraws = kStateful | kRandom;

constexpr OpDef kOps[] = {
    {.name = "RandomUniform",
     .inputs = "shape: T",
     .outputs = "output: dtype",
     .attrs = "seed: int = 0; seed2: int = 0; dtype: {floats}; T: {index}",
     .infer = InferSamples,
     .cpu = UniformCpu,
     .traits = kDraws,
     .variant = kSeedAttrs},
    {.name = "StatelessRandomUniform",
     .inputs = "shape: T; seed: Tseed",
     .outputs = "output: dtype",
     .attrs = "dtype: {floats} = float32; T: {index} = int32; Tseed: {index} = int64",
     .infer = InferSamples,
     .cpu = UniformCpu,
     .variant = kSeedInput},
    {.name = "StatelessRandomUniformV2",
     .inputs = "shape: Tshape; key: uint64; counter: uint64; alg: int32",
     .outputs = "output: dtype",
     .attrs = "dtype: {floats} = float32; Tshape: {index} = int32",
     .infer = InferSamples,
     .cpu = UniformCpu,
     .variant = kKeyAndCounter},
    {.name = "RandomStandardNormal",
     .inputs = "shape: T",
     .outputs = "output: dtype",
     .attrs = "seed: int = 0; seed2: int = 0; dtype: {floats}; T: {index}",
     .infer = InferSamples,
     .cpu = NormalCpu<false>,
     .traits = kDraws | kWidensHalves,
     .variant = kSeedAttrs},
    {.name = "StatelessRandomNormal",
     .inputs = "shape: T; seed: Tseed",
     .outputs = "output: dtype",
     .attrs = "dtype: {floats} = float32; T: {index} = int32; Tseed: {index} = int64",
     .infer = InferSamples,
     .cpu = NormalCpu<false>,
     .traits = kWidensHalves,
     .variant = kSeedInput},
    {.name = "StatelessRandomNormalV2",
     .inputs = "shape: Tshape; key: uint64; counter: uint64; alg: int32",
     .outputs = "output: dtype",
     .attrs = "dtype: {floats} = float32; Tshape: {index} = int32",
     .infer = InferSamples,
     .cpu = NormalCpu<false>,
     .traits = kWidensHalves,
     .variant = kKeyAndCounter},
    {.name = "TruncatedNormal",
     .inputs = "shape: T",
     .outputs = "output: dtype",
     .attrs = "seed: int = 0; seed2: int = 0; dtype: {floats}; T: {index}",
     .infer = InferSamples,
     .cpu = NormalCpu<true>,
     .traits = kDraws | kWidensHalves,
     .variant = kSeedAttrs},
    {.name = "StatelessTruncatedNormal",
     .inputs = "shape: T; seed: Tseed",
     .outputs = "output: dtype",
     .attrs = "dtype: {floats} = float32; T: {index} = int32; Tseed: {index} = int64",
     .infer = InferSamples,
     .cpu = NormalCpu<true>,
     .traits = kWidensHalves,
     .variant = kSeedInput},
    {.name = "StatelessTruncatedNormalV2",
     .inputs = "shape: Tshape; key: uint64; counter: uint64; alg: int32",
     .outputs = "output: dtype",
     .attrs = "dtype: {floats} = float32; Tshape: {index} = int32",
     .infer = InferSamples,
     .cpu = NormalCpu<true>,
     .traits = kWidensHalves,
     .variant = kKeyAndCounter},
    {.name = "RandomUniformInt",
     .inputs = "shape: T; minval: Tout; maxval: Tout",
     .outputs = "output: Tout",
     .attrs = "seed: int = 0; seed2: int = 0; Tout: {index}; T: {index}",
     .infer = InferBoundedSamples,
     .cpu = IntegersCpu<true>,
     .traits = kDraws,
     .variant = kSeedAttrs},
    {.name = "StatelessRandomUniformInt",
     .inputs = "shape: T; seed: Tseed; minval: dtype; maxval: dtype",
     .outputs = "output: dtype",
     .attrs = "dtype: {index}; T: {index}; Tseed: {index} = int64",
     .infer = InferBoundedSamples,
     .cpu = IntegersCpu<true>,
     .variant = kSeedInput},
    {.name = "StatelessRandomUniformIntV2",
     .inputs = "shape: Tshape; key: uint64; counter: uint64; alg: int32; minval: dtype; maxval: dtype",
     .outputs = "output: dtype",
     .attrs = "dtype: {index, uint32, uint64}; Tshape: {index} = int32",
     .infer = InferBoundedSamples,
     .cpu = IntegersCpu<true>,
     .variant = kKeyAndCounter},
    {.name = "StatelessRandomUniformFullInt",
     .inputs = "shape: T; seed: Tseed",
     .outputs = "output: dtype",
     .attrs = "dtype: {index, uint32, uint64} = uint64; T: {index} = int32; Tseed: {index, uint32, uint64} = int64",
     .infer = InferSamples,
     .cpu = IntegersCpu<false>,
     .variant = kSeedInput},
    {.name = "StatelessRandomUniformFullIntV2",
     .inputs = "shape: Tshape; key: uint64; counter: uint64; alg: int32",
     .outputs = "output: dtype",
     .attrs = "dtype: {index, uint32, uint64} = uint64; Tshape: {index} = int32",
     .infer = InferSamples,
     .cpu = IntegersCpu<false>,
     .variant = kKeyAndCounter},
    {.name = "Multinomial",
     .inputs = "logits: T; num_samples: int32",
     .outputs = "output: output_dtype",
     .attrs = "seed: int = 0; seed2: int = 0; T: {real}; output_dtype: {index} = int64",
     .infer = InferMultinomial,
     .cpu = MultinomialCpu,
     .traits = kDraws,
     .variant = kSeedAttrs},
    {.name = "StatelessMultinomial",
     .inputs = "logits: T; num_samples: int32; seed: Tseed",
     .outputs = "output: output_dtype",
     .attrs = "T: {real}; Tseed: {index} = int64; output_dtype: {index} = int64",
     .infer = InferMultinomial,
     .cpu = MultinomialCpu,
     .variant = kSeedInput},
    {.name = "RandomShuffle",
     .inputs = "value: T",
     .outputs = "output: T",
     .attrs = "seed: int = 0; seed2: int = 0; T: type",
     .infer = InferShuffle,
     .cpu = ShuffleCpu,
     .traits = kDraws,
     .variant = kSeedAttrs},
    {.name = "StatelessShuffle",
     .inputs = "value: T; key: uint64; counter: uint64; alg: int32",
     .outputs = "output: T",
     .attrs = "T: type",
     .infer = InferShuffle,
     .cpu = ShuffleCpu,
     .variant = kKeyAndCounter},
    {.name = "StatelessRandomGetKeyCounter",
     .inputs = "seed: Tseed",
     .outputs = "key: uint64; counter: uint64",
     .attrs = "Tseed: {index} = int64",
     .infer = InferKeyCounter,
     .cpu = KeyCounterCpu},
    {.name = "StatelessRandomGetKeyCounterAlg",
     .inputs = "seed: Tseed",
     .outputs = "key: uint64; counter: uint64; alg: int32",
     .attrs = "Tseed: {index} = int64",
     .infer = InferKeyCounter,
     .cpu = KeyCounterCpu},
    {.name = "StatelessRandomGetAlg", .outputs = "alg: int32", .infer = InferKeyCounter, .cpu = KeyCounterCpu},
    {.name = "RngReadAndSkip",
     .inputs = "resource: resource; alg: int32; delta: uint64",
     .outputs = "value: int64",
     .infer = InferSkip,
     .cpu = SkipCpu,
     .traits = kWritesState},
    {.name = "RngSkip",
     .inputs = "resource: resource; algorithm: int64; delta: int64",
     .infer = InferSkip,
     .cpu = SkipCpu,
     .traits = kWritesState},
};

}  // namespace

std::span<const OpDef> RandomOps() { return kOps; }

}  // namespace tensorctl
