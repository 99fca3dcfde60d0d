#include "lib/formats/model_file.h"

#include "lib/codecs/json.h"

namespace tensorctl {

const std::optional<ProtoKind>& ModelFile::proto() const {
  if (!is_identified_) proto_ = IdentifyProto(bytes_.view);
  is_identified_ = true;
  return proto_;
}

const Json& ModelFile::json() const {
  if (!json_) json_ = std::make_shared<Json>(IsJsonObject(bytes_.view) && !proto() ? ParseJson(bytes_.view) : Json());
  return *json_;
}

bool ModelFile::HasJsonKey(std::string_view key) const { return json().contains(key); }

void RefuseModelFile(const ModelFile& file) {
  if (file.json().is_null()) RefuseForeignFile(file.bytes().view);
  Fail("it is JSON, but not a model: it has none of the keys node, class_name, modelTopology and tensorctl_graph");
}

}  // namespace tensorctl
