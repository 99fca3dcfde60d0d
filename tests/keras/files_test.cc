// The files in which a Keras model comes, and what is said of those that cannot be used.
#include <filesystem>

#include "lib/base/input_file.h"
#include "lib/codecs/json.h"
#include "lib/codecs/zip.h"
#include "lib/formats/load_model.h"
#include "lib/runtime/session.h"
#include "tests/cli/program.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class KerasFiles : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    std::filesystem::copy("testdata/keras", Path("keras"), std::filesystem::copy_options::recursive);
  }

  std::string Tag(std::string_view model) const { return Ok(fmt::format("run {} --feed '[[3, 1, 4, 0]]'", model)); }

  static std::string LineWith(std::string_view weights) {
    return fmt::format("run keras/line.json --feed '[[10, 100]]' --checkpoint keras/{}", weights);
  }
};

TEST_F(KerasFiles, EveryContainerGivesTheSameModel) {
  const ZipReader archive(MapFile(Path("keras/tagger.keras")));
  const std::vector<std::string> names = archive.Names();
  std::vector<ZipMember> wrapped;
  for (size_t i = 0; i < names.size(); ++i) {
    Put("unzipped/" + names[i], archive.Read(i).view);
    wrapped.push_back({"wrapper/" + names[i], Get("unzipped/" + names[i])});
  }
  Put("wrapped.zip", EncodeZip(wrapped));
  Put("download.zip", EncodeZip({{"best/model.h5", Get("keras/tagger.h5")}}));
  Put("misnamed.pb", Get("keras/tagger.h5"));
  const std::string expected = Tag("keras/tagger.keras");
  for (const char* model :
       {"keras/tagger.h5", "unzipped", "wrapped.zip", "download.zip", "misnamed.pb", "- <misnamed.pb"})
    EXPECT_EQ(Tag(model), expected) << model;
  EXPECT_EQ(Call("diff keras/tagger.keras keras/tagger.h5").status, 0);
}

TEST_F(KerasFiles, AGraphBesideThemWins) {
  const std::vector<ZipMember> members = {
      {"config.json", Get("keras/line.json")},
      {"model.weights.h5", Get("keras/line.weights.h5")},
      {"export/frozen/graph.pb", std::string(MapFile("testdata/shapes/model.pb").view)}};
  Put("both.zip", EncodeZip(members));
  for (const ZipMember& member : members) Put("both/" + member.name.substr(member.name.rfind('/') + 1), member.content);
  for (const char* model : {"both", "both.zip"})
    EXPECT_THAT(Ok(fmt::format("inspect {}", model)), HasSubstr("GraphDef"));
}

TEST_F(KerasFiles, WeightsAreFoundBesideAnArchitectureOrNamed) {
  EXPECT_EQ(Ok("run keras/line.json --feed '[[10, 100]]'"), R"({"y": [[213.0]]})");
  Put("alone/line.json", Get("keras/line.json"));
  EXPECT_THAT(Refused("run alone/line.json --feed '[[10, 100]]'"), HasSubstr("--checkpoint"));
  EXPECT_THAT(Ok("inspect alone/line.json"), HasSubstr("Dense"));
  EXPECT_THAT(Refused(LineWith("tagger.keras")), HasSubstr("y (Dense): its kernel is float32 [3,2] in the file"));
}

TEST_F(KerasFiles, WeightsAloneAreListedButNotRun) {
  EXPECT_THAT(Refused("run keras/line.weights.h5"), HasSubstr("the architecture is missing"));
  EXPECT_THAT(Refused("convert keras/line.weights.h5 saved/"), HasSubstr("the architecture is missing"));
  Ok("convert keras/line.weights.h5 weights.npz");
  EXPECT_THAT(Ok("inspect keras/line.weights.h5"), HasSubstr("layers/dense/vars/0  float32  [2,1]"));
  EXPECT_EQ(Call("diff keras/line.weights.h5 keras/stored/gzip.h5").status, 0);
}

TEST_F(KerasFiles, DataMayBeStoredInAnyPlainWay) {
  for (const char* weights : {"stored/gzip.h5", "stored/big_endian.h5"})
    EXPECT_EQ(Ok(LineWith(weights)), R"({"y": [[213.0]]})") << weights;
}

