// Layers with a vocabulary. Its numbers go to the mask token, if the output is of numbers; then to what is out of the
// vocabulary; and then to its tokens.
#include <algorithm>
#include <numeric>

#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/categorical.h"
#include "lib/ops/handles.h"

namespace tensorctl::keras {
namespace {

class Vocabulary {
 public:
  // A token is null, a string or an integer.
  Vocabulary(LayerCall& call, DType dtype, Json mask_token, Json unknown_token, int64_t unknown_count)
      : call_(call),
        dtype_(dtype),
        encoding_(EncodingOf(call)),
        mask_token_(std::move(mask_token)),
        unknown_token_(std::move(unknown_token)),
        unknown_start_(!mask_token_.is_null() && encoding_ == Encoding::kInt ? 1 : 0),
        token_start_(unknown_start_ + unknown_count) {
    call.Ignore({"vocabulary_size", "has_input_vocabulary", "max_tokens"});
    call.Choice("encoding", {"utf-8", "utf8", "ascii"});
    Require(0 <= unknown_count && unknown_count <= INT32_MAX, "its num_oov_indices is {}", unknown_count);
    tokens_ = StoredTokens();
    had_special_tokens_ = std::ssize(tokens_) >= token_start_;
    for (int64_t i = 0; i < token_start_ && had_special_tokens_; ++i)
      had_special_tokens_ = tokens_[i] == (i < unknown_start_ ? mask_token_ : unknown_token_);
    if (had_special_tokens_) tokens_.erase(tokens_.begin(), tokens_.begin() + token_start_);
    depth_ = call.Bool("pad_to_max_tokens") && call.Has("max_tokens") ? call.Size("max_tokens")
                                                                      : token_start_ + std::ssize(tokens_);
  }

  Encoding encoding() const { return encoding_; }
  int64_t depth() const { return depth_; }
  // Keras 2 gives floats.
  DType encoded_dtype() const {
    return encoding_ == Encoding::kTfIdf || (encoding_ != Encoding::kInt && call_.release().major < 3) ? DType::kFloat32
                                                                                                       : DType::kInt64;
  }

  // Where the output is not of numbers, the mask token gets one past the depth.
  Expr IdsOf(const Expr& input) {
    const Expr x = dtype_ == DType::kString ? input : CastTo(input, dtype_);
    const int64_t unknown_count = token_start_ - unknown_start_;
    Expr ids = Find(x, Tokens(), Ids(), Tensor::Scalar<int64_t>(unknown_count == 1 ? unknown_start_ : -1));
    if (!mask_token_.is_null()) {
      const Expr is_token = Apply("NotEqual", {x, call_.Operand(mask_token_, dtype_)});
      ids = Select(is_token, ids, encoding_ == Encoding::kInt ? 0 : static_cast<double>(depth_));
    }
    const bool is_hashed = call_.Choice("oov_method", {"floormod", "farmhash"}) == 1 || dtype_ == DType::kString;
    call_.Ignore({"salt"});
    if (unknown_count == 1) return ids;
    const Expr is_known = ApplyWith("GreaterEqual", ids, 0);
    if (unknown_count == 0) {
      const Expr message =
          call_.Constant(Tensor::Scalar<std::string>("a value is not in the vocabulary, and num_oov_indices is 0"));
      return After(ids, {ApplyForEffect("Assert", {Reduce("All", Reshape(is_known, {-1}), {0}, false), message})});
    }
    const Expr bin =
        is_hashed ? HashToBins(call_, x, unknown_count) : ApplyWith("FloorMod", x, static_cast<double>(unknown_count));
    return Select(is_known, ids, bin + static_cast<double>(unknown_start_));
  }

  Expr TokensOf(const Expr& input) {
    call_.Ignore({"salt", "oov_method"});
    const Expr ids = CastTo(input, DType::kInt64);
    const Expr tokens = Find(ids, Ids(), Tokens(), TensorFromJson(unknown_token_, dtype_));
    return mask_token_.is_null() ? tokens
                                 : Select(ApplyWith("Equal", ids, 0), call_.Operand(mask_token_, dtype_), tokens);
  }

