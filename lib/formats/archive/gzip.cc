#include "lib/formats/archive/gzip.h"

#include <isa-l/igzip_lib.h>

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/shared_library.h"

namespace tensorctl {

GzipStream::GzipStream(std::string_view file)
    : rest_(file), state_(std::make_unique<inflate_state>()), block_(1 << 20, '\0') {
  StartMember();
}

GzipStream::~GzipStream() = default;

void GzipStream::StartMember() {
  TENSORCTL_FROM(ISAL, isal_inflate_init)(state_.get());
  state_->crc_flag = ISAL_GZIP;
}

std::string_view GzipStream::Next() {
  constexpr size_t kMostInput = 1 << 30;  // ISA-L counts in 32 bits.
  for (;;) {
    if (state_->block_state == ISAL_BLOCK_FINISH) {
      // Several gzip files in a row are one. Anything else after the end is padding.
      if (!rest_.starts_with("\x1f\x8b")) return {};
      StartMember();
    }
    const size_t offered = std::min(rest_.size(), kMostInput);
    state_->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(rest_.data()));
    state_->avail_in = offered;
    state_->next_out = reinterpret_cast<uint8_t*>(block_.data());
    state_->avail_out = block_.size();
    const int status = TENSORCTL_FROM(ISAL, isal_inflate)(state_.get());
    Require(status != ISAL_INCORRECT_CHECKSUM, "the gzip data fails its checksum; download it again");
    Require(status == ISAL_DECOMP_OK, "the gzip data is damaged; download it again");
    rest_.remove_prefix(offered - state_->avail_in);
    const size_t size = block_.size() - state_->avail_out;
    if (size > 0) return {block_.data(), size};
    Require(state_->block_state == ISAL_BLOCK_FINISH || state_->avail_in < offered,
            "the gzip data is truncated; download it again");
  }
}

}  // namespace tensorctl
