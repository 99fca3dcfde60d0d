#include "lib/formats/tfjs_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <set>

#include "lib/base/cast.h"
#include "lib/base/place.h"
#include "lib/base/stored_tensor.h"
#include "lib/formats/identify.h"

namespace tensorctl {
namespace {

// A weight may start in one shard and end in the next. Naming one many times would let a small file claim any size.
Bytes JoinShards(const Json& names, const Model& model, std::set<std::string>& named) {
  std::string joined;
  for (const Json& name : names) {
    const std::string path = PathInside(model.folder, name.get<std::string>(), model.file);
    Require(named.insert(std::filesystem::path(path).lexically_normal()).second,
            "the manifest names the shard {} twice", name.get<std::string>());
    Bytes shard = MapFile(path);
    At(path, [&] { RefuseStandIn(shard.view); });
    if (names.size() == 1) return shard;
    joined += shard.view;
  }
  return Bytes::Of(std::move(joined));
}

std::string_view Take(std::string_view& rest, uint64_t size) {
  Require(size <= rest.size(), "its shards are truncated: it needs {} bytes, but {} are left", size, rest.size());
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

DType WeightType(const Json& spec) {
  const auto name = spec.at("dtype").get<std::string>();
  const DType dtype = ParseDType(name).value_or(DType::kUnknown);
  if (!(kPlainTypes | kStrings).contains(dtype)) FailUnsupported("weights of dtype {} are not supported", name);
  return dtype;
}

// Each is a 32-bit length and then its bytes.
Tensor TakeStrings(const Shape& shape, std::string_view& rest) {
  std::vector<std::string> strings;
  for (int64_t i = 0, count = shape.size(); i < count; ++i) {
    uint32_t length = 0;
    std::memcpy(&length, Take(rest, 4).data(), 4);
    strings.emplace_back(Take(rest, length));
  }
  return Tensor::Vector(std::move(strings)).Reshaped(shape);
}

Tensor Dequantize(const Tensor& stored, const Json& quantization, DType dtype) {
  if (stored.dtype() == DType::kFloat16) return Cast(stored, dtype);
  Require(stored.dtype() == DType::kUInt8 || stored.dtype() == DType::kUInt16, "it is quantized to {}", stored.dtype());
  const auto scale = quantization.at("scale").get<double>();
  const auto lowest = quantization.at("min").get<double>();
  Tensor values = Cast(stored, DType::kFloat64);
  for (double& value : values.mutable_values<double>()) {
    value = value * scale + lowest;
    if (kInts.contains(dtype)) value = std::floor(value + 0.5);
  }
  return Cast(values, dtype);
}

Tensor TakeWeight(const Json& spec, std::string_view& rest, const Bytes& shards) {
  const Shape shape(TensorFromJson(spec.at("shape"), DType::kInt64).ToInts());
  Require(std::ranges::all_of(shape.dims(), [](int64_t dim) { return dim >= 0; }), "its shape is {}",
          ListText(shape.dims()));
  const DType dtype = WeightType(spec);
  if (dtype == DType::kString) return TakeStrings(shape, rest);
  const Json& quantization = MemberOf(spec, "quantization");
  const DType stored_type = quantization.is_null() ? dtype : WeightType(quantization);
  Require(stored_type != DType::kString, "it is quantized to strings");
  const Tensor stored =
      StoredTensor(stored_type, shape, Take(rest, MultiplyDims(shape.size(), SizeOf(stored_type))), shards);
  return quantization.is_null() ? stored : Dequantize(stored, quantization, dtype);
}

}  // namespace

std::vector<NamedTensor> ReadTfjsWeights(const Json& manifest, const Model& model) {
  std::vector<NamedTensor> weights;
  std::set<std::string> shard_paths;
  for (const Json& group : manifest) {
    const Bytes shards = JoinShards(group.at("paths"), model, shard_paths);
    std::string_view rest = shards.view;
    for (const Json& spec : group.at("weights")) {
      const auto name = spec.at("name").get<std::string>();
      const Tensor weight = At("weight " + name, [&] { return TakeWeight(spec, rest, shards); });
      if (MemberOf(spec, "group") != "optimizer") weights.push_back({name, weight});
    }
  }
  return weights;
}

}  // namespace tensorctl
