#include "lib/codecs/compression.h"

#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include <utility>

#include "lib/base/error.h"
#include "lib/base/shared_library.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr size_t kDecompressedBlock = 1 << 18;

class InflatedStream : public ByteStream {
 public:
  InflatedStream(std::unique_ptr<ByteStream> input, bool is_gzip) : input_(std::move(input)), is_gzip_(is_gzip) {
    StartMember();
  }

 private:
  void StartMember() {
    TENSORCTL_FROM(ISAL, isal_inflate_init)(&state_);
    state_.crc_flag = is_gzip_ ? ISAL_GZIP : ISAL_ZLIB;
  }

  std::string_view ReadBlock() override {
    constexpr size_t kMostInput = 1 << 30;  // ISA-L counts in 32 bits.
    constexpr size_t kWholeHeader = 1024;   // It does not go on with a header that it has seen a part of.
    const char* method = is_gzip_ ? "gzip" : "zlib";
    for (;;) {
      if (state_.block_state == ISAL_BLOCK_FINISH) {
        // Several gzip files in a row are one. Anything else after the end is padding.
        if (!is_gzip_ || !input_->StartsWith(kGzipMagic)) return {};
        StartMember();
      }
      const std::string_view offered = input_->Peek(state_.total_out == 0 ? kWholeHeader : 1).substr(0, kMostInput);
      state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(offered.data()));
      state_.avail_in = offered.size();
      state_.next_out = reinterpret_cast<uint8_t*>(block_.data());
      state_.avail_out = block_.size();
      const int status = TENSORCTL_FROM(ISAL, isal_inflate)(&state_);
      Require(status != ISAL_INCORRECT_CHECKSUM, "the {} data fails its checksum; download it again", method);
      Require(status == ISAL_DECOMP_OK, "the {} data is damaged; download it again", method);
      input_->Skip(offered.size() - state_.avail_in);
      const size_t size = block_.size() - state_.avail_out;
      if (size > 0) return {block_.data(), size};
      Require(state_.block_state == ISAL_BLOCK_FINISH || state_.avail_in < offered.size(),
              "the {} data is truncated; download it again", method);
    }
  }

  std::unique_ptr<ByteStream> input_;
  bool is_gzip_;
  inflate_state state_{};
  std::string block_ = std::string(kDecompressedBlock, '\0');
};

class ZstdStream : public ByteStream {
 public:
  explicit ZstdStream(std::unique_ptr<ByteStream> input)
      : input_(std::move(input)), state_(TENSORCTL_FROM(ZSTD, ZSTD_createDCtx)(), TENSORCTL_FROM(ZSTD, ZSTD_freeDCtx)) {
    if (state_ == nullptr) throw std::bad_alloc();
    constexpr int kLargestWindowBits = 31;  // What `zstd --long=31` writes.
    TENSORCTL_FROM(ZSTD, ZSTD_DCtx_setParameter)(state_.get(), ZSTD_d_windowLogMax, kLargestWindowBits);
  }

 private:
  std::string_view ReadBlock() override {
    for (;;) {
      const std::string_view offered = input_->Peek();
      if (offered.empty() && is_between_frames_) return {};
      ZSTD_inBuffer in{offered.data(), offered.size(), 0};
      ZSTD_outBuffer out{block_.data(), block_.size(), 0};
      const size_t result = TENSORCTL_FROM(ZSTD, ZSTD_decompressStream)(state_.get(), &out, &in);
      if (TENSORCTL_FROM(ZSTD, ZSTD_isError)(result) != 0)
        Fail("the zstd data is damaged ({}); download it again", TENSORCTL_FROM(ZSTD, ZSTD_getErrorName)(result));
      input_->Skip(in.pos);
      is_between_frames_ = result == 0;
      if (out.pos > 0) return {block_.data(), out.pos};
      Require(!offered.empty() || is_between_frames_, "the zstd data is truncated; download it again");
    }
  }

  std::unique_ptr<ByteStream> input_;
  std::shared_ptr<ZSTD_DCtx> state_;
  std::string block_ = std::string(kDecompressedBlock, '\0');
  bool is_between_frames_ = false;
};

}  // namespace

Compression CompressionOf(ByteStream& stream) {
  if (stream.StartsWith(kGzipMagic)) return Compression::kGzip;
  // The second is the skippable frame that pzstd starts with.
  if (stream.StartsWith("\x28\xb5\x2f\xfd") || stream.StartsWith("\x50\x2a\x4d\x18")) return Compression::kZstd;
  const char* other = stream.StartsWith("\xfd\x37zXZ")        ? "xz"
                      : stream.StartsWith("BZh91AY&SY")       ? "bzip2"
                      : stream.StartsWith("\x04\x22\x4d\x18") ? "lz4"
                                                              : nullptr;
  if (other != nullptr) FailUnsupported("it is compressed with {}; decompress it, or use gzip or zstd", other);
  return Compression::kNone;
}

std::unique_ptr<ByteStream> Decompressed(std::unique_ptr<ByteStream> stream, Compression compression) {
  if (compression == Compression::kNone) return stream;
  if (compression == Compression::kZstd) return std::make_unique<ZstdStream>(std::move(stream));
  return std::make_unique<InflatedStream>(std::move(stream), compression == Compression::kGzip);
}

std::string_view WithoutCompressionSuffix(std::string_view path) {
  const bool has_suffix = HasExtension(path, {".gz", ".gzip", ".zst", ".zstd", ".zlib", ".bz2", ".xz", ".lz4"});
  return has_suffix ? path.substr(0, path.rfind('.')) : path;
}

}  // namespace tensorctl
