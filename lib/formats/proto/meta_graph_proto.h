// The messages of schemas/saved_model.proto, on the wire.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lib/base/input_file.h"
#include "lib/graph/model.h"

namespace tensorctl {

Signature DecodeSignature(std::string_view key, std::string_view message);

// The MetaGraphDef that has exactly those tags. With none: the only one, or the one for serving.
std::string_view PickMetaGraph(std::string_view saved_model, std::span<const std::string> tags);

// `message` is a part of `file`. Assets are looked for in model.folder.
// `signature` is that of LoadOptions.
void DecodeMetaGraph(std::string_view message, const Bytes& file, std::string_view signature, Model& model);

// A SavedModel's saver, beyond the model's restore_op.
struct SaverTensors {
  std::string filename;
  std::string save;
};

// The model has at most one init op, and no assets.
std::string EncodeSavedModel(const Model& model, const SaverTensors& saver);

// A GraphDef has no place for signatures and init ops, so they travel in an attribute of one NoOp.
std::optional<Node> MakeModelNote(const Model& model);
// Moves them from that node, if the graph has one, into the model.
void TakeModelNote(Model& model);

}  // namespace tensorctl
