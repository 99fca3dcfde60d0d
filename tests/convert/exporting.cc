#include "tests/convert/exporting.h"

#include <tflite_generated.h>

#include "lib/codecs/wire.h"
#include "lib/formats/onnx/messages.h"
#include "lib/formats/onnx/schema.h"
#include "lib/formats/tflite/flat_model.h"

namespace tensorctl {

void Exporting::PutConvolutions() {
  TestGraph graph;
  const auto layer = [&](const std::string& x, const std::string& scope, int64_t channels) {
    const std::string sums = graph.Op("Conv2D", {x, graph.Const(random_.Floats({3, 3, channels, 16}, -0.2F, 0.2F))},
                                      {{"strides", Ints({1, 1, 1, 1})}, {"padding", Text("SAME")}}, scope + "/conv");
    const std::string biased = graph.Op("BiasAdd", {sums, graph.Const(random_.Floats({16}))}, {}, scope + "/bias");
    return graph.Op("Relu", {biased}, {}, scope + "/relu");
  };
  const std::string first = layer(graph.Input("x", DType::kFloat32, {kUnknownDim, 8, 8, 8}), "first", 8);
  graph.Op("AddV2", {first, layer(first, "second", 16)}, {}, "y");
  PutModel("net.pb", graph.model);
}

std::vector<std::string> Exporting::OnnxOps(std::string_view name) const {
  const std::string file = Get(name);
  std::vector<std::string> ops;
  for (const onnx::OnnxNode& node : onnx::DecodeOnnxGraph(FindView(file, onnx::kModelGraph)).nodes)
    ops.push_back(node.op);
  return ops;
}

std::vector<std::string> Exporting::TfliteOps(std::string_view name) const {
  const std::string file = Get(name);
  const auto& model = *tflite::schema::GetModel(file.data());
  std::vector<std::string> ops;
  for (const auto* op : *model.subgraphs()->Get(0)->operators()) {
    const auto& code = *model.operator_codes()->Get(op->code());
    ops.emplace_back(EnumNameBuiltin(code.builtin()));
    if (code.version() > 1) ops.back() += ":" + std::to_string(code.version());
  }
  return ops;
}

}  // namespace tensorctl
