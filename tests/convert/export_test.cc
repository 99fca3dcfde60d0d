// `convert` to ONNX and TFLite. The recorded cases check each op's values; these check the form of the files.
#include <filesystem>

#include "lib/codecs/numpy.h"
#include "lib/codecs/wire.h"
#include "lib/formats/onnx/schema.h"
#include "tests/convert/exporting.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kBothTargets[] = {"out.onnx", "out.tflite"};

TEST_F(Exporting, TransposesOnlyAtTheEdgesAndFusesActivations) {
  PutConvolutions();
  Ok("convert net.pb out.onnx --verify");
  EXPECT_THAT(OnnxOps("out.onnx"), ElementsAre("Transpose", "Conv", "Relu", "Conv", "Relu", "Add", "Transpose"));
  Ok("convert net.pb out.tflite --verify");
  EXPECT_THAT(TfliteOps("out.tflite"), ElementsAre("CONV_2D", "CONV_2D", "ADD"));
}

TEST_F(Exporting, KeepsNamesAsTypedAndFreeDimensions) {
  PutConvolutions();
  Put("three.npy", EncodeNpy(random_.Floats({3, 8, 8, 16})));
  Ok("run net.pb --feed first/relu:0=three.npy --fetch y:0 --output expected.npz");
  for (const char* file : kBothTargets) {
    Ok(fmt::format("convert net.pb {} --input first/relu:0 --fetch y:0", file));
    EXPECT_THAT(Ok(fmt::format("inspect {}", file)), AllOf(HasSubstr("first/relu:0"), HasSubstr("[?,8,8,16]")));
    Ok(fmt::format("run {} --feed first/relu:0=three.npy --expect expected.npz", file));
  }
}

TEST_F(Exporting, CutsOffAnOpThatWeLack) {
  TestGraph graph;
  graph.Op("Custom", {graph.Op("Neg", {graph.Input("x", DType::kFloat32, {2})}, {}, "negated")}, {}, "y");
  PutModel("custom.pb", graph.model);
  for (const char* file : kBothTargets)
    EXPECT_THAT(Refused(fmt::format("convert custom.pb {}", file), 4), HasSubstr("use --fetch negated"));
}

TEST_F(Exporting, KeepsLoopsAndBranches) {
  Ok("convert served out.onnx");
  EXPECT_THAT(OnnxOps("out.onnx"), AllOf(Contains("Loop"), Contains("If")));
  Ok("convert served out.tflite");
  EXPECT_THAT(TfliteOps("out.tflite"), AllOf(Contains("WHILE"), Contains("IF")));
  for (const char* file : kBothTargets) {
    for (const char* feeds : {"--feed n=3 --feed negate=true", "--feed n=0 --feed negate=false"})
      EXPECT_EQ(Ok(fmt::format("run {} {}", file, feeds)), Ok(fmt::format("run served {}", feeds)));
  }
}

TEST_F(Exporting, WritesLayersAsTheTargetsOwnOps) {
  Put("layers.json", R"({"class_name": "Sequential", "config": {"name": "layers", "layers": [
      {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [2, 5, 3], "dtype": "float32"}},
      {"class_name": "LayerNormalization", "config": {"name": "norm", "axis": [2], "center": false, "scale": false}},
      {"class_name": "Activation", "config": {"name": "y", "activation": "gelu"}}]}})");
  Ok("convert layers.json out.onnx --verify");
  EXPECT_THAT(OnnxOps("out.onnx"), ElementsAre("LayerNormalization", "Gelu"));
  Ok("convert layers.json old.onnx --opset 13 --verify");
  EXPECT_THAT(OnnxOps("old.onnx"), AllOf(Contains("ReduceMean"), Contains("Erf")));
  EXPECT_EQ(FindInt(FindView(Get("old.onnx"), onnx::kOpsetImport), onnx::kOpsetVersion), 13);
  Ok("convert layers.json out.tflite --verify");
  EXPECT_THAT(TfliteOps("out.tflite"), Contains("GELU"));

  fs::copy("testdata/keras/cases.tar.gz", Path("cases.tar.gz"));
  for (const auto& [name, op] : {std::pair("k3-rnn-lstm-state", "LSTM"), {"k3-rnn-gru-last", "GRU"}}) {
    Ok(fmt::format("convert cases.tar.gz/{}/model.keras out.onnx --verify", name));
    EXPECT_THAT(OnnxOps("out.onnx"), AllOf(Contains(op), Not(Contains("Loop"))));
  }
}