  // Weights that were given for the tokens alone have their mean for what is out of the vocabulary.
  Expr Weighted(const Expr& counts) {
    if (encoding_ != Encoding::kTfIdf) return counts;
    call_.Ignore({"idf_weights"});
    Tensor stored = call_.TakeStoredValue();
    if (!stored || stored.size() != depth_)
      stored = call_.Operand(call_.Required("idf_weights"), DType::kFloat32).info.value;
    Require(stored && kFloats.contains(stored.dtype()), "its idf_weights are not numbers");
    const Tensor floats = Cast(stored, DType::kFloat32);
    std::vector<float> weights(floats.values<float>().begin(), floats.values<float>().end());
    if (weights.size() == tokens_.size() && !had_special_tokens_) {
      const double mean = std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(weights.size());
      weights.insert(weights.begin(), std::min(token_start_, depth_), static_cast<float>(mean));
    }
    const Expr given = call_.Constant(Tensor::Vector(weights), "idf_weights");
    return counts * PadAxes(given, 0, {0, std::max<int64_t>(depth_ - std::ssize(weights), 0)});
  }

 private:
  // In the config if it was given, and else in the assets.
  Json StoredTokens() {
    const Json& given = call_.Option("vocabulary");
    if (given.is_structured()) return given.contains("@array") ? given["@array"] : given;
    const std::optional<Bytes>& asset = call_.stored().vocabulary;
    if (!asset) FailUnsupported("its vocabulary is not in the file: only a .keras file keeps one that was adapted");
    Json tokens = Json::array();
    for (std::string_view line : SplitText(asset->view, '\n')) {
      if (line.ends_with('\r')) line.remove_suffix(1);  // As Python writes it on Windows.
      const std::optional<int64_t> number = dtype_ == DType::kString ? std::nullopt : ParseInteger(line);
      tokens.push_back(number ? Json(*number) : Json(line));
    }
    while (!tokens.empty() && tokens.back() == std::string()) tokens.erase(tokens.size() - 1);
    return tokens;
  }

  Tensor Tokens() const { return TensorFromJson(tokens_, dtype_); }

  Tensor Ids() const {
    std::vector<int64_t> ids(tokens_.size());
    std::iota(ids.begin(), ids.end(), token_start_);
    return Tensor::Vector(std::move(ids));
  }

  Expr Find(const Expr& x, const Tensor& keys, const Tensor& values, const Tensor& otherwise) {
    GraphBuilder& builder = call_.builder();
    const std::string name = builder.UniqueName("table");
    const AttrMap attrs = {{"key_dtype", keys.dtype()}, {"value_dtype", values.dtype()}, {"shared_name", name}};
    const Expr table(builder, builder.AddNode({name, &RowOf(ops::kHashTableV2), {}, attrs})[0]);
    call_.lowering().model.init_ops.push_back(
        ApplyForEffect("LookupTableImportV2", {table, call_.Constant(keys, "keys"), call_.Constant(values, "values")}));
    return Apply("LookupTableFindV2", {table, x, call_.Constant(otherwise)});
  }

