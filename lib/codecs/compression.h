// Compressed streams. libarchive can read them too, but it does not verify gzip's checksum.
#pragma once

#include <memory>
#include <string_view>

#include "lib/codecs/byte_stream.h"

namespace tensorctl {

enum class Compression { kNone, kGzip, kZlib, kZstd };

// By its magic number. zlib's is too short to go by, and other methods are refused by name.
Compression CompressionOf(ByteStream& stream);

// Data that is damaged or cut short is bad input, when the reading gets there.
std::unique_ptr<ByteStream> Decompressed(std::unique_ptr<ByteStream> stream, Compression compression);

// "rows.csv" for "rows.csv.gz".
std::string_view WithoutCompressionSuffix(std::string_view path);

}  // namespace tensorctl
