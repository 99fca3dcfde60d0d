#include "lib/codecs/text_file.h"

#include <unicode/ucnv.h>

#include <utility>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/base/warnings.h"

namespace tensorctl {
namespace {

using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;

Converter StrictConverter(const char* encoding) {
  UErrorCode status = U_ZERO_ERROR;
  Converter converter(ucnv_open(encoding, &status), ucnv_close);
  ucnv_setToUCallBack(converter.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  if (converter == nullptr) throw std::bad_alloc();
  return converter;
}

bool MayHaveMark(std::string_view text) {
  return text.substr(0, 1).find_first_of(std::string_view("\xef\xfe\xff\0", 4)) == 0;
}

// Takes the mark off. Null for UTF-8.
const char* TakeMark(ByteStream& text) {
  if (!MayHaveMark(text.Peek())) return nullptr;  // So a line that is being typed is not waited for.
  const std::string_view start = text.Peek(4).substr(0, 4);
  UErrorCode status = U_ZERO_ERROR;
  int32_t length = 0;
  const char* encoding =
      ucnv_detectUnicodeSignature(start.data(), static_cast<int32_t>(start.size()), &length, &status);
  text.Skip(length);
  return encoding != nullptr && std::string_view(encoding) != "UTF-8" ? encoding : nullptr;
}

class TranscodedStream : public ByteStream {
 public:
  TranscodedStream(std::unique_ptr<ByteStream> input, const char* encoding)
      : input_(std::move(input)), encoding_(encoding), from_(StrictConverter(encoding)) {}

 private:
  std::string_view ReadBlock() override {
    constexpr size_t kMostInput = 1 << 16;
    block_.resize(2 * kMostInput);  // Two bytes become three at most.
    for (;;) {
      const std::string_view input = input_->Peek().substr(0, kMostInput);
      const char* source = input.empty() ? "" : input.data();
      char* target = block_.data();
      UErrorCode status = U_ZERO_ERROR;
      ucnv_convertEx(to_.get(), from_.get(), &target, target + block_.size(), &source, source + input.size(), pivot_,
                     &pivot_source_, &pivot_target_, std::end(pivot_), 0, input.empty() ? 1 : 0, &status);
      Require(U_SUCCESS(status) != 0, "its byte-order mark says {}, but it is cut short or is not that", encoding_);
      input_->Skip(input.size());
      if (target > block_.data() || input.empty()) return {block_.data(), target};
    }
  }

  std::unique_ptr<ByteStream> input_;
  const char* encoding_;
  Converter from_;
  Converter to_ = StrictConverter("UTF-8");
  UChar pivot_[1024] = {};
  UChar* pivot_source_ = pivot_;
  UChar* pivot_target_ = pivot_;
  std::string block_;
};

}  // namespace

std::unique_ptr<ByteStream> AsUtf8(std::unique_ptr<ByteStream> text) {
  const char* encoding = TakeMark(*text);
  if (encoding == nullptr) return text;
  return std::make_unique<TranscodedStream>(std::move(text), encoding);
}

Bytes AsUtf8(const Bytes& file) {
  if (!MayHaveMark(file.view)) return file;
  std::unique_ptr<ByteStream> text = StreamOf(file);
  const char* encoding = TakeMark(*text);
  if (encoding == nullptr) return {WithoutByteOrderMark(file.view), file.owner, file.is_mapped};
  return Bytes::Of(TranscodedStream(std::move(text), encoding).ReadToEnd());
}

void WarnOfLegacyEncoding(std::string_view place) {
  WarnOnce(
      fmt::format("{}: the text is not UTF-8, and no byte-order mark names its encoding, so its bytes are passed on "
                  "as they are; save it as UTF-8",
                  place),
      "encoding");
}

std::vector<std::string> ReadTextLines(const std::string& path) {
  const Bytes file = MapFile(path);
  const Bytes text = At(path, [&] { return AsUtf8(file); });
  if (!IsUtf8(text.view) || text.view.find('\0') != std::string_view::npos) WarnOfLegacyEncoding(path);
  return TrimmedLines(text.view);
}

}  // namespace tensorctl
