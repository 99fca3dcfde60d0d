// The file that holds a model's graph, with what several readers need to work out from it, which is done once.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "lib/base/input_file.h"
#include "lib/formats/identify.h"

namespace tensorctl {

// For one thread.
class ModelFile {
 public:
  explicit ModelFile(Bytes bytes) : bytes_(std::move(bytes)) {}

  const Bytes& bytes() const { return bytes_; }
  // Nothing unless it begins as one of TensorFlow's messages does.
  const std::optional<ProtoKind>& proto() const;
  // Null unless it is a JSON object. One that begins as a GraphDef does may be huge, and is null too.
  const nlohmann::json& json() const;
  bool HasJsonKey(std::string_view key) const;

 private:
  Bytes bytes_;
  mutable bool is_identified_ = false;
  mutable std::optional<ProtoKind> proto_;
  mutable std::shared_ptr<const nlohmann::json> json_;
};

// For a file that no reader takes: says what it is, if that is known, and what to do next.
[[noreturn]] void RefuseModelFile(const ModelFile& file);

}  // namespace tensorctl