TEST_F(Exporting, SpellsOutOpsThatNeitherTargetHas) {
  TestGraph graph;
  const auto ints = [&](const std::vector<int32_t>& values) { return graph.Const(Tensor::Vector(values)); };
  const std::string x = graph.Input("x", DType::kFloat32, {kUnknownDim, 8});
  const std::string boxes = graph.Op("Reshape", {x, ints({2, -1, 1, 4})});
  const std::string scores = graph.Op("Reshape", {graph.Op("Neg", {x}), ints({2, -1, 4})});
  const std::string found = graph.Op(
      "CombinedNonMaxSuppression", {boxes, scores, graph.Int(3), graph.Int(20), graph.Const(0.1F), graph.Const(-0.5F)});
  for (const char* output : {":0", ":1", ":2", ":3"}) graph.Op("Identity", {found + output});

  const std::string spectrum = graph.Op("Slice", {graph.Op("RFFT", {x, ints({8})}), ints({0, 1}), ints({-1, 3})});
  graph.Op("Real", {graph.Op("Mul", {spectrum, graph.Op("Complex", {graph.Const(0.6F), graph.Const(-0.8F)})})});
  graph.Op("Cumprod", {x, graph.Int(1)}, {{"exclusive", true}, {"reverse", true}});

  const std::string is_positive = graph.Op("Greater", {graph.Op("Sum", {x, graph.Int(1)}), graph.Const(0)});
  const std::string sides = graph.Op("Cast", {is_positive}, {{"DstT", DType::kInt32}});
  const std::string rows = graph.Op("Range", {graph.Int(0), graph.Op("Size", {sides}), graph.Int(1)});
  const std::string places = graph.Op("DynamicPartition", {rows, sides}, {{"num_partitions", int64_t{2}}});
  const std::string parts = graph.Op("DynamicPartition", {x, sides}, {{"num_partitions", int64_t{2}}});
  graph.Op("DynamicStitch", {places, places + ":1", graph.Op("Exp", {parts}), parts + ":1"}, {{"N", int64_t{2}}});

  // As tf.scan begins: the first item sets the batch size.
  const AttrMap of_floats = {{"element_dtype", DType::kFloat32}};
  const std::string list = graph.Op("TensorListReserve", {ints({-1, 8}), graph.Int(3)}, of_floats);
  graph.Op("TensorListStack", {graph.Op("TensorListSetItem", {list, graph.Int(1), x}), ints({-1, 8})}, of_floats);

  PutModel("spelt.pb", graph.model);
  Put("x.npy", EncodeNpy(random_.Floats({10, 8})));
  for (const char* file : kBothTargets) Ok(fmt::format("convert spelt.pb {} --verify --feed x.npy", file));
}

TEST_F(Exporting, PutsWeightsOutsideTheGraph) {
  PutConvolutions();
  for (const char* file : kBothTargets) {
    Ok(fmt::format("convert net.pb {} --external-data", file));
    Ok(fmt::format("diff net.pb {} --shape x=2x8x8x8 --atol 1e-4", file));
  }
  EXPECT_LT(Get("out.onnx").size(), Get("out.onnx.data").size() / 4);
  fs::remove(Path("out.onnx.data"));
  EXPECT_THAT(Refused("inspect out.onnx"), HasSubstr("out.onnx.data"));
}

TEST_F(Exporting, ListsAllThatItRefusesAndTheFlagsThatCutItOff) {
  TestGraph graph;
  const std::string numbers = graph.Op("StringToNumber", {graph.Input("text", DType::kString, {2, 4})}, {}, "parse");
  const std::string scores = graph.Op("MatMul", {numbers, graph.Const(random_.Floats({4, 4}))}, {}, "scores");
  graph.Op("MatrixInverse", {graph.Op("MatMul", {scores, scores}, {{"transpose_b", true}}, "square")}, {}, "inverse");
  PutModel("mixed.pb", graph.model);
  for (const char* file : kBothTargets) {
    EXPECT_THAT(Refused(fmt::format("convert mixed.pb {}", file), 4),
                AllOf(HasSubstr("2 nodes cannot be written"), HasSubstr("parse (StringToNumber)"),
                      HasSubstr("inverse (MatrixInverse)"), HasSubstr("use --input parse --fetch square")));
    EXPECT_FALSE(fs::exists(Path(file)));
    Ok(fmt::format("convert mixed.pb {} --input parse --fetch square --verify", file));
  }
}

TEST_F(Exporting, OffersTheOtherOutputsIfOneCannotBeWritten) {
  fs::copy("testdata/shapes/model.pb", Path("shapes.pb"));
  EXPECT_THAT(Refused("convert shapes.pb out.tflite", 4),
              AllOf(HasSubstr("label:0 (output): a string"), HasSubstr("use --fetch probabilities:0")));
}

TEST_F(Exporting, RefusesStateThatARunChanges) {
  for (const char* file : kBothTargets) Refused(fmt::format("convert served {} --signature count", file), 4);
}

TEST_F(Exporting, FreezesWhatOnlyAnotherSignatureChanges) {
  fs::copy("testdata/exports/convnet", Path("convnet"), fs::copy_options::recursive);
  for (const char* file : kBothTargets) Ok(fmt::format("convert convnet {} --verify", file));
}

TEST_F(Exporting, RefusesFlagsThatDoNotApply) {
  EXPECT_THAT(Refused("convert v2 out.tflite --opset 17", 2), HasSubstr("--opset is for ONNX"));
  EXPECT_THAT(Refused("convert v2 out.onnx --opset 9", 2), HasSubstr("13"));
  EXPECT_THAT(Refused("convert v2 out.pb --quantize weights", 2), HasSubstr("for ONNX and TFLite"));
  EXPECT_THAT(Refused("convert v2 out.onnx --keep-float y", 2), HasSubstr("need --quantize"));
}

TEST_F(Exporting, TheOnnxReaderNamesAllTheOperatorsThatItLacks) {
  using namespace onnx;
  WireWriter graph;
  for (const char* op : {"Relu", "GridSample", "Det"})
    graph.Put(kGraphNode, WireWriter().Put(kNodeInput, "x").Put(kNodeOutput, op).Put(kOpType, op).Take());
  WireWriter model;
  model.Put(kIrVersion, 8).Put(kProducerName, "test").Put(kModelGraph, graph.Take());
  Put("other.onnx", model.Put(kOpsetImport, WireWriter().Put(kOpsetVersion, 17).Take()).Take());
  EXPECT_THAT(Refused("run other.onnx", 4), HasSubstr("2 operators that tensorctl lacks: Det, GridSample"));
}

}  // namespace
}  // namespace tensorctl
