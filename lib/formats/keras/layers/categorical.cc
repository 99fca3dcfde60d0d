// Layers that turn values into category numbers without a vocabulary, or encode such numbers.
#include "lib/formats/keras/layers/categorical.h"

#include <algorithm>

#include "lib/formats/keras/layer_def.h"

namespace tensorctl::keras {
namespace {

// Its dtype is that of its output, unless that is of plain numbers and the dtype is not an integer one.
Expr EncodeAsStated(LayerCall& call, const Expr& ids, int64_t depth, const Expr& weights = {}) {
  const Encoding encoding = EncodingOf(call);
  DType dtype = call.DTypeOption("dtype", DType::kFloat32);
  if (encoding == Encoding::kInt && !kInts.contains(dtype)) dtype = DType::kInt64;
  if (encoding == Encoding::kInt && call.layer().type == "Discretization" && call.release().major >= 3)
    dtype = DType::kInt32;
  return Encode(ids, encoding, depth, dtype, weights);
}

KerasTensors LowerCategoryEncoding(LayerCall& call) {
  const int64_t depth = call.Size(call.Has("max_tokens") ? "max_tokens" : "num_tokens");
  return EncodeAsStated(call, CastTo(call.Input(), DType::kInt64), depth, call.TensorIn("count_weights"));
}

KerasTensors LowerDiscretization(LayerCall& call) {
  call.Ignore({"num_bins", "epsilon"});
  if (!call.Has("bin_boundaries"))
    FailUnsupported("its boundaries were adapted, but the file's config does not have them");
  const Json& stated = call.Option("bin_boundaries");
  std::vector<float> boundaries;
  for (const Json& bound : stated.contains("@array") ? stated["@array"] : stated)
    boundaries.push_back(static_cast<float>(NumberOf(bound)));
  call.TakeStoredValue();  // The summary that adapting keeps.
  const Expr x = call.Input();
  const Expr ids = Apply("Bucketize", {kFloats.contains(x.dtype()) ? x : CastTo(x, DType::kFloat64)},
                         {{"boundaries", Attr::ListOf(boundaries)}});
  return EncodeAsStated(call, ids, std::ssize(boundaries) + 1);
}

// A masked value gets bin 0, which no other then does.
KerasTensors LowerHashing(LayerCall& call) {
  const Expr x = call.Input();
  const int64_t bins = call.Size("num_bins");
  if (!call.Has("mask_value") || bins == 1) return EncodeAsStated(call, HashToBins(call, x, bins), bins);
  const Expr is_kept = Apply("NotEqual", {x, call.Operand(call.Option("mask_value"), x.dtype())});
  return EncodeAsStated(call, Select(is_kept, HashToBins(call, x, bins - 1) + 1, 0), bins);
}

KerasTensors LowerHashedCrossing(LayerCall& call) {
  constexpr int64_t kDefaultHashKey = 0xDECAFCAFFE;
  const KerasTensors inputs = call.Inputs();
  const int64_t bins = call.Size("num_bins");
  Exprs columns;
  AttrList dtypes;
  for (const Expr& x : inputs) {
    columns.push_back(Reshape(x.dtype() == DType::kString ? x : CastTo(x, DType::kInt64), {-1, 1}));
    dtypes.emplace_back(columns.back().dtype());
  }
  const Exprs crossed = ApplyAll("SparseCross", columns,
                                 {{"N", int64_t{0}},
                                  {"sparse_types", AttrList()},
                                  {"dense_types", dtypes},
                                  {"hashed_output", true},
                                  {"num_buckets", bins},
                                  {"hash_key", kDefaultHashKey},
                                  {"out_type", DType::kInt64},
                                  {"internal_type", DType::kInt64}});
  return EncodeAsStated(call, Reshape(crossed[1], ExtentsOf(inputs[0])), bins);
}

constexpr LayerDef kCategoricalLayers[] = {
    {"CategoryEncoding", LowerCategoryEncoding, kRawInputs, 0, "", "inputs count_weights"},
    {"Discretization", LowerDiscretization},
    {"Hashing", LowerHashing, kRawInputs},
    {"HashedCrossing", LowerHashedCrossing, kRawInputs},
};

}  // namespace

Encoding EncodingOf(LayerCall& call) {
  if (call.Bool("sparse")) call.RefuseOption("sparse");
  const std::string mode = call.String("output_mode");
  if (mode == "binary") return Encoding::kMultiHot;
  if (mode == "tf-idf") return Encoding::kTfIdf;
  return static_cast<Encoding>(call.Choice("output_mode", {"int", "one_hot", "multi_hot", "count", "tf_idf"}));
}

Expr Encode(const Expr& ids, Encoding encoding, int64_t depth, DType dtype, const Expr& weights) {
  if (encoding == Encoding::kInt) return CastTo(ids, dtype);
  const Expr zero = ConstantBeside(ids, Tensor::Zeros(weights ? weights.dtype() : dtype, {}));
  const auto one_hot = [&](const Expr& x) {
    return Apply("OneHot", {x, IntBeside(x, depth), ScalarLike(zero, 1), zero});
  };
  if (encoding == Encoding::kOneHot) return one_hot(ids.rank() > 1 && ids.shape()[-1] == 1 ? Squeeze(ids, -1) : ids);
  if (weights) return Reduce("Sum", one_hot(ids) * ExpandDims(weights, -1), {-2}, false);
  if (ids.rank() != 2)
    return Reduce(encoding == Encoding::kMultiHot ? "Max" : "Sum", one_hot(ids), {std::min(ids.rank() - 1, 1)}, false);
  // One-hot vectors for a long text and a large vocabulary would not fit in memory.
  const Expr splits = CountTo(ids, ExtentOf(ids, 0) + 1) * ExtentOf(ids, 1).Beside(ids);
  return Reshape(EncodeRagged(Reshape(ids, {-1}), CastTo(splits, DType::kInt64), encoding, depth, dtype),
                 {ExtentOf(ids, 0), depth});
}

Expr EncodeRagged(const Expr& ids, const Expr& splits, Encoding encoding, int64_t depth, DType dtype) {
  const Expr no_weights = ConstantBeside(ids, Tensor::Zeros(DType::kFloat32, {0}));
  return CastTo(Apply("RaggedBincount", {splits, ids, ScalarLike(ids, static_cast<double>(depth)), no_weights},
                      {{"binary_output", encoding == Encoding::kMultiHot}}),
                dtype);
}

Expr HashToBins(LayerCall& call, const Expr& values, int64_t bins) {
  const Expr text = values.dtype() == DType::kString ? values : Apply("AsString", {CastTo(values, DType::kInt64)});
  if (!call.Has("salt")) return Apply("StringToHashBucketFast", {text}, {{"num_buckets", bins}});
  Ints key = call.IntList("salt");
  if (key.size() == 1) key.push_back(key[0]);
  return Apply("StringToHashBucketStrong", {text}, {{"num_buckets", bins}, {"key", Attr::ListOf(key)}});
}

std::span<const LayerDef> CategoricalLayers() { return kCategoricalLayers; }

}  // namespace tensorctl::keras
