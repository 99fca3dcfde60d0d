// Random ops, which give TensorFlow's bits for the same seeds. Each distribution comes in three forms
// that differ only in where the Philox stream starts.
#include <numeric>

#include "lib/base/cast.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/random/stream.h"
#include "lib/ops/state/variable.h"

namespace tensorctl {
namespace {

void InferBoundedSamples(InferContext& c) {
  InferSamples(c);
  for (int back : {1, 2}) c.RequireScalar(c.num_inputs() - back);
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
