// "@JoinedConvs" is a concatenation along the channels, with the convolutions that make some of its pieces. Those write
// straight into their share of each pixel. The inputs are, piece by piece, an image and its filter or a finished piece.
#pragma once

#include <memory>
#include <vector>

#include "lib/ops/fused/epilogue.h"

namespace tensorctl {

struct JoinedParameters : OpParameters {
  struct Piece {
    int64_t channels;
    // These are for a convolution, whose `fused` is not null.
    std::shared_ptr<const FusedParameters> fused;
    ConvShape shape;
    bool is_transposed = false;
  };

  std::string Describe() const override;

  std::vector<Piece> pieces;
  Shape shape;
};

}  // namespace tensorctl
