#include <gmock/gmock.h>

#include <complex>
#include <limits>

#include "lib/base/cast.h"
#include "lib/base/compare.h"
#include "lib/base/elements.h"
#include "lib/base/exact_cast.h"
#include "lib/codecs/json_text.h"
#include "lib/codecs/tensor_file.h"

namespace tensorctl {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor Npy(std::string_view descr, std::string_view rest, const std::string& elements, char version = 1) {
  const std::string dict = fmt::format("{{'descr': '{}', {}, }}\n", descr, rest);
  return DecodeNpy(Bytes::Of("\x93NUMPY"s + version + '\0' + static_cast<char>(dict.size()) +
                             std::string(version == 1 ? 1 : 3, '\0') + dict + elements));
}

std::vector<Tensor> TensorOfEachType() {
  std::vector<Tensor> tensors = {Tensor::Vector<std::string>({"", "a\0b"s, "\xff"}),
                                 Tensor::Scalar(-0.0F),
                                 Tensor::Vector<double>({0.1, std::numeric_limits<double>::infinity(), 5e-324}),
                                 Tensor::Scalar(std::numeric_limits<float>::max()),
                                 Tensor::Scalar(std::numeric_limits<uint64_t>::max()),
                                 Tensor::Scalar(std::numeric_limits<int64_t>::min())};
  for (int i = 1; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (!(kNumbers | kBools | DTypeSet{DType::kFloat16}).contains(dtype)) continue;
    tensors.push_back(Cast(Tensor::Vector<float>({0, 1.1F, 2, 3, 100, 5}).Reshaped({2, 1, 3}), dtype));
    tensors.emplace_back(dtype, Shape{2, 0});
  }
  return tensors;
}

TEST(TensorFiles, ReadBackWhatWasWritten) {
  for (const Tensor& tensor : TensorOfEachType()) {
    EXPECT_TRUE(Identical(DecodeNpy(Bytes::Of(EncodeNpy(tensor))), tensor)) << Summary(tensor);
    EXPECT_TRUE(Identical(OpenJsonLiteral(JsonTensor(tensor)).read(tensor.dtype()), tensor)) << JsonTensor(tensor);
    const std::vector<NamedTensor> entries =
        DecodeNpz(Bytes::Of(EncodeNpz(std::vector<NamedTensor>{{"a/é:0", tensor}})));
    EXPECT_EQ(entries.at(0).name, "a/é:0");
    EXPECT_TRUE(Identical(entries.at(0).tensor, tensor));
  }
  EXPECT_TRUE(DecodeNpz(Bytes::Of(EncodeNpz({}))).empty());
}

TEST(Npy, ReadsEveryVersionOrderAndByteOrder) {
  for (char version : {1, 2, 3}) {
    const Tensor tensor = Npy(">i2", "'fortran_order': True, 'shape': (2L, 3L)", "\0\1\0\4\0\2\0\5\0\3\1\0"s, version);
    EXPECT_EQ(JsonTensor(tensor), "[[1, 2, 3], [4, 5, 256]]");
  }
  EXPECT_EQ(JsonTensor(Npy(">c8", "'fortran_order': False, 'shape': ()", "\x3f\x80\0\0\x40\0\0\0"s)),
            R"({"re": 1.0, "im": 2.0})");
  EXPECT_EQ(
      JsonTensor(Npy("<U2", "'fortran_order': False, 'shape': (2,)", "\xe9\0\0\0\0\0\0\0\xac\x20\0\0\0\xf6\1\0"s)),
      R"(["é", "€😀"])");
  EXPECT_EQ(JsonTensor(Npy("|b1", "'fortran_order': False, 'shape': (2,)", "\0\7"s)), "[false, true]");
}

TEST(Npy, SaysWhatIsWrong) {
  EXPECT_THAT([] { Npy("|O", "'fortran_order': False, 'shape': (1,)", ""); },
              ThrowsMessage<Error>(HasSubstr("np.save")));
  EXPECT_THAT([] { Npy("<f4", "'fortran_order': False, 'shape': (9,)", "1234"); },
              ThrowsMessage<Error>(HasSubstr("truncated")));
  EXPECT_THROW(Npy("<f4", "'fortran_order': False, 'shape': (4611686018427387904,)", ""), Error);
}

TEST(Npz, RefusesEveryTruncationAndAChangedValue) {
  std::string file = EncodeNpz(std::vector<NamedTensor>{{"a", Tensor::Scalar("needle"s)}});
  for (size_t size = 1; size < file.size(); ++size)
    EXPECT_THROW(DecodeNpz(Bytes::Of(file.substr(0, size))), Error) << size;
  file[file.find("needle")] = 'N';
  EXPECT_THAT([&] { DecodeNpz(Bytes::Of(file)); }, ThrowsMessage<Error>(HasSubstr("damaged")));
}

TEST(JsonTensors, RefuseWhatIsAmbiguousOrLossy) {
  for (const char* text :
       {R"({"a": 1, "a": 2})", "[1,]", "[[1], 2]", "[1, [2]]", "null", "1.5", "9223372036854775808", "1e30", "\"1\""}) {
    EXPECT_THROW(OpenJsonLiteral(text).read(DType::kInt64), Error) << text;
  }
  EXPECT_THROW(OpenJsonLiteral(std::string(100000, '[')), Error);
  EXPECT_THAT(OpenJsonLiteral("[9007199254740993, 2e3]").read(DType::kInt64).ToInts(),
              ElementsAre(9007199254740993, 2000));
}

TEST(ExactCast, RoundsOnlyBetweenFloats) {
  EXPECT_EQ(ExactCast(Tensor::Scalar(0.1), DType::kFloat32).scalar<float>(), 0.1F);
  EXPECT_EQ(ExactCast(Tensor::Scalar(int64_t{1} << 40), DType::kFloat32).scalar<float>(), 0x1p40F);
  EXPECT_THROW(ExactCast(Tensor::Scalar((int64_t{1} << 53) + 1), DType::kFloat64), Error);
  EXPECT_THROW(ExactCast(Tensor::Scalar(int64_t{-1}), DType::kUInt64), Error);
  EXPECT_THROW(ExactCast(Tensor::Scalar(1e300), DType::kFloat32), Error);
  EXPECT_THROW(ExactCast(Tensor::Scalar(2), DType::kBool), Error);
  EXPECT_THROW(ExactCast(Tensor::Scalar(std::complex<float>(1, 1)), DType::kFloat32), Error);
}

TEST(Compare, FindsTheWorstElement) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Comparison result =
      Compare(Tensor::Vector<float>({nan, 101, 1.5}), Tensor::Vector<double>({nan, 100, 1}), {.relative = 0.02});
  EXPECT_EQ(result.differing, 1);
  EXPECT_EQ(result.absolute.index, 1);
  EXPECT_EQ(result.relative.index, 2);
  EXPECT_FALSE(Compare(Tensor::Scalar(nan), Tensor::Scalar(1.0F), {1e9, 1e9}).same);
  EXPECT_FALSE(Compare(Tensor::Scalar(int64_t{1} << 60), Tensor::Scalar((int64_t{1} << 60) + 1), {1, 1}).same);
}

TEST(Summary, ElidesLongTensors) {
  std::vector<int32_t> values(100);
  values[42] = 7;
  EXPECT_EQ(Summary(Tensor::Vector(values)), "int32 [100]  min 0  max 7 at [42]  mean 0.07\n  [0, 0, 0, ..., 0, 0, 0]");
}

}  // namespace
}  // namespace tensorctl
