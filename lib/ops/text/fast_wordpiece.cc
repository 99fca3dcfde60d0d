// FastWordpieceTokenizer and FastBertNormalizer, which KerasHub's and newer BERT tokenizers export.
//
// The tokenizer's model is an automaton. A word's bytes walk down a trie of the vocabulary. Where one cannot, the node
// gives the pieces that are then certain, and a failure link to the node for what is left, as a suffix.
// A piece is 32 bits: its length less one (0-7), its id (8-29), and whether it is a suffix (30).
#include "lib/codecs/unicode.h"
#include "lib/ops/text/compiled_model.h"
#include "lib/ops/text/tokens.h"

namespace tensorctl {
namespace {

enum WordpieceField {
  kTrie,
  kFailures,  // For each node, its link, and its pieces in the pool: their count less one (0-7) and position (8-31).
  kPiecePool,
  kSuffixRoot,
  kMostWordBytes,
  kSuffixIndicator,
  kUnknownText,
  kUnknownId,
  kIndicatorPieces,  // Of the word that is the suffix indicator itself.
  kAfterPunctuation,
  kSplitsWords,
  kDetokenizes,
  kPieceTexts,
  kPieceIsSuffix,
};

enum NormalizerField { kReplacementTrie = 1, kNulReplacement, kReplacementPool };

// BERT makes each of these a word of its own: punctuation, ASCII's symbols and Chinese characters.
bool StandsAlone(int32_t code_point) {
  constexpr std::pair<int32_t, int32_t> kRanges[] = {
      {'!', '/'},       {':', '@'},       {'[', '`'},         {'{', '~'},         {0x3400, 0x4dbf},
      {0x4e00, 0x9fff}, {0xf900, 0xfaff}, {0x20000, 0x2a6df}, {0x2a700, 0x2ceaf}, {0x2f800, 0x2fa1f}};
  const auto holds = [&](const auto& range) { return code_point >= range.first && code_point <= range.second; };
  return std::ranges::any_of(kRanges, holds) || IsUnicodePunctuation(code_point);
}

bool EndsWord(int32_t code_point) { return IsUnicodeSpace(code_point) || StandsAlone(code_point); }

// For one run of the kernel.
class FastWordpiece {
 public:
  FastWordpiece(const Tensor& model, TokenRows& tokens)
      : model_(model),
        trie_(model_.Array(kTrie, 4)),
        failures_(model_.Array(kFailures, 8)),
        most_bytes_(model_.Scalar<int32_t>(kMostWordBytes)),
        suffix_root_(model_.Scalar<uint32_t>(kSuffixRoot)),
        tokens_(tokens) {}

  void Tokenize(std::string_view text) {
    text_ = text;
    if (model_.Scalar<uint8_t>(kSplitsWords) == 0) return TokenizeWhole();
    for (size_t begin = 0; begin < text.size();) begin = TokenizeWordAt(begin);
  }

 private:
  static constexpr uint32_t kNoLink = 0xffffffff;

  static int64_t IdOf(uint32_t piece) { return piece >> 8 & 0x3fffff; }

  void StartWord() {
    node_ = 0;
    pieces_.clear();
  }

  // False if the node has no failure link.
  bool FollowLink() {
    const auto link = ElementAt<uint32_t>(failures_, 2 * size_t{node_});
    if (link == kNoLink) return false;
    if (const std::optional<uint32_t> piece = trie_.ValueAt(node_)) {
      pieces_.push_back(*piece);
    } else {
      const auto range = ElementAt<uint32_t>(failures_, 2 * size_t{node_} + 1);
      const std::string_view pool = model_.Array(kPiecePool, 4);
      for (uint32_t i = 0; i <= (range & 0xff); ++i) pieces_.push_back(ElementAt<uint32_t>(pool, (range >> 8) + i));
    }
    if (pieces_.size() > text_.size()) FailDamagedModel();  // The links go round.
    node_ = link;
    return true;
  }

  bool Consume(std::string_view bytes) {
    std::optional<uint32_t> next = trie_.Walk(node_, bytes);
    while (!next && FollowLink()) next = trie_.Walk(node_, bytes);
    node_ = next.value_or(node_);
    return next.has_value();
  }

  void AddUnknown(size_t begin, size_t end) {
    tokens_.ids.push_back(model_.Scalar<int32_t>(kUnknownId));
    tokens_.Add(std::string(model_.Array(kUnknownText)), begin, end);
  }

