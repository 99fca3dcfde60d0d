#include "lib/codecs/tokenizer/wordpiece.h"

#include <algorithm>

#include "lib/codecs/unicode.h"

namespace tensorctl {

std::vector<WordPiece> CutIntoPieces(std::string_view word, std::string_view prefix, size_t most_characters,
                                     bool stops_at_unknown, FunctionRef<bool(const std::string&)> is_in_vocabulary) {
  std::vector<size_t> cuts = {0};  // Between characters.
  for (size_t next = 0; next < word.size(); cuts.push_back(next)) NextCodePoint(word, next);
  const auto piece = [&](size_t from, size_t to) {
    return std::string(from > 0 ? prefix : "").append(word.substr(cuts[from], cuts[to] - cuts[from]));
  };
  std::vector<WordPiece> pieces;
  for (size_t from = 0, count = cuts.size() - 1; from < count;) {
    size_t to = most_characters > 0 ? std::min(count, from + most_characters) : count;
    while (to > from && !is_in_vocabulary(piece(from, to))) --to;
    const bool is_known = to > from;
    to = std::max(to, from + 1);
    pieces.push_back({cuts[from], cuts[to], piece(from, to), is_known});
    if (!is_known && stops_at_unknown) break;
    from = to;
  }
  return pieces;
}

}  // namespace tensorctl
