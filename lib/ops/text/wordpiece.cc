// TensorFlow Text's WordPiece, whose vocabulary is a lookup table.
#include <numeric>

#include "lib/codecs/tokenizer/wordpiece.h"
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
    const std::vector<WordPiece> pieces =
        CutIntoPieces(word, suffix_indicator_, std::max<int64_t>(most_characters_, 0), !splits_unknown_,
                      [&](const std::string& piece) { return vocabulary.Contains(piece); });
    if (!splits_unknown_ && !pieces.empty() && !pieces.back().is_known)
      return tokens.Add(unknown_.value_or(word), 0, word.size());
    for (const WordPiece& piece : pieces) {
      const std::string prefix = piece.begin > 0 ? suffix_indicator_ : "";
      tokens.Add(piece.is_known || !unknown_ ? piece.text : prefix + *unknown_, piece.begin, piece.end);
    }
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
     .cpu = WordpieceCpu,
     .traits = kGivesHits},
};

}  // namespace

std::span<const OpDef> WordpieceOps() { return kOps; }

}  // namespace tensorctl