  void AddPieces(size_t word_begin) {
    const std::string indicator(model_.Array(kSuffixIndicator));
    size_t begin = word_begin;
    for (const uint32_t piece : pieces_) {
      const bool spells_indicator = begin == word_begin && (piece >> 30) != 0;  // The word is "##ing".
      const size_t length = (piece & 0xff) + 1 + (spells_indicator ? indicator.size() : 0);
      if (length > text_.size() - begin) FailDamagedModel();
      const bool is_unknown = IdOf(piece) == model_.Scalar<int32_t>(kUnknownId);
      std::string text = begin == word_begin ? "" : indicator;
      text += is_unknown ? model_.Array(kUnknownText) : text_.substr(begin, length);
      tokens_.ids.push_back(IdOf(piece));
      tokens_.Add(std::move(text), begin, begin + length);
      begin += length;
    }
  }

  // All of the word has been consumed.
  void EndWord(size_t begin, size_t end) {
    if (node_ != 0 && node_ == suffix_root_ && pieces_.empty()) {
      const std::string_view own = model_.Array(kIndicatorPieces, 4);
      for (size_t i = 0; i < own.size() / 4; ++i) pieces_.push_back(ElementAt<uint32_t>(own, i));
      if (pieces_.size() == 1 && IdOf(pieces_[0]) == model_.Scalar<int32_t>(kUnknownId)) return AddUnknown(begin, end);
    }
    while (node_ != 0 && node_ != suffix_root_ && node_ != model_.Scalar<uint32_t>(kAfterPunctuation)) {
      if (!FollowLink()) return AddUnknown(begin, end);
    }
    AddPieces(begin);
  }

  void TokenizeWhole() {
    if (text_.empty()) return;
    StartWord();
    bool is_known = std::ssize(text_) <= most_bytes_;
    for (size_t i = 0; is_known && i < text_.size(); ++i) is_known = Consume(text_.substr(i, 1));
    is_known ? EndWord(0, text_.size()) : AddUnknown(0, text_.size());
  }

  // Returns where the next word may begin.
  size_t TokenizeWordAt(size_t begin) {
    StartWord();
    int32_t previous = ' ';
    for (size_t end = begin, next = begin; end < text_.size(); end = next) {
      const int32_t code_point = NextCodePoint(text_, next);
      if (static_cast<int64_t>(next - begin) <= most_bytes_ && Consume(text_.substr(end, next - end))) {
        previous = code_point;
        continue;
      }
      const bool is_space = IsUnicodeSpace(code_point);
      if (!is_space && (end == begin || !(StandsAlone(code_point) || StandsAlone(previous))))
        return SkipUnknownWord(begin, next);
      EndWord(begin, end);
      return is_space ? next : end;
    }
    EndWord(begin, text_.size());
    return text_.size();
  }

  size_t SkipUnknownWord(size_t begin, size_t end) {
    for (size_t next = end; next < text_.size() && !EndsWord(NextCodePoint(text_, next));) end = next;
    AddUnknown(begin, end);
    size_t after_space = end;
    return end < text_.size() && IsUnicodeSpace(NextCodePoint(text_, after_space)) ? after_space : end;
  }

  CompiledModel model_;
  DoubleArrayTrie trie_;
  std::string_view failures_;
  int64_t most_bytes_;
  uint32_t suffix_root_;
  TokenRows& tokens_;
  std::string_view text_;
  uint32_t node_ = 0;
  std::vector<uint32_t> pieces_;  // Of the current word.
};

void InferFastWordpiece(InferContext& c) { InferRaggedOutputs(c, 2, c.ShapeOfRank(0, 1)[0]); }

Kernel FastWordpieceCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    TokenRows tokens;
    FastWordpiece wordpiece(r.input(1), tokens);
    for (const std::string& text : r.input(0).values<std::string>()) {
      wordpiece.Tokenize(text);
      tokens.EndRow();
    }
    r.set_output(0, Tensor::Vector(std::move(tokens.texts)));
    SetIntegers(r, 1, std::move(tokens.ids));
    SetIntegers(r, 2, std::move(tokens.splits));
    SetIntegers(r, 3, std::move(tokens.begins));
    SetIntegers(r, 4, std::move(tokens.ends));
  };
}

void InferFastDetokenize(InferContext& c) {
  c.ShapeOfRank(0, 1);
  c.set_shape(0, {RowsOfSplits(c, 1)});
}

