// Unicode's normalization forms on UTF-8, through ICU.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace tensorctl {

enum class NormalForm { kNfc, kNfd, kNfkc, kNfkd, kNfkcCaseFold };

// From a byte offset in normalized text to the one in the source. Threads may share it.
using SourceOffsets = std::function<int64_t(int64_t)>;

// Bytes that are not UTF-8 are kept. Sets `offsets` unless it is null.
std::string Normalize(std::string_view text, NormalForm form, SourceOffsets* offsets = nullptr);

}  // namespace tensorctl
