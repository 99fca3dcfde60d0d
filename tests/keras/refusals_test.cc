// Layers that cannot be lowered, in architectures that need no weights.
#include "lib/codecs/json.h"
#include "tests/cli/program.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class KerasRefusals : public ProgramTest {
 protected:
  KerasRefusals() { Add("x", "InputLayer", R"({"batch_input_shape": [null, 2]})", ""); }

  Json& Add(const char* name, const char* type, const char* config, std::string_view input) {
    Json layer = {{"name", name}, {"class_name", type}, {"config", Json::parse(config)}};
    if (!input.empty()) layer["inbound_nodes"] = Json::parse(fmt::format(R"([[["{}", 0, 0, {{}}]]])", input));
    return layers_.emplace_back(std::move(layer));
  }

  // The last layer is the output.
  std::string Saved(std::string_view command, std::string_view flags = "--feed 'x=[[-1, 2]]'") const {
    const Json config = {{"layers", layers_},
                         {"input_layers", Json::array({"x", 0, 0})},
                         {"output_layers", Json::array({layers_.back()["name"], 0, 0})}};
    Put("model.json", Json{{"class_name", "Functional"}, {"config", config}, {"keras_version", "2.15.0"}}.dump());
    return fmt::format("{} model.json {}", command, flags);
  }

 private:
  Json layers_ = Json::array();
};

TEST_F(KerasRefusals, AreAllListedAndOnlyIfNeeded) {
  Add("rectified", "ReLU", "{}", "x");
  Add("first", "Lambda", R"({"function": ["code", null, null]})", "rectified");
  Add("second", "Mixture", "{}", "first");
  Add("y", "Rescaling", R"({"scale": 3})", "second");
  EXPECT_THAT(Refused(Saved("run"), 4),
              AllOf(HasSubstr("Python code"), HasSubstr("--feed first="), HasSubstr("Mixture"),
                    HasSubstr("--feed second="), HasSubstr("SavedModel")));
  EXPECT_THAT(Refused(Saved("run", "--feed 'first=[[1, 2]]'"), 4), Not(HasSubstr("Lambda")));
  EXPECT_EQ(Ok(Saved("run", "--feed 'x=[[-1, 2]]' --fetch rectified")), R"({"rectified": [[0.0, 2.0]]})");
  EXPECT_EQ(Ok(Saved("run", "--feed 'second=[[1, 2]]'")), R"({"y": [[3.0, 6.0]]})");
  EXPECT_THAT(Refused(Saved("convert", "out.pb"), 4), HasSubstr("Mixture"));
  Ok(Saved("convert", "out.pb --input second"));
}

TEST_F(KerasRefusals, ALossIsLeftOutOfAConversion) {
  Add("loss", "AddLoss", "{}", "x");
  Add("y", "ReLU", R"({"max_value": {"type": "ndarray", "value": 1.5}})", "x");
  Ok(Saved("convert", "out.pb"));
  EXPECT_EQ(Ok("run out.pb --feed 'x=[[-1, 2]]'"), R"({"y": [[0.0, 1.5]]})");
}

TEST_F(KerasRefusals, AConfigOfAnotherShapeIsNoCrash) {
  Add("wrapper", "TimeDistributed", R"({"layer": 3})", "x");
  EXPECT_THAT(Refused(Saved("run"), 4), HasSubstr("it has no layer"));
  Add("padded", "ZeroPadding1D", R"({"padding": [null]})", "x");
  EXPECT_THAT(Refused(Saved("run")), HasSubstr("padded (ZeroPadding1D): its padding"));
}

TEST_F(KerasRefusals, AnOptionIsNeverIgnored) {
  Add("y", "ReLU", R"({"ceiling": 3, "kernel_regularizer": {}, "not_set": null})", "x");
  EXPECT_THAT(Refused(Saved("run"), 4), HasSubstr("the option ceiling=3 is not supported"));
  Add("z", "Activation", R"({"activation": "my_gelu"})", "x");
  EXPECT_THAT(Refused(Saved("run"), 4), HasSubstr("my_gelu"));
}

TEST_F(KerasRefusals, ACustomClassMayHaveABuiltInName) {
  Add("y", "ReLU", "{}", "x")["module"] = "my_layers";
  EXPECT_THAT(Refused(Saved("run"), 4), HasSubstr("ReLU is a custom class"));
  Add("z", "LayerNormalization", R"({"eps": 1e-6})", "x");
  EXPECT_THAT(Refused(Saved("run"), 4), HasSubstr("not Keras's own LayerNormalization"));
}

TEST_F(KerasRefusals, AMaskIsNotGuessedAfterACustomLayer) {
  Add("masked", "Masking", "{}", "steps");
  Add("steps", "Reshape", R"({"target_shape": [2, 1]})", "x");
  Add("custom", "Block", "{}", "masked");
  Add("y", "GlobalAveragePooling1D", "{}", "custom");
  EXPECT_THAT(Refused(Saved("run", "--feed 'x=[[0, 2]]' --feed 'custom=[[[1], [2]]]'"), 4), HasSubstr("Block"));
}

TEST_F(KerasRefusals, AFaultNamesItsLayer) {
  Add("y", "Reshape", R"({"target_shape": [3]})", "x");
  EXPECT_THAT(Refused(Saved("run")), HasSubstr("y (Reshape): its input [?,2] does not fit [3]"));
}

TEST_F(KerasRefusals, ACycleIsBadInput) {
  Add("a", "ReLU", "{}", "b");
  Add("b", "ReLU", "{}", "a");
  EXPECT_THAT(Refused(Saved("run")), HasSubstr("depends on itself"));
}

}  // namespace
}  // namespace tensorctl
