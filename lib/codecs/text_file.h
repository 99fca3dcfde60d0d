// From a text file's bytes to UTF-8. A file is UTF-8 unless its byte-order mark says UTF-16 or UTF-32; nothing is
// guessed.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/codecs/byte_stream.h"

namespace tensorctl {

// Without the mark. Text that is not what its mark says is bad input.
std::unique_ptr<ByteStream> AsUtf8(std::unique_ptr<ByteStream> text);
Bytes AsUtf8(const Bytes& file);

// `place` is the file, or its line.
void WarnOfLegacyEncoding(std::string_view place);

// A list of names or paths, as TrimmedLines gives it.
std::vector<std::string> ReadTextLines(const std::string& path);

}  // namespace tensorctl
