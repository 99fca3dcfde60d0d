// Hash buckets and fingerprints.
#include "lib/base/stored_tensor.h"
#include "lib/codecs/hash.h"
#include "lib/ops/strings/each.h"

namespace tensorctl {
namespace {

template <class Hash>
Kernel Buckets(const PrepareContext& c, const Hash& hash) {
  return ForEachString(40, [hash, buckets = static_cast<uint64_t>(c.attrs().Int("num_buckets"))](
                               const std::string& text) { return static_cast<int64_t>(hash(text) % buckets); });
}

Kernel MurmurBucketsCpu(const PrepareContext& c) { return Buckets(c, Murmur64); }
Kernel FastBucketsCpu(const PrepareContext& c) { return Buckets(c, Fingerprint64); }

Kernel StrongBucketsCpu(const PrepareContext& c) {
  const std::vector<int64_t> key = c.attrs().Ints("key");
  Require(key.size() == 2, "key is {}, but must have two numbers", ListText(key));
  return Buckets(c, [key](std::string_view text) { return SipHash(key[0], key[1], text); });
}

void InferFingerprint(InferContext& c) {
  Require(!kHandles.contains(c.dtype(0)), "a {} has no fingerprint", c.dtype(0));
  c.RequireScalar(1);
  if (const Tensor* method = c.value(1)) {
    Require(method->scalar<std::string>() == "farmhash64", "method is \"{}\", but must be farmhash64",
            method->scalar<std::string>());
  }
  c.set_shape(0, {c.ShapeOfRankBetween(0, 1)[0], sizeof(uint64_t)});
}

// A row of several strings is fingerprinted by way of their own fingerprints.
Kernel FingerprintCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    Tensor data = r.input(0);
    const int64_t rows = data.dim(0);
    const auto as_output = [&](const Tensor& hashes) {
      r.set_output(0, hashes.Reinterpreted(DType::kUInt8, {rows, sizeof(uint64_t)}));
    };
    if (data.dtype() == DType::kString) {
      data = Tensor(DType::kUInt64, {data.size()});
      std::ranges::transform(r.input(0).values<std::string>(), data.mutable_data<uint64_t>(), Fingerprint64);
      if (data.size() == rows) return as_output(data);
    }
    const std::string_view bytes = ElementBytes(data);
    const size_t width = bytes.size() / rows;
    Tensor hashes(DType::kUInt64, {rows});
    for (int64_t i = 0; i < rows; ++i)
      hashes.mutable_data<uint64_t>()[i] = Fingerprint64(bytes.substr(i * width, width));
    as_output(hashes);
  };
}

constexpr OpDef kOps[] = {
    {.name = "StringToHashBucket",
     .inputs = "string_tensor: string",
     .outputs = "output: int64",
     .attrs = "num_buckets: int >= 1",
     .infer = InferSameShape,
     .cpu = MurmurBucketsCpu},
    {.name = "StringToHashBucketFast",
     .inputs = "input: string",
     .outputs = "output: int64",
     .attrs = "num_buckets: int >= 1",
     .infer = InferSameShape,
     .cpu = FastBucketsCpu},
    {.name = "StringToHashBucketStrong",
     .inputs = "input: string",
     .outputs = "output: int64",
     .attrs = "num_buckets: int >= 1; key: list(int)",
     .infer = InferSameShape,
     .cpu = StrongBucketsCpu},
    {.name = "Fingerprint",
     .inputs = "data: T; method: string",
     .outputs = "fingerprint: uint8",
     .attrs = "T: type",
     .infer = InferFingerprint,
     .cpu = FingerprintCpu},
};

}  // namespace

std::span<const OpDef> HashingOps() { return kOps; }

}  // namespace tensorctl
