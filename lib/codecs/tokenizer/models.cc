// From a word to ids: WordPiece, and byte-pair encoding.
#include <memory>
#include <optional>
#include <queue>
#include <tuple>
#include <unordered_map>

#include "lib/codecs/tokenizer/steps.h"
#include "lib/codecs/tokenizer/wordpiece.h"
#include "lib/codecs/unicode.h"

namespace tensorctl {
namespace {

using Vocabulary = std::unordered_map<std::string, int32_t>;

Vocabulary VocabularyOf(const Json& spec) {
  Vocabulary vocabulary;
  for (const auto& [token, id] : spec.at("vocab").get_ref<const Json::object_t&>())
    vocabulary.emplace(token, NaturalNumberOf(id));
  return vocabulary;
}

int32_t IdOfToken(const Vocabulary& vocabulary, const std::string& token) {
  const auto found = vocabulary.find(token);
  if (found == vocabulary.end()) Fail("its vocabulary lacks the token {}", token);
  return found->second;
}

class WordPieceModel {
 public:
  explicit WordPieceModel(const Json& spec)
      : vocabulary_(VocabularyOf(spec)),
        prefix_(OptionOf<std::string>(spec, "continuing_subword_prefix", "##")),
        unknown_(IdOfToken(vocabulary_, OptionOf<std::string>(spec, "unk_token", "[UNK]"))),
        most_characters_(OptionOf<int64_t>(spec, "max_input_chars_per_word", 100)) {}

  void operator()(const std::string& word, std::vector<int32_t>& ids) const {
    const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
    if (std::ranges::count_if(word, starts_character) > most_characters_) return ids.push_back(unknown_);
    const std::vector<WordPiece> pieces =
        CutIntoPieces(word, prefix_, 0, true, [&](const std::string& piece) { return vocabulary_.contains(piece); });
    if (!pieces.empty() && !pieces.back().is_known) return ids.push_back(unknown_);
    for (const WordPiece& piece : pieces) ids.push_back(vocabulary_.at(piece.text));
  }

 private:
  Vocabulary vocabulary_;
  std::string prefix_;
  int32_t unknown_;
  int64_t most_characters_;
};

// A word starts as its letters. The neighbours whose merge comes first in the list are joined, the leftmost first,
// until none can be.
class BytePairModel {
 public:
  explicit BytePairModel(const Json& spec)
      : vocabulary_(VocabularyOf(spec)), takes_whole_words_(OptionOf(spec, "ignore_merges", false)) {
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!OptionOf<std::string>(spec, key, "").empty()) FailUnsupported("BPE with {} is not supported", key);
    }
    if (OptionOf(spec, "dropout", 0.0) > 0) FailUnsupported("BPE with dropout is not supported");
    has_unknown_token_ = !OptionOf<std::string>(spec, "unk_token", "").empty();
    int32_t rank = 0;
    for (const Json& merge : spec.at("merges")) {
      // "a b" in older files.
      const std::string text = merge.is_string() ? merge.get<std::string>() : "";
      const size_t space = text.find(' ');
      const std::string left = merge.is_string() ? text.substr(0, space) : merge.at(0).get<std::string>();
      const std::string right = merge.is_string() ? text.substr(space + 1) : merge.at(1).get<std::string>();
      merges_[PairKey(IdOfToken(vocabulary_, left), IdOfToken(vocabulary_, right))] = {
          rank++, IdOfToken(vocabulary_, left + right)};
    }
  }

  void operator()(const std::string& word, std::vector<int32_t>& ids) const {
    if (takes_whole_words_ && vocabulary_.contains(word)) return ids.push_back(vocabulary_.at(word));
    std::vector<Symbol> symbols = LettersOf(word);
    const int count = static_cast<int>(symbols.size());
    using Candidate = std::pair<int32_t, int>;  // A rank, and the left symbol.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto merge_at = [&](int left) -> const Merge* {
      if (left < 0 || symbols[left].id == kJoined || symbols[left].next == count) return nullptr;
      const auto found = merges_.find(PairKey(symbols[left].id, symbols[symbols[left].next].id));
      return found != merges_.end() ? &found->second : nullptr;
    };
    const auto offer = [&](int left) {
      if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
    };
    for (int i = 0; i < count; ++i) offer(i);
    while (!candidates.empty()) {
      const auto [rank, left] = candidates.top();
      candidates.pop();
      const Merge* merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;
      Symbol& right = symbols[symbols[left].next];
      symbols[left].id = merge->id;
      symbols[left].next = right.next;
      if (right.next < count) symbols[right.next].previous = left;
      right.id = kJoined;
      offer(symbols[left].previous);
      offer(left);
    }
    for (int i = 0; i < count; i = symbols[i].next) ids.push_back(symbols[i].id);
  }

 private:
  static constexpr int32_t kJoined = -1;

  struct Symbol {
    int32_t id;
    int previous;
    int next;
  };

  struct Merge {
    int32_t rank;
    int32_t id;
  };

  static uint64_t PairKey(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

  // The package leaves out a letter that the vocabulary lacks.
  std::vector<Symbol> LettersOf(const std::string& word) const {
    std::vector<Symbol> symbols;
    for (size_t next = 0; next < word.size();) {
      const size_t begin = next;
      NextCodePoint(word, next);
      const auto found = vocabulary_.find(word.substr(begin, next - begin));
      const int index = static_cast<int>(symbols.size());
      if (found != vocabulary_.end()) symbols.push_back({found->second, index - 1, index + 1});
      if (found == vocabulary_.end() && has_unknown_token_)
        FailUnsupported("the text has a byte that the tokenizer's vocabulary lacks");
    }
    return symbols;
  }

  Vocabulary vocabulary_;
  bool takes_whole_words_;
  bool has_unknown_token_ = false;
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace

TokenModel MakeTokenModel(const Json& spec, bool is_byte_level) {
  std::string type = TypeOfStep(spec);
  // The oldest files do not say.
  if (type.empty()) {
    type = spec.contains("merges")                     ? "BPE"
           : spec.contains("max_input_chars_per_word") ? "WordPiece"
           : spec.at("vocab").is_array()               ? "Unigram"
                                                       : "WordLevel";
  }
  if (type == "WordPiece") return WordPieceModel(spec);
  if (type == "BPE" && is_byte_level) return BytePairModel(spec);
  FailUnsupported("it is a {} tokenizer{}; only WordPiece and byte-level BPE are supported", type,
                  type == "BPE" ? " that is not byte-level" : "");
}

}  // namespace tensorctl