  LayerCall& call_;
  DType dtype_;
  Encoding encoding_;
  Json mask_token_;
  Json unknown_token_;
  int64_t unknown_start_;
  int64_t token_start_;
  Json tokens_;
  bool had_special_tokens_ = false;
  int64_t depth_ = 0;
};

KerasTensors LowerLookup(LayerCall& call) {
  call.Ignore({"vocabulary_dtype"});
  const DType dtype = call.layer().type == "StringLookup" ? DType::kString : DType::kInt64;
  Vocabulary vocabulary(call, dtype, call.Option("mask_token"), call.Option("oov_token"), call.Int("num_oov_indices"));
  if (call.Bool("invert")) return vocabulary.TokensOf(call.Input());
  return vocabulary.Weighted(
      Encode(vocabulary.IdsOf(call.Input()), vocabulary.encoding(), vocabulary.depth(), vocabulary.encoded_dtype()));
}

// Rows of tokens: row i is values[splits[i], splits[i + 1]).
struct TokenRows {
  Expr values;
  Expr splits;  // int64.
};

// Those of rows that have one element of the vector each.
Expr SingleSplits(const Expr& vector) { return CastTo(CountTo(vector, ExtentOf(vector, 0) + 1), DType::kInt64); }

TokenRows SplitAtWhitespace(const Expr& texts) {
  const Exprs words = ApplyAll("StringSplitV2", {texts, ConstantBeside(texts, Tensor::Scalar(std::string()))});
  const Expr rows = Reshape(SliceAxis(words[0], 1, 0, 1), {1, -1});
  const Expr starts = Reshape(SingleSplits(texts), {1, -1});
  return {words[1], Squeeze(Apply("LowerBound", {rows, starts}, {{"out_type", DType::kInt64}}), 0)};
}

TokenRows SplitIntoCharacters(const Expr& texts) {
  const Exprs points = ApplyAll("UnicodeDecode", {texts}, {{"input_encoding", std::string("UTF-8")}});
  const Expr each = SingleSplits(points[1]);
  return {Apply("UnicodeEncode", {points[1], each}, {{"output_encoding", std::string("UTF-8")}}), points[0]};
}

TokenRows JoinNgrams(LayerCall& call, const TokenRows& rows) {
  constexpr int kLongest = 64;
  if (!call.Has("ngrams")) return rows;
  const Ints widths = call.Option("ngrams").is_array()
                          ? call.IntList("ngrams")
                          : AxesFrom(1, 1 + static_cast<int>(std::min<int64_t>(call.Size("ngrams"), kLongest)));
  if (widths.size() >= kLongest) call.RefuseOption("ngrams");
  const Exprs joined = ApplyAll("StringNGrams", {rows.values, rows.splits},
                                {{"separator", std::string(" ")},
                                 {"ngram_widths", Attr::ListOf(widths)},
                                 {"left_pad", std::string()},
                                 {"right_pad", std::string()},
                                 {"pad_width", int64_t{0}},
                                 {"preserve_short_sequences", false}});
  return {joined[0], joined[1]};
}

Expr StandardizeText(LayerCall& call, Expr x) {
  if (!call.Has("standardize")) return x;
  const int mode = call.Choice("standardize", {"lower", "lower_and_strip_punctuation", "strip_punctuation"});
  if (mode <= 1) x = Apply("StringLower", {x});
  if (mode == 0) return x;
  return Apply("StaticRegexReplace", {x}, {{"pattern", std::string("[[:punct:]]")}, {"rewrite", std::string()}});
}

KerasTensors LowerTextVectorization(LayerCall& call) {
  if (call.Bool("ragged")) call.RefuseOption("ragged");
  const bool is_of_numbers = EncodingOf(call) == Encoding::kInt;
  Vocabulary vocabulary(call, DType::kString, is_of_numbers ? Json("") : Json(), "[UNK]", 1);
  const Expr x = StandardizeText(call, call.Input());
  const int64_t length = call.Has("output_sequence_length") ? call.Size("output_sequence_length") : -1;
  if (!call.Has("split")) {
    if (call.Has("ngrams")) call.RefuseOption("ngrams");
    const Expr ids = vocabulary.Weighted(
        Encode(vocabulary.IdsOf(x), vocabulary.encoding(), vocabulary.depth(), vocabulary.encoded_dtype()));
    return length < 0 ? ids : SliceAxis(PadAxes(ids, ids.rank() - 1, {0, length}), -1, 0, length);
  }
  if (x.shape().rank() > 2 || vocabulary.encoding() == Encoding::kOneHot) call.RefuseOption("split");
  const Expr texts = x.shape().rank() == 2 ? Squeeze(x, 1) : Reshape(x, {-1});
  const TokenRows rows =
      JoinNgrams(call, call.Choice("split", {"whitespace", "character"}) == 0 ? SplitAtWhitespace(texts)
                                                                              : SplitIntoCharacters(texts));
  const Expr ids = vocabulary.IdsOf(rows.values);
  if (!is_of_numbers)
    return vocabulary.Weighted(
        EncodeRagged(ids, rows.splits, vocabulary.encoding(), vocabulary.depth(), vocabulary.encoded_dtype()));
  return Apply("RaggedTensorToTensor",
               {call.Constant(Tensor::Vector<int64_t>({-1, length})), ids, ScalarLike(ids, 0), rows.splits},
               {{"row_partition_types", AttrList{std::string("ROW_SPLITS")}}});
}

constexpr LayerDef kTextLayers[] = {
    {"StringLookup IntegerLookup", LowerLookup, kRawInputs},
    {"TextVectorization", LowerTextVectorization, kRawInputs},
};

}  // namespace

std::span<const LayerDef> TextLayers() { return kTextLayers; }

}  // namespace tensorctl::keras
