#include "lib/formats/write_graph.h"

#include <climits>

#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/formats/proto/meta_graph_proto.h"
#include "lib/formats/proto/transcode.h"

namespace tensorctl {
namespace {

uint64_t ConstantBytesIn(const std::vector<Node>& nodes) {
  uint64_t bytes = 0;
  for (const Node& node : nodes) {
    const auto* value = node.attrs.FindAs<std::shared_ptr<const Constant>>("value");
    if (value == nullptr || !(*value)->elements) continue;
    const Tensor& elements = (*value)->elements;
    if (elements.dtype() != DType::kString) bytes += elements.byte_size();
    if (elements.dtype() != DType::kString) continue;
    for (const std::string& text : elements.values<std::string>()) bytes += text.size();
  }
  return bytes;
}

}  // namespace

uint64_t ConstantBytes(const Graph& graph) {
  uint64_t bytes = ConstantBytesIn(graph.nodes);
  for (const Function& function : graph.functions) bytes += ConstantBytesIn(function.nodes);
  return bytes;
}

void RequireGraphFits(uint64_t bytes) {
  Require(bytes <= INT_MAX,
          "the graph would take {}, which is past protobuf's limit of 2 GB; --to saved-model keeps large weights in a "
          "checkpoint",
          ByteSizeText(bytes));
}

std::string EncodeGraphDef(const Model& model) {
  RequireGraphFits(ConstantBytes(model.graph));
  Graph graph = model.graph;
  if (std::optional<Node> note = MakeModelNote(model)) graph.nodes.push_back(std::move(*note));
  std::string wire = EncodeGraph(graph);
  RequireGraphFits(wire.size());
  return wire;
}

WrittenModel WriteGraphDef(std::string_view wire, Encoding encoding, const std::string& path) {
  WrittenModel written;
  OutputFile file(path);
  const auto write = [&](std::string_view piece) {
    RequireGraphFits(written.bytes += piece.size());  // Nothing could read it back.
    file.Write(piece);
  };
  if (encoding == Encoding::kBinary) write(wire);
  if (encoding == Encoding::kText) written.losses = WireToText("GraphDef", wire, write);
  if (encoding == Encoding::kJson) written.losses = WireToJson("GraphDef", wire, write);
  file.Commit();
  return written;
}

WrittenModel WriteModelAsGraphDef(const Model& model, Encoding encoding, const WriteOptions& options) {
  const Bytes wire =
      options.graph_def.owner ? options.graph_def : Bytes::Of(At(model.path, [&] { return EncodeGraphDef(model); }));
  WrittenModel written = WriteGraphDef(wire.view, encoding, options.path);
  if (!model.init_ops.empty())
    written.notes.push_back(
        fmt::format("in TensorFlow, run {} once before the first inference", JoinNames(model.init_ops)));
  return written;
}

}  // namespace tensorctl
