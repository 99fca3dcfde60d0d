// The codecs that ops apply to data: whole files come back, and damaged ones are refused or decoded, never more.
#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "lib/codecs/example.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/image.h"
#include "lib/codecs/tensor_proto.h"
#include "lib/codecs/wav.h"

namespace tensorctl {
namespace {

using namespace std::string_literals;
using Decoder = FunctionRef<void(std::string_view)>;

Tensor Gradient() {
  Tensor image(DType::kUInt8, {5, 4, 3});
  std::iota(image.mutable_values<uint8_t>().begin(), image.mutable_values<uint8_t>().end(), 0);
  return image;
}

// One pixel of the palette's second color.
std::string Gif() { return "GIF89a\1\0\1\0\x80\0\0\1\2\3\4\5\6,\0\0\0\0\1\0\1\0\0\2\2\x4c\1\0;"s; }

// Two rows of one pixel, the lower one first.
std::string Bmp() {
  return "BM\0\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\1\0\0\0\2\0\0\0\1\0\x18\0"s + std::string(24, '\0') +
         "\6\5\4\0\3\2\1"s;
}

bool Decodes(Decoder decode, const std::string& bytes) {
  // A block of its own, so that a sanitizer sees any read past the end.
  const std::vector<char> exact(bytes.begin(), bytes.end());
  try {
    decode({exact.data(), exact.size()});
    return true;
  } catch (const Error& error) {
    EXPECT_NE(error.kind(), ErrorKind::kInternal) << error.what();
    return false;
  }
}

// `spare` bytes may be missing from the end without harm.
void ExpectWithstandsDamage(const std::string& bytes, size_t spare, Decoder decode) {
  EXPECT_TRUE(Decodes(decode, bytes));
  for (size_t size = 1; size + spare < bytes.size(); ++size)
    EXPECT_FALSE(Decodes(decode, bytes.substr(0, size))) << size;
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::string changed = bytes;
    changed[random() % changed.size()] = static_cast<char>(random());
    Decodes(decode, changed);
  }
}

void DecodeAnyImage(std::string_view bytes) { DecodeImage(bytes, 0); }

TEST(ImageFiles, DecodeToTheirPixels) {
  EXPECT_TRUE(Identical(DecodeImage(EncodePng(Gradient(), -1), 0), Gradient()));
  EXPECT_THAT(DecodeImage(Gif(), 3).ToInts(), testing::ElementsAre(4, 5, 6));
  EXPECT_THAT(DecodeImage(Bmp(), 4).ToInts(), testing::ElementsAre(1, 2, 3, 255, 4, 5, 6, 255));
  const std::vector<int64_t> pixels = DecodeImage(EncodeJpeg(Gradient(), {}), 0).ToInts();
  ASSERT_EQ(pixels.size(), 60);
  for (int i = 0; i < 60; ++i) EXPECT_NEAR(pixels[i], i, 4);
}

TEST(ImageFiles, WithstandDamage) {
  const auto decode = [](std::string_view bytes) { DecodeAnyImage(bytes); };
  ExpectWithstandsDamage(EncodePng(Gradient(), -1), 0, decode);
  ExpectWithstandsDamage(EncodeJpeg(Gradient(), {}), 2, decode);
  ExpectWithstandsDamage(Gif(), 0, decode);
  ExpectWithstandsDamage(Bmp(), 0, decode);
}

TEST(ImageFiles, CannotAskForGigabytes) {
  std::string jpeg = EncodeJpeg(Gradient(), {});
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf0\xf0\xf0\xf0");
  EXPECT_THAT([&] { DecodeAnyImage(jpeg); }, testing::ThrowsMessage<Error>(testing::HasSubstr("[61680,61680,3]")));
}

TEST(ImageFiles, RecoverATruncatedJpegOnRequest) {
  const std::string jpeg = EncodeJpeg(Gradient(), {});
  EXPECT_EQ(DecodeJpeg(std::string_view(jpeg).substr(0, jpeg.size() - 8), {.allow_truncated = true}).shape(),
            Gradient().shape());
}

TEST(Wav, SkipsOtherChunksAndWithstandsDamage) {
  const Audio audio{Tensor::Vector<float>({0.5F, -1, 0.25F, 0}).Reshaped({2, 2}), 8000};
  const std::string wav = EncodeWav(audio).insert(36, "LIST\3\0\0\0abc\0"s);
  EXPECT_TRUE(Identical(DecodeWav(wav).samples, audio.samples));
  EXPECT_EQ(DecodeWav(wav).sample_rate, 8000);
  ExpectWithstandsDamage(wav, 0, [](std::string_view bytes) { DecodeWav(bytes); });
}

TEST(Example, GivesBackItsFeaturesAndWithstandsDamage) {
  const std::vector<NamedTensor> features = {{"ids", Tensor::Vector<int64_t>({-1, 300})},
                                             {"none", Tensor::Vector<float>({})},
                                             {"weights", Tensor::Vector<float>({1.5F})},
                                             {"words", Tensor::Vector<std::string>({"a", ""})}};
  const auto read = [&](std::string_view example) {
    std::vector<Tensor> found;
    ForEachFeature(example, [&](std::string_view /*name*/, std::string_view feature) {
      FeatureValues values(features[found.size() % features.size()].tensor.dtype());
      values.Append(feature);
      found.push_back(values.ToTensor());
    });
    return found;
  };
  const std::vector<Tensor> found = read(EncodeExample(features));
  ASSERT_EQ(found.size(), features.size());
  for (size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(Identical(found[i], features[i].tensor)) << features[i].name;
  ExpectWithstandsDamage(EncodeExample(features), 0, [&](std::string_view bytes) { read(bytes); });
}

TEST(TensorMessage, ReadsPackedStringsAndWithstandsDamage) {
  const std::string packed = "\x08\x07\x12\x04\x12\x02\x08\x02\x22\x05\x01\x02xyz";
  EXPECT_TRUE(Identical(DecodeTensorMessage(packed), Tensor::Vector<std::string>({"x", "yz"})));
  for (const std::string& message : {packed, EncodeTensorMessage(Gradient())}) {
    EXPECT_THROW(DecodeTensorMessage(std::string_view(message).substr(0, message.size() - 1)), Error);
    // A message that ends between two fields is a whole one.
    ExpectWithstandsDamage(message, message.size(), [](std::string_view bytes) { DecodeTensorMessage(bytes); });
  }
}

TEST(SipHash, GivesThePublishedValue) {
  EXPECT_EQ(SipHash(0x0706050403020100, 0x0f0e0d0c0b0a0908, "\0\1\2\3\4\5\6\7\10\11\12\13\14\15\16"s),
            0xa129ca6149be45e5);
}

}  // namespace
}  // namespace tensorctl