Kernel FastDetokenizeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const CompiledModel model(r.input(2));
    Require(model.Scalar<uint8_t>(kDetokenizes) != 0, "the tokenizer was made without support_detokenization=True");
    const std::string_view is_suffix = model.Array(kPieceIsSuffix);
    const RowSplits splits = CheckedSplits(r.input(1), r.input(0).size());
    for (size_t row = 0; row + 1 < splits.size(); ++row) {
      std::string text;
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
        const int32_t id = r.input(0).data<int32_t>()[i];
        Require(id >= 0 && id < std::ssize(is_suffix), "the id {} is outside the vocabulary of {} pieces", id,
                is_suffix.size());
        if (i == splits[row] && is_suffix[id] != 0) text += model.Array(kSuffixIndicator);
        if (i > splits[row] && is_suffix[id] == 0) text += ' ';
        text += model.StringAt(kPieceTexts, id);
      }
      r.output(0).mutable_data<std::string>()[row] = std::move(text);
    }
  };
}

// The normalizer's trie gives a character a value: its replacement's length (0-5) and position in a pool (6-29), and
// whether it is replaced at all (30).
std::optional<std::string_view> ReplacementOf(std::string_view character, const CompiledModel& model,
                                              const DoubleArrayTrie& trie) {
  uint32_t value = 0;
  if (character[0] == '\0') {
    value = model.Scalar<uint32_t>(kNulReplacement);
  } else if (const std::optional<uint32_t> node = trie.Walk(0, character)) {
    value = trie.ValueAt(*node).value_or(0);
  }
  if ((value & 1 << 30) == 0) return std::nullopt;
  const std::string_view pool = model.Array(kReplacementPool);
  const size_t position = value >> 6 & 0xffffff;
  const size_t length = value & 0x3f;
  if (position + length > pool.size()) FailDamagedModel();
  return pool.substr(position, length);
}

void InferFastNormalize(InferContext& c) {
  const Shape texts = c.ShapeOfRank(0, 1);
  InferRaggedOutputs(c, 2, c.attrs().Bool("get_offsets") ? texts[0] : kUnknownDim);
  c.set_shape(0, texts);
}

// The offsets are the source of each byte of a result, and then of its end.
Kernel FastNormalizeCpu(const PrepareContext& c) {
  return [gives_offsets = c.attrs().Bool("get_offsets")](RunContext& r) {
    const CompiledModel model(r.input(1));
    const DoubleArrayTrie trie(model.Array(kReplacementTrie, 4));
    auto* results = r.output(0).mutable_data<std::string>();
    std::vector<int64_t> offsets;
    RowSplits splits = {0};
    for (const std::string_view text : r.input(0).values<std::string>()) {
      std::string result;
      for (size_t at = 0, next = 0; at < text.size(); at = next) {
        NextCodePoint(text, next);
        const std::string_view character = text.substr(at, next - at);
        const std::optional<std::string_view> replacement = ReplacementOf(character, model, trie);
        const std::string_view bytes = replacement.value_or(character);
        result += bytes;
        for (size_t i = 0; gives_offsets && i < bytes.size(); ++i) offsets.push_back(replacement ? at : at + i);
      }
      *results++ = std::move(result);
      offsets.push_back(std::ssize(text));
      splits.push_back(std::ssize(offsets));
    }
    SetIntegers(r, 1, gives_offsets ? std::move(offsets) : std::vector<int64_t>());
    SetIntegers(r, 2, gives_offsets ? std::move(splits) : RowSplits());
  };
}

constexpr OpDef kOps[] = {
    {.name = "FastWordpieceTokenizeWithOffsets",
     .inputs = "input_values: string; wp_model: uint8",
     .outputs = "output_subwords: string; output_ids: int64; output_row_splits: int64; start_values: int64; "
                "end_values: int64",
     .infer = InferFastWordpiece,
     .cpu = FastWordpieceCpu,
     .traits = kGivesHits},
    {.name = "TFText>FastWordpieceDetokenize",
     .inputs = "input_values: int32; input_row_splits: int64; wp_model: uint8",
     .outputs = "output_words: string",
     .infer = InferFastDetokenize,
     .cpu = FastDetokenizeCpu},
    {.name = "FastBertNormalize",
     .inputs = "input_values: string; fast_bert_normalizer_model: uint8",
     .outputs = "output_values: string; output_offsets: int64; output_row_splits: int64",
     .attrs = "get_offsets: bool = false",
     .infer = InferFastNormalize,
     .cpu = FastNormalizeCpu},
};

}  // namespace

std::span<const OpDef> FastWordpieceOps() { return kOps; }

}  // namespace tensorctl
