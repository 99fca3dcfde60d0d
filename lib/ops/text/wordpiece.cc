// WordPiece over a lookup table: each word is cut, from the left, into the longest pieces that the vocabulary has.
#include <numeric>

#include "lib/codecs/unicode.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/state/table.h"
#include "lib/ops/text/tokens.h"

namespace tensorctl {
namespace {

class TableVocabulary {
 public:
  explicit TableVocabulary(const Table& table) : table_(table) {}

  bool Contains(std::string piece) {
    *key_.mutable_data<std::string>() = std::move(piece);
    return table_.Find(key_, absent_).scalar<int64_t>() != kAbsent;
  }

 private:
  static constexpr int64_t kAbsent = -1;  // As in TensorFlow, also for a piece that has this value.

  const Table& table_;
  Tensor key_ = Tensor::Scalar(std::string());
  Tensor absent_ = Tensor::Scalar(kAbsent);
};

class Wordpiece {
 public:
  explicit Wordpiece(const AttrMap& attrs)
      : suffix_indicator_(attrs.String("suffix_indicator")),
        most_bytes_(attrs.Int("max_bytes_per_word")),
        most_characters_(attrs.Int("max_chars_per_token")),
        splits_unknown_(attrs.Bool("split_unknown_characters")) {
    if (attrs.Bool("use_unknown_token")) unknown_ = attrs.String("unknown_token");
  }

  void Tokenize(const std::string& word, TableVocabulary& vocabulary, TokenRows& tokens) const {
    if (std::ssize(word) > most_bytes_) {
      const std::string whole = unknown_.value_or(word);
      return tokens.Add(whole, 0, whole.size());  // TensorFlow's end offset here is the token's length.
    }
    std::vector<size_t> cuts = {0};  // Between characters.
    for (size_t next = 0; next < word.size(); cuts.push_back(next)) NextCodePoint(word, next);
    const auto characters = [&](size_t from, size_t to) { return word.substr(cuts[from], cuts[to] - cuts[from]); };

    TokenRows pieces;
    for (size_t from = 0, count = cuts.size() - 1; from < count;) {
      const std::string prefix = from > 0 ? suffix_indicator_ : "";
      size_t to = most_characters_ > 0 ? std::min(count, from + most_characters_) : count;
      while (to > from && !vocabulary.Contains(prefix + characters(from, to))) --to;
      const bool is_known = to > from;
      if (!is_known && !splits_unknown_) return tokens.Add(unknown_.value_or(word), 0, word.size());
      to = std::max(to, from + 1);
      pieces.Add(prefix + (is_known || !unknown_ ? characters(from, to) : *unknown_), cuts[from], cuts[to]);
      from = to;
    }
    for (size_t i = 0; i < pieces.texts.size(); ++i)
      tokens.Add(std::move(pieces.texts[i]), pieces.begins[i], pieces.ends[i]);
  }

 private:
  std::string suffix_indicator_;
  int64_t most_bytes_;
  int64_t most_characters_;
  bool splits_unknown_;
  std::optional<std::string> unknown_;  // Without it, unknown text is its own token.
};

bool GivesRowLengths(const NodeContext& c) { return c.attrs().String("output_row_partition_type") == "row_lengths"; }

void InferWordpiece(InferContext& c) {
  InferRaggedOutputs(c, 1, c.shape(0).size());
  if (GivesRowLengths(c)) c.set_shape(1, {c.shape(0).size()});
}

Kernel WordpieceCpu(const PrepareContext& c) {
  return [wordpiece = Wordpiece(c.attrs()), gives_lengths = GivesRowLengths(c)](RunContext& r) {
    TableVocabulary vocabulary(ObjectOf<Table>(r.input(1), "a table"));
    TokenRows tokens;
    for (const std::string& word : r.input(0).values<std::string>()) {
      wordpiece.Tokenize(word, vocabulary, tokens);
      tokens.EndRow();
    }
    std::vector<int64_t> partition = std::move(tokens.splits);
    if (gives_lengths) {
      std::adjacent_difference(partition.begin(), partition.end(), partition.begin());
      partition.erase(partition.begin());
    }
    r.set_output(0, Tensor::Vector(std::move(tokens.texts)));
    SetIntegers(r, 1, std::move(partition));
    SetIntegers(r, 2, std::move(tokens.begins));
    SetIntegers(r, 3, std::move(tokens.ends));
  };
}

constexpr OpDef kOps[] = {
    {.name = "WordpieceTokenizeWithOffsets",
     .inputs = "input_values: string; vocab_lookup_table: resource",
     .outputs = "output_values: string; output_row_lengths: int64; start_values: int64; limit_values: int64",
     .attrs = "suffix_indicator: string; max_bytes_per_word: int; max_chars_per_token: int = 0; "
              "use_unknown_token: bool; unknown_token: string; split_unknown_characters: bool = false; "
              "output_row_partition_type: {'row_lengths', 'row_splits'} = 'row_lengths'",
     .infer = InferWordpiece,
     .cpu = WordpieceCpu},
};

}  // namespace

std::span<const OpDef> WordpieceOps() { return kOps; }

}  // namespace tensorctl