TEST_F(KerasFiles, NothingOutsideTheFileIsOpenedAndNothingHugeAllocated) {
  EXPECT_THAT(Refused(LineWith("stored/link.h5")), HasSubstr("an external link"));
  EXPECT_THAT(Refused(LineWith("stored/external.h5")), HasSubstr("an external file"));
  EXPECT_THAT(Refused(LineWith("stored/lzf.h5"), 4), HasSubstr("filter 32000 (lzf)"));
  EXPECT_THAT(RefusedAtOnce(LineWith("stored/huge.h5")), HasSubstr("the limit is 1032 times"));
}

TEST_F(KerasFiles, DamageIsOneLine) {
  const std::string hdf5 = Get("keras/tagger.h5");
  std::string changed_weight = Get("keras/tagger.keras");
  changed_weight[changed_weight.size() / 2] ^= 1;
  for (const std::string& damaged : {hdf5.substr(0, 6), hdf5.substr(0, 99), hdf5.substr(0, hdf5.size() - 1),
                                     hdf5.substr(0, 200) + std::string(hdf5.size(), '\xff'), changed_weight}) {
    Put("damaged", damaged);
    const std::string message = Refused("run damaged");
    EXPECT_THAT(message, testing::ContainsRegex("damaged: .*(truncated|damaged)"));
    EXPECT_EQ(std::ranges::count(message, '\n'), 1) << message;
  }
}

TEST_F(KerasFiles, OtherModelsDoNotLoadHdf5) {
  EXPECT_THAT(Call("inspect served", "LD_DEBUG=files").err, AllOf(HasSubstr("libc.so"), Not(HasSubstr("hdf5"))));
}

TEST_F(KerasFiles, InspectListsTheLayersAsKerasDoes) {
  const Json layers = ParseJson(Ok("inspect keras/tagger.keras --json"))["layers"];
  ASSERT_EQ(layers.size(), 4);
  EXPECT_EQ(layers[2]["name"], "encoder");
  EXPECT_EQ(layers[2]["type"], "LSTM");
  EXPECT_EQ(layers[2]["parameters"], 4 * (4 + 3 + 1) * 3);
  EXPECT_EQ(layers[2]["inputs"], Json::array({"embedding"}));
  EXPECT_EQ(layers[2]["outputs"][0]["shape"].dump(), "[null,3]");
  EXPECT_THAT(Ok("inspect keras/tagger.keras --variables"), HasSubstr("encoder/recurrent_kernel"));
}

TEST_F(KerasFiles, AModelCanBeCutAtALayer) {
  Ok("run keras/tagger.h5 --feed '[[3, 1, 4, 0]]' --fetch encoder --output encoded.npy");
  Ok("convert keras/tagger.h5 head/ --input encoder");
  EXPECT_EQ(Ok("run head --feed encoder=encoded.npy"), Tag("keras/tagger.h5"));
}

TEST_F(KerasFiles, AStatefulLayerGoesOnFromItsLastState) {
  const Model model = LoadModel(Path("keras/running_sum.keras"));
  Session session(model, {{"x"}, {"total"}});
  const std::vector<Tensor> steps = {Tensor::Vector<float>({1, 2}).Reshaped({1, 2, 1})};
  EXPECT_EQ(session.Run(steps)[0].scalar<float>(), 3);
  EXPECT_EQ(session.Run(steps)[0].scalar<float>(), 6);
  Put("steps.jsonl", "{\"x\": [[[1], [2]]]}\n{\"x\": [[[10]]]}\n");
  EXPECT_THAT(Ok("run keras/running_sum.keras --each steps.jsonl"), HasSubstr("10.0"));
}

TEST_F(KerasFiles, TensorFlowJsMaySaveTheOptimizerToo) {
  Put("web/model.json",
      R"({"modelTopology": )" + Get("keras/line.json") + R"(, "weightsManifest": [{"paths": ["w"], "weights": [
      {"name": "y/kernel", "shape": [2, 1], "dtype": "float32", "quantization": {"dtype": "uint8", "min": 0, "scale": 0.5}},
      {"name": "y/bias", "shape": [1], "dtype": "float32", "quantization": {"dtype": "uint8", "min": 0, "scale": 1}},
      {"name": "iter", "shape": [], "dtype": "int32", "group": "optimizer"}]}]})");
  Put("web/w", "\2\4\3iter");
  EXPECT_EQ(Ok("run web --feed '[[10, 100]]'"), R"({"y": [[213.0]]})");
}

}  // namespace
}  // namespace tensorctl
