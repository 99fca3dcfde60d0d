#include "lib/codecs/normalizer.h"

#include <unicode/bytestream.h>
#include <unicode/edits.h>
#include <unicode/normalizer2.h>

#include <limits>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

const icu::Normalizer2* NormalizerFor(NormalForm form, UErrorCode& status) {
  switch (form) {
    case NormalForm::kNfc:
      return icu::Normalizer2::getNFCInstance(status);
    case NormalForm::kNfd:
      return icu::Normalizer2::getNFDInstance(status);
    case NormalForm::kNfkc:
      return icu::Normalizer2::getNFKCInstance(status);
    case NormalForm::kNfkd:
      return icu::Normalizer2::getNFKDInstance(status);
    default:
      return icu::Normalizer2::getNFKCCasefoldInstance(status);
  }
}

}  // namespace

std::string Normalize(std::string_view text, NormalForm form, SourceOffsets* offsets) {
  constexpr int32_t kMostGrowth = 11;  // U+FDFA. ICU counts in 32 bits.
  Require(text.size() < std::numeric_limits<int32_t>::max() / kMostGrowth, "a string of {} bytes is too long",
          text.size());
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  icu::Edits edits;
  if (const icu::Normalizer2* normalizer = NormalizerFor(form, status)) {
    normalizer->normalizeUTF8(0, icu::StringPiece(text.data(), static_cast<int32_t>(text.size())), sink,
                              offsets != nullptr ? &edits : nullptr, status);
  }
  Require(U_SUCCESS(status) != 0, "cannot normalize a string: {}", u_errorName(status));
  if (offsets == nullptr) return result;
  *offsets = [edits = std::move(edits)](int64_t offset) -> int64_t {
    UErrorCode ignored = U_ZERO_ERROR;
    return edits.getFineChangesIterator().sourceIndexFromDestinationIndex(static_cast<int32_t>(offset), ignored);
  };
  return result;
}

}  // namespace tensorctl
