#include "lib/codecs/json_examples.h"

#include <algorithm>

#include "lib/base/place.h"
#include "lib/codecs/example.h"
#include "lib/codecs/json.h"

namespace tensorctl {

Tensor ExamplesFromJson(std::string_view json, FunctionRef<DType(const std::string&)> dtype_of) {
  const auto has_features = [](const Json& value) { return value.is_object() && !IsJsonBytes(value); };
  const auto encode = [&](const Json& object) {
    std::vector<NamedTensor> features;
    for (const auto& member : object.get_ref<const Json::object_t&>()) {
      if (member.second.is_null()) continue;
      const DType dtype = dtype_of(member.first);
      features.push_back(
          {member.first, At("feature " + member.first, [&] { return TensorFromJson(member.second, dtype); })});
    }
    return EncodeExample(features);
  };

  const Json document = ParseJson(json);
  if (has_features(document)) return Tensor::Scalar(encode(document));
  if (!document.is_array() || document.empty() || !std::ranges::all_of(document, has_features)) return {};
  std::vector<std::string> examples;
  for (const Json& object : document) examples.push_back(encode(object));
  return Tensor::Vector(std::move(examples));
}

}  // namespace tensorctl
