#include <gmock/gmock.h>

#include "lib/base/error.h"
#include "lib/codecs/base64.h"
#include "lib/codecs/hash.h"

namespace tensorctl {
namespace {

// The sum was recorded from Google's FarmHash library.
TEST(Fingerprint64, AgreesWithFarmHashAtEveryLength) {
  std::string bytes;
  uint64_t sum = 0;
  for (int size = 0; size <= 300; ++size) {
    sum = sum * 31 + Fingerprint64(bytes);
    bytes += static_cast<char>(size * size * 7 + 200);
  }
  EXPECT_EQ(sum, 0xff4972d73e05d34);
}

TEST(Base64, GivesTheExamplesOfRfc4648) {
  const std::string texts[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
  for (size_t size = 0; size < std::size(texts); ++size) {
    EXPECT_EQ(EncodeBase64({"foobar", size}), texts[size]);
    EXPECT_EQ(DecodeBase64(texts[size]), std::string("foobar", size));
  }
  EXPECT_EQ(EncodeBase64("\xfb\xff\xbf"), "+/+/");
  EXPECT_EQ(DecodeBase64("+/+/"), "\xfb\xff\xbf");
}

TEST(Base64, ForgivesOnlyWhiteSpaceAndMissingPadding) {
  EXPECT_EQ(DecodeBase64("Zm9v\r\nYg"), "foob");
  for (const char* text : {"Z", "Zg=", "Zm8==", "Zm9v=", "Zg==Zg==", "Zm9\xff", "Zm-_"}) {
    EXPECT_THROW(DecodeBase64(text), Error) << text;
  }
}

}  // namespace
}  // namespace tensorctl
