#include "lib/formats/proto/read_proto.h"

#include "lib/base/text.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/formats/proto/meta_graph_proto.h"
#include "lib/formats/proto/transcode.h"

namespace tensorctl {
namespace {

bool Holds(const ModelFile& file, Container container) {
  const std::optional<ProtoKind>& kind = file.proto();
  return kind && kind->container == container;
}

// The message in the wire format. Also sets the model's format. `unknown` and `node_lines` are for text.
Bytes ToWire(const ModelFile& file, std::string_view type, UnknownFields unknown, Model& model,
             std::vector<int>* node_lines = nullptr) {
  constexpr const char* kEncodingNames[] = {"binary", "text", "JSON"};
  const std::optional<ProtoKind>& kind = file.proto();
  const Encoding encoding = kind ? kind->encoding : Encoding::kJson;
  model.format = fmt::format("{} {}", kEncodingNames[static_cast<int>(encoding)], type);
  if (encoding == Encoding::kBinary) return file.bytes();
  const std::string_view text = WithoutByteOrderMark(file.bytes().view);
  return Bytes::Of(encoding == Encoding::kJson ? JsonToWire(type, text, UnknownFields::kRefuse)
                                               : TextToWire(type, text, unknown, node_lines));
}

}  // namespace

// JSON's keys may come in any order.
bool IsGraphDef(const ModelFile& file) { return Holds(file, Container::kGraphDef) || file.HasJsonKey("node"); }
bool IsMetaGraph(const ModelFile& file) { return Holds(file, Container::kMetaGraph); }
bool IsSavedModel(const ModelFile& file) { return Holds(file, Container::kSavedModel); }

// Only a GraphDef's schema is complete enough to tell a misspelt field from one that we have no use for.
void ReadGraphDef(const ModelFile& file, const LoadOptions& options, Model& model) {
  std::vector<int> node_lines;
  const Bytes wire = ToWire(file, "GraphDef", UnknownFields::kRefuse, model, &node_lines);
  model.graph = DecodeGraph(wire.view, wire);
  for (size_t i = 0; i < node_lines.size(); ++i) model.graph.nodes[i].line = node_lines[i];
  TakeModelNote(model);
  if (options.graph_def != nullptr) *options.graph_def = wire;
}

void ReadMetaGraph(const ModelFile& file, const LoadOptions& options, Model& model) {
  const Bytes wire = ToWire(file, "MetaGraphDef", UnknownFields::kSkip, model);
  DecodeMetaGraph(wire.view, wire, options.signature, model);
}

void ReadSavedModel(const ModelFile& file, const LoadOptions& options, Model& model) {
  const Bytes wire = ToWire(file, "SavedModel", UnknownFields::kSkip, model);
  DecodeMetaGraph(PickMetaGraph(wire.view, options.tags), wire, options.signature, model);
}

}  // namespace tensorctl
