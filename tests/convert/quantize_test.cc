// `convert --quantize`.
#include <filesystem>

#include "lib/codecs/numpy.h"
#include "tests/convert/exporting.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class Quantizing : public Exporting {
 protected:
  void SetUp() override {
    Exporting::SetUp();
    PutConvolutions();
    Put("items.npy", EncodeNpy(random_.Floats({12, 8, 8, 8})));
  }

  Json Report(std::string_view file, std::string_view flags) const {
    return JsonOf(fmt::format("convert net.pb {} --calibrate items.npy --json --quantize {}", file, flags));
  }
};

TEST_F(Quantizing, ShrinksTheFileAndReportsItsTrueError) {
  for (const char* file : {"out.onnx", "out.tflite"}) {
    for (const auto& [precision, size, error] :
         {std::tuple("float16", 0.6, 1e-3), {"weights", 0.45, 1e-2}, {"int8", 0.65, 2e-2}}) {
      SCOPED_TRACE(fmt::format("{} as {}", file, precision));
      const Json report = Report(file, precision);
      EXPECT_EQ(report["bytes"], Get(file).size());
      EXPECT_LT(report["bytes"].get<double>(), size * report["float_bytes"].get<double>());
      const Json& output = report["outputs"][0];
      EXPECT_GT(output["relative"].get<double>(), 0);
      EXPECT_LT(output["relative"].get<double>(), error);
      const Json compared = ParseJson(Call(fmt::format("diff net.pb {} --each items.npy --json", file)).out);
      EXPECT_NEAR(compared["outputs"][0]["absolute"].get<double>(), output["absolute"].get<double>(),
                  0.3 * output["absolute"].get<double>());
    }
  }
}

TEST_F(Quantizing, KeepsIntegersBetweenLayersAndFloatsInAScope) {
  const Json whole = Report("out.tflite", "int8");
  EXPECT_EQ(whole["calibration_items"], 12);
  EXPECT_THAT(TfliteOps("out.tflite"), ElementsAre("QUANTIZE", "CONV_2D:3", "CONV_2D:3", "ADD:2", "DEQUANTIZE:2"));
  const Json part = Report("out.tflite", "int8 --keep-float first");
  EXPECT_THAT(TfliteOps("out.tflite"), AllOf(Contains("CONV_2D"), Contains("CONV_2D:3")));
  EXPECT_EQ(part["float_ops"]["CONV_2D"], 1);
  EXPECT_LT(part["outputs"][0]["relative"], whole["outputs"][0]["relative"]);
  EXPECT_THAT(Refused("convert net.pb out.onnx --quantize weights --keep-float third"), HasSubstr("third"));
}

TEST_F(Quantizing, NamesTheLayerThatLosesMost) {
  // One channel dwarfs the others, which are then all that is read.
  TestGraph graph;
  Tensor spread = random_.Floats({32, 32});
  Tensor blind = random_.Floats({32, 32});
  for (int k = 0; k < 32; ++k) {
    spread.mutable_data<float>()[k * 32] *= 300;
    blind.mutable_data<float>()[k] = 0;
  }
  std::string x = graph.Input("x", DType::kFloat32, {kUnknownDim, 32});
  for (const auto& [name, weights] : {std::pair("spread", spread), {"blind", blind}, {"y", random_.Floats({32, 32})}})
    x = graph.Op("Relu", {graph.Op("MatMul", {x, graph.Const(weights)}, {}, name + std::string("/product"))}, {}, name);
  PutModel("net.pb", graph.model);
  Put("items.npy", EncodeNpy(random_.Floats({20, 32})));
  for (const char* file : {"out.onnx", "out.tflite"})
    EXPECT_THAT(Report(file, "int8")["layers"][0]["name"].get<std::string>(), HasSubstr("blind"));
}

TEST_F(Quantizing, GivesEachChannelOfWeightsItsOwnScale) {
  TestGraph graph;
  Tensor weights = random_.Floats({64, 32});
  for (int64_t i = 0; i < weights.size(); ++i) weights.mutable_data<float>()[i] *= i % 32 == 0 ? 1e3F : 1;
  const std::string x = graph.Input("x", DType::kFloat32, {1, 64});
  const std::string sums = graph.Op("MatMul", {x, graph.Const(weights)});
  graph.Op("Slice",
           {sums, graph.Const(Tensor::Vector<int32_t>({0, 1})), graph.Const(Tensor::Vector<int32_t>({1, 31}))});
  PutModel("net.pb", graph.model);
  for (const char* file : {"out.onnx", "out.tflite"}) {
    const Json report = JsonOf(fmt::format("convert net.pb {} --quantize weights --json", file));
    EXPECT_LT(report["outputs"][0]["relative"].get<double>(), 0.02);
  }
}

TEST_F(Quantizing, UsesRangesFromTrainingAsTheyAre) {
  TestGraph graph;
  const auto rounded = [&](const std::string& x, float lowest, float highest, bool is_narrow = false) {
    return graph.Op("FakeQuantWithMinMaxVars", {x, graph.Const(lowest), graph.Const(highest)},
                    {{"narrow_range", is_narrow}});
  };
  const std::string x = rounded(graph.Input("x", DType::kFloat32, {1, 64}), -1, 1);
  rounded(graph.Op("MatMul", {x, rounded(graph.Const(random_.Floats({64, 32})), -1, 1, true)}), -2, 3.1F);
  PutModel("trained.pb", graph.model);
  // Many sums lie outside the range, so another would show. A step is 0.02.
  for (const char* file : {"out.onnx", "out.tflite"})
    Ok(fmt::format("convert trained.pb {} --quantize int8 --verify --atol 0.021", file));
  EXPECT_THAT(TfliteOps("out.tflite"),
              ElementsAre("QUANTIZE", testing::StartsWith("FULLY_CONNECTED:"), "DEQUANTIZE:2"));
  EXPECT_THAT(Refused("convert net.pb out.tflite --quantize int8", 2), HasSubstr("needs --calibrate"));
}

TEST_F(Quantizing, LeavesARangeThatNoScaleCanHoldInFloat) {
  for (const float limit : {std::numeric_limits<float>::infinity(), 3e38F, 1e-44F}) {
    TestGraph graph;
    graph.Op("FakeQuantWithMinMaxVars",
             {graph.Input("x", DType::kFloat32, {1, 8, 8, 8}), graph.Const(-limit), graph.Const(limit)});
    PutModel("unbounded.pb", graph.model);
    Ok("convert unbounded.pb out.tflite --quantize int8 --calibrate items.npy");
    EXPECT_THAT(TfliteOps("out.tflite"), Contains("FLOOR")) << limit;
  }
}

TEST_F(Quantizing, VerifiesAndMeasuresOnAFeedThatCanBeReadOnlyOnce) {
  const std::string command = "convert net.pb out.onnx --quantize weights --json";
  const std::string report = Ok(command + " --feed items.npy");
  EXPECT_EQ(Ok(command + " --verify --feed - < items.npy"), report);
  EXPECT_NE(Ok(command), report);
}

TEST_F(Quantizing, WritesNothingPastTheUsersTolerance) {
  Refused("convert net.pb out.tflite --quantize weights --verify --atol 1e-6", 1);
  EXPECT_FALSE(std::filesystem::exists(Path("out.tflite")));
  EXPECT_THAT(Call("convert net.pb out.tflite --quantize weights --verify").err,
              HasSubstr("same outputs before quantization"));
}

}  // namespace
}  // namespace tensorctl
