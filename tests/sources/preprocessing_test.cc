// Pictures, sound and text on their way into a model.
#include "lib/base/input_file.h"
#include "lib/codecs/image.h"
#include "tests/batch/data_test.h"

namespace tensorctl {
namespace {

using testing::HasSubstr;
using testing::Not;

class Preprocess : public DataTest {
 protected:
  void SetUp() override {
    DataTest::SetUp();
    PutEcho("image.json", "float32", "[null, null, null, null]");
    PutEcho("audio.json", "float32", "[null, null]");
    PutGraph("tokens.json", TokenInputs(), "Identity", R"("input_ids")",
             R"("ids": "y", "mask": "attention_mask", "types": "token_type_ids")");
  }

  static std::string TokenInputs(std::string_view shape = "[null, null]") {
    return Input("input_ids", "int64", shape) + Input("attention_mask", "int32", shape) +
           Input("token_type_ids", "int32", shape);
  }

  std::string ShapeFor(std::string_view declared, std::string_view flags) {
    PutGraph("shape.json", Input("x", "float32", declared), "Shape", R"("x")");
    return Ys(fmt::format("shape.json --feed {}", flags));
  }
};

TEST_F(Preprocess, ShowsEveryPictureAsAViewerDoes) {
  ASSERT_EQ(ListFolder(Path("pictures")).size(), 14);
  for (const std::string& name : ListFolder(Path("pictures"))) {
    Ok(fmt::format("run image.json --feed pictures/{} --expect picture.npy", name));
    Ok(fmt::format("run image.json --feed pictures/{} --channels gray --expect picture_gray.npy", name));
    Put("cut", Get("pictures/" + name).substr(0, 60));
    Refused("run image.json --feed cut");
  }
  Ok("run image.json --feed exif8.jpg --expect picture.npy --atol 12");
  for (const char* deep : {"deep.png", "deep.tiff"})
    EXPECT_EQ(Ys(fmt::format("image.json --feed {} --channels gray", deep)), "[[[[0.0], [1.0], [2.0], [255.0]]]]");
}

TEST_F(Preprocess, LeavesTheGraphsOwnDecodersAsTensorFlowHasThem) {
  PutGraph("decode.json", Input("x", "string", "[]") + Op("d", "DecodeImage", R"("x")"), "Shape", R"("d")");
  EXPECT_EQ(Ys("decode.json --feed exif8.jpg"), "[6, 4, 3]");
  EXPECT_EQ(Ys("decode.json --feed pictures/palette.bmp"), "[4, 6, 1]");
  EXPECT_EQ(Ys("decode.json --feed pictures/exif7.webp"), "[1, 6, 4, 3]");
  EXPECT_EQ(Ys("decode.json --feed pictures/animated.webp"), "[2, 4, 6, 4]");
  Refused("run decode.json --feed pictures/lzw.tiff");
}

TEST_F(Preprocess, FitsAPictureToItsInput) {
  EXPECT_EQ(ShapeFor("[null, 8, 8, 3]", "pictures/plain.bmp"), "[1, 8, 8, 3]");
  EXPECT_THAT(messages_, HasSubstr("4x6 is resized to the 8x8"));
  EXPECT_EQ(ShapeFor("[null, 8, null, 3]", "pictures/plain.bmp"), "[1, 8, 12, 3]");
  EXPECT_EQ(ShapeFor("[null, null, null, 3]", "pictures/plain.bmp --resize 2"), "[1, 2, 3, 3]");
  EXPECT_EQ(ShapeFor("[null, 7, 7]", "pictures/plain.bmp --channels gray"), "[1, 7, 7]");
  EXPECT_EQ(ShapeFor("[null, null, null, null]", "pictures/plain.bmp --channels-first"), "[1, 3, 4, 6]");
  Put("row.png", EncodePng(Tensor::Vector<uint8_t>({0, 0, 0, 1, 2, 3, 4, 5, 6, 9, 9, 9}).Reshaped({1, 4, 3}), -1));
  PutEcho("planes.json", "float32", "[null, 3, 1, 2]");
  EXPECT_EQ(Ys("planes.json --feed row.png --crop --mean 1,0,0"), "[[[[0.0, 3.0]], [[2.0, 5.0]], [[3.0, 6.0]]]]");
}

TEST_F(Preprocess, HearsEveryKindOfClip) {
  ASSERT_EQ(ListFolder(Path("clips")).size(), 6);
  for (const std::string& name : ListFolder(Path("clips"))) {
    const bool is_lossy = name.ends_with(".ogg") || name.ends_with(".mp3");
    Ok(fmt::format("run audio.json --feed clips/{} --expect tone.npy --atol {}", name, is_lossy ? 0.15 : 0.01));
  }
  Ok("run audio.json --feed stereo_12k.flac --sample-rate 8000 --expect tone.npy --atol 0.02");
  Put("cut.wav", Get("clips/s24.wav").substr(0, 1000));
  EXPECT_THAT(Refused("run audio.json --feed cut.wav"), HasSubstr("cut short"));
}

TEST_F(Preprocess, FitsAClipToItsInput) {
  EXPECT_EQ(ShapeFor("[null]", "stereo_12k.flac"), "[1200]");
  EXPECT_EQ(ShapeFor("[null, 2]", "stereo_12k.flac"), "[1200, 2]");
  EXPECT_EQ(ShapeFor("[null, null, 1]", "stereo_12k.flac"), "[1, 1200, 1]");
  EXPECT_EQ(ShapeFor("[1, 2000]", "stereo_12k.flac"), "[1, 2000]");
  EXPECT_THAT(messages_, HasSubstr("padded with silence"));
  Put("clips/other.flac", Get("stereo_12k.flac"));
  Ys("audio.json --each clips");
  EXPECT_THAT(messages_, HasSubstr("8000 Hz and 12000 Hz"));
  Ys("audio.json --each clips --sample-rate 8000 --output all.npy");
  EXPECT_THAT(messages_, Not(HasSubstr("warning")));
}

TEST_F(Preprocess, TokenizesAsTheTokenizersPackageDoes) {
  for (const char* kind : {"wordpiece", "bpe"}) {
    EXPECT_EQ(Ok(fmt::format("run tokens.json --each texts.jsonl --tokenizer {}.json", kind)) + '\n',
              Get(fmt::format("{}_tokens.jsonl", kind)));
  }
  EXPECT_THAT(Ok(R"(run tokens.json --feed '["the", ""]' --tokenizer bpe.json)"), HasSubstr("1], [1, 1, 0"));
  PutGraph("fixed.json", TokenInputs("[1, 4]") + Op("all", "Equal", R"("input_ids", "input_ids")"), "SelectV2",
           R"("all", "attention_mask", 0)");
  EXPECT_EQ(Ys(R"(fixed.json --feed 'text="fox"' --tokenizer wordpiece.json --max-length 3)"), "[[1, 1, 1, 0]]");
  Put("reviews.csv", "stars,review\n5,the the the the\n");
  EXPECT_EQ(Ys("fixed.json --each reviews.csv --tokenizer wordpiece.json"), "[1, 1, 1, 1]");
  EXPECT_THAT(messages_, HasSubstr("cut to the 4 tokens"));
  Put("unigram.json", R"({"model": {"type": "Unigram", "vocab": []}})");
  EXPECT_THAT(Refused("run tokens.json --each texts.jsonl --tokenizer unigram.json", 4), HasSubstr("Unigram"));
  for (const char* id : {"1.5", "4294967297", "-1"}) {
    Put("ids.json", fmt::format(R"({{"model": {{"type": "WordPiece", "vocab": {{"[UNK]": {}}}}}}})", id));
    EXPECT_THAT(Refused("run tokens.json --each texts.jsonl --tokenizer ids.json"), HasSubstr("where an id")) << id;
  }
  Put("damaged.json", R"({"model": {"type": "WordPiece", "vocab": 3}})");
  Refused("run tokens.json --each texts.jsonl --tokenizer damaged.json");
}

TEST_F(Preprocess, PadsAndPoolsWithNoEffectOnTheResults) {
  const std::string reals = R"({"id": "r", "op": "Cast", "inputs": ["input_ids"], "attrs": {"DstT": "float32"}}, )";
  PutGraph("embed.json", TokenInputs() + reals, "ExpandDims", R"("r", 2)", R"("y": "y", "mask": "attention_mask")");
  for (const char* flags :
       {"--tokenizer bpe.json", "--tokenizer wordpiece.json --pool mean", "--tokenizer bpe.json --pool first"}) {
    const std::string command = fmt::format("run embed.json --each texts.jsonl {}", flags);
    EXPECT_EQ(Ok(command + " --pad --batch-size 4"), Ok(command));
  }
  EXPECT_THAT(Call("run embed.json --each texts.jsonl --tokenizer bpe.json --batch-size 4").err, HasSubstr("--pad"));
  const std::string axes =
      Op("column", "ExpandDims", R"("input_ids", 2)") + Op("row", "ExpandDims", R"("input_ids", 1)");
  PutGraph("square.json", TokenInputs() + axes, "Mul", R"("column", "row")");
  EXPECT_EQ(Ys("square.json --each texts.jsonl --tokenizer bpe.json"),
            Ys("square.json --each texts.jsonl --tokenizer bpe.json --pad"));
  PutGraph("masked.json", Input("x", "float32", "[null, null, 1]") + Input("mask", "int32", "[null, null]"), "Identity",
           R"("x")");
  const std::string feeds = "masked.json --feed 'x=[[[9], [1], [2]]]' --feed 'mask=[[0, 1, 1]]' --pool ";
  EXPECT_EQ(Ys(feeds + "mean"), "[[1.5]]");
  EXPECT_EQ(Ys(feeds + "first"), "[[1.0]]");
}

}  // namespace
}  // namespace tensorctl
