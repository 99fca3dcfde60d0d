// WordPiece: a word is cut, from the left, into the longest pieces that the vocabulary has.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/function_ref.h"

namespace tensorctl {

struct WordPiece {
  size_t begin = 0;  // In the word's bytes.
  size_t end = 0;
  std::string text;      // With the prefix, unless it is the first.
  bool is_known = true;  // Otherwise it is one character that no piece starts with.
};

// A piece has at most `most_characters`, unless that is 0. With `stops_at_unknown`, an unknown piece is the last.
std::vector<WordPiece> CutIntoPieces(std::string_view word, std::string_view prefix, size_t most_characters,
                                     bool stops_at_unknown, FunctionRef<bool(const std::string&)> is_in_vocabulary);

}  // namespace tensorctl
