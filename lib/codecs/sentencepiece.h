// A SentencePiece model, run by libsentencepiece, which is opened on first use. Threads may share one.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

class SentencePieceModel {
 public:
  struct Piece {
    std::string text;
    int32_t id = 0;
    int64_t begin = 0;  // Byte offsets into the input.
    int64_t end = 0;
  };
  using Pieces = std::vector<Piece>;

  explicit SentencePieceModel(std::string_view model_proto);  // An invalid one is bad input.

  Pieces Encode(std::string_view text) const;
  // Up to `count` segmentations, the likeliest first. Only a unigram model has them.
  std::vector<Pieces> EncodeBest(std::string_view text, int count) const;
  std::string Decode(const std::vector<std::string>& pieces) const;

  int32_t size() const;
  int32_t IdOf(std::string_view piece) const;    // The unknown piece's, if it is not in the vocabulary.
  const std::string& PieceOf(int32_t id) const;  // An id outside the vocabulary is bad input.

  // The marks for the beginning and the end of a sentence. It is bad input to ask a model that has none.
  Piece Bos() const { return Mark(bos_, "beginning"); }
  Piece Eos() const { return Mark(eos_, "end"); }

 private:
  Piece Mark(const std::string& text, std::string_view place) const;

  std::shared_ptr<void> processor_;
  std::string bos_;
  std::string eos_;
};

}  // namespace tensorctl
