#include "lib/feeds/serving_request.h"

#include <algorithm>
#include <utility>

#include "lib/codecs/json.h"
#include "lib/feeds/feeds.h"

namespace tensorctl {
namespace {

bool NamesInputs(const Json& value) { return value.is_object() && !IsJsonBytes(value); }

Json ColumnsOfInstances(Json instances) {
  if (!instances.is_array() || instances.empty() || !NamesInputs(instances[0])) return instances;
  Json columns = Json::object();
  for (size_t i = 0; i < instances.size(); ++i) {
    Require(NamesInputs(instances[i]) && instances[i].size() == instances[0].size(),
            "instance {} has other keys than the first", i);
    for (const auto& [key, value] : instances[i].items()) {
      Require(columns[key].size() == i, "instance {} has other keys than the first", i);
      columns[key].push_back(std::move(value));
    }
  }
  return columns;
}

bool IsRequestBody(const TensorSource& value) {
  return value.json && (value.name == "instances" || value.name == "inputs");
}

}  // namespace

bool IsServingRequest(std::span<const TensorSource> values, const Names& names) {
  if (values.size() > 2) return false;
  const auto body = std::ranges::find_if(values, IsRequestBody);
  return body != values.end() && !IsOwnName(names, values.size() == 1 ? body->name : "signature_name") &&
         std::ranges::count(values, "signature_name", &TensorSource::name) + 1 == std::ssize(values);
}

std::vector<TensorSource> UnwrapServingRequest(std::vector<TensorSource> values, const Names& names) {
  if (!IsServingRequest(values, names)) return values;
  const auto body = std::ranges::find_if(values, IsRequestBody);
  const auto wanted = std::ranges::find(values, "signature_name", &TensorSource::name);
  if (wanted != values.end() && names.signature() != nullptr) {
    const std::string key = wanted->read(DType::kString).scalar<std::string>();
    Require(key.empty() || key == names.signature()->key, "the request is for the signature {0}; give --signature {0}",
            key);
  }
  const std::string json = body->json();
  return OpenTensorBytes(Bytes::Of(body->name == "inputs" ? json : ColumnsOfInstances(ParseJson(json)).dump()), "");
}

}  // namespace tensorctl
