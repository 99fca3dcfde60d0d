// Added tokens are cut out first. What lies between them is normalized, split into words and looked up; then the ids
// are truncated, and put into a template with the special tokens.
#include "lib/codecs/tokenizer/tokenizer.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <array>
#include <utility>

#include "lib/base/text.h"
#include "lib/codecs/tokenizer/steps.h"
#include "lib/codecs/unicode.h"

namespace tensorctl {
namespace {

bool IsWordCharacter(int32_t c) {
  return u_isUAlphabetic(c) != 0 || (U_GET_GC_MASK(c) & (U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK)) != 0;
}

// The character that ends at `offset`, or 0. Moves `offset` before it.
int32_t PreviousCodePoint(std::string_view text, size_t& offset) {
  if (offset == 0) return 0;
  while ((text[--offset] & 0xc0) == 0x80) continue;
  size_t copy = offset;
  return NextCodePoint(text, copy);
}

class AddedTokens {
 public:
  void Add(const Json& spec, std::string text) {
    if (text.empty()) return;
    std::vector<Token>& tokens = by_first_byte_[static_cast<uint8_t>(text[0])];
    const auto place =
        std::ranges::find_if(tokens, [&](const Token& other) { return other.text.size() < text.size(); });
    tokens.insert(place, {std::move(text), NaturalNumberOf(spec.at("id")), OptionOf(spec, "single_word", false),
                          OptionOf(spec, "lstrip", false), OptionOf(spec, "rstrip", false)});
  }

  // Appends the ids of the tokens that it finds, and hands on the text between them.
  void Split(std::string_view text, std::vector<int32_t>& ids, FunctionRef<void(std::string_view)> between) const {
    size_t done = 0;
    for (size_t at = 0; at < text.size();) {
      const std::vector<Token>& tokens = by_first_byte_[static_cast<uint8_t>(text[at])];
      const auto token =
          std::ranges::find_if(tokens, [&](const Token& one) { return text.substr(at).starts_with(one.text); });
      size_t begin = at;
      at += token == tokens.end() ? 1 : token->text.size();
      if (token == tokens.end() || (token->is_single_word && !StandsAlone(text, begin, at))) continue;
      for (size_t before = begin;
           token->strips_left && begin > done && IsUnicodeSpace(PreviousCodePoint(text, before));)
        begin = before;
      for (size_t after = at; token->strips_right && at < text.size() && IsUnicodeSpace(NextCodePoint(text, after));)
        at = after;
      if (begin > done) between(text.substr(done, begin - done));
      ids.push_back(token->id);
      done = at;
    }
    if (done < text.size()) between(text.substr(done));
  }

 private:
  struct Token {
    std::string text;
    int32_t id;
    bool is_single_word;
    bool strips_left;
    bool strips_right;
  };

  static bool StandsAlone(std::string_view text, size_t begin, size_t end) {
    return !IsWordCharacter(PreviousCodePoint(text, begin)) &&
           (end == text.size() || !IsWordCharacter(NextCodePoint(text, end)));
  }

  std::array<std::vector<Token>, 256> by_first_byte_;  // The longest first.
};

// A special token, or the place of the first or second text.
struct TemplatePart {
  int text = -1;
  int32_t id = 0;
  int32_t type_id = 0;
};
using TokenTemplate = std::vector<TemplatePart>;

TokenTemplate ParseTemplate(const Json& parts, const Json& special_tokens) {
  TokenTemplate result;
  for (const Json& part : parts) {
    const bool is_text = part.contains("Sequence");
    const Json& fields = part.at(is_text ? "Sequence" : "SpecialToken");
    const std::string name = fields.at("id");
    if (is_text) {
      result.push_back({name == "A" ? 0 : 1, 0, NaturalNumberOf(fields.at("type_id"))});
      continue;
    }
    for (const Json& id : special_tokens.at(name).at("ids"))
      result.push_back({-1, NaturalNumberOf(id), NaturalNumberOf(fields.at("type_id"))});
  }
  return result;
}

// For one text, and for a pair.
std::array<TokenTemplate, 2> TemplatesOf(const Json& post_processor) {
  std::vector<const Json*> steps = StepsOf(post_processor, "processors");
  std::erase_if(steps, [](const Json* step) { return TypeOfStep(*step) == "ByteLevel"; });  // It only moves offsets.
  const TemplatePart first{0};
  if (steps.empty()) return {{{first}, {first, {1, 0, 1}}}};
  const Json& spec = *steps.back();
  const std::string type = TypeOfStep(spec);
  if (steps.size() > 1 || (type != "TemplateProcessing" && type != "BertProcessing" && type != "RobertaProcessing"))
    FailUnsupported("its post-processor {}{} is not supported", type, steps.size() > 1 ? " after another" : "");
  if (type == "TemplateProcessing") {
    const Json& special_tokens = spec.at("special_tokens");
    return {ParseTemplate(spec.at("single"), special_tokens), ParseTemplate(spec.at("pair"), special_tokens)};
  }
  const TemplatePart start{-1, NaturalNumberOf(spec.at("cls").at(1))};
  const TemplatePart end{-1, NaturalNumberOf(spec.at("sep").at(1))};
  if (type == "BertProcessing") return {{{start, first, end}, {start, first, end, {1, 0, 1}, {-1, end.id, 1}}}};
  return {{{start, first, end}, {start, first, end, end, {1}, end}}};
}

TokenPadding PaddingOf(const Json& spec) {
  return {OptionOf<int64_t>(MemberOf(spec, "strategy"), "Fixed", 0),
          std::max<int64_t>(OptionOf<int64_t>(spec, "pad_to_multiple_of", 1), 1), OptionOf(spec, "pad_id", 0),
          OptionOf(spec, "pad_type_id", 0), OptionOf<std::string>(spec, "direction", "") == "Left"};
}

// How much of each text stays when there is room for less than both.
std::array<int64_t, 2> TruncatedLengths(std::array<int64_t, 2> lengths, int64_t room, std::string_view strategy) {
  if (strategy == "LongestFirst") {
    const int longer = lengths[0] > lengths[1] ? 0 : 1;
    lengths[1 - longer] = std::min(lengths[1 - longer], room / 2);
    lengths[longer] = room - lengths[1 - longer];
    return lengths;
  }
  const int cut = strategy == "OnlySecond" ? 1 : 0;
  lengths[cut] = room - lengths[1 - cut];
  Require(lengths[cut] > 0, "the tokenizer's truncation {} cannot make it short enough", strategy);
  return lengths;
}

}  // namespace

struct Tokenizer::Pipeline {
  explicit Pipeline(const Json& file) {
    Require(file.contains("model"), "it is no tokenizer.json, since it has no model");
    const std::vector<const Json*> splits = StepsOf(MemberOf(file, "pre_tokenizer"), "pretokenizers");
    model =
        MakeTokenModel(file.at("model"),
                       std::ranges::any_of(splits, [](const Json* step) { return TypeOfStep(*step) == "ByteLevel"; }));
    normalize = MakeNormalizer(MemberOf(file, "normalizer"));
    split = MakePreTokenizer(MemberOf(file, "pre_tokenizer"));
    templates = TemplatesOf(MemberOf(file, "post_processor"));
    for (const Json& token : MemberOf(file, "added_tokens")) {
      const std::string text = token.at("content");
      OptionOf(token, "normalized", false) ? normalized_tokens.Add(token, normalize(text))
                                           : raw_tokens.Add(token, text);
    }
    padding = PaddingOf(MemberOf(file, "padding"));
    const Json& truncation = MemberOf(file, "truncation");
    longest = OptionOf<int64_t>(truncation, "max_length", 0);
    strategy = OptionOf<std::string>(truncation, "strategy", "LongestFirst");
    truncates_left = OptionOf<std::string>(truncation, "direction", "") == "Left";
  }

  std::vector<int32_t> IdsOf(std::string_view text) const {
    Require(IsUtf8(text), "the text is not UTF-8, which the tokenizer needs");
    std::vector<int32_t> ids;
    raw_tokens.Split(text, ids, [&](std::string_view raw) {
      normalized_tokens.Split(normalize(std::string(raw)), ids, [&](std::string_view normalized) {
        for (const std::string& word : split({std::string(normalized)})) model(word, ids);
      });
    });
    return ids;
  }

  AddedTokens raw_tokens;
  TextNormalizer normalize;
  AddedTokens normalized_tokens;
  PreTokenizer split;
  TokenModel model;
  std::array<TokenTemplate, 2> templates;
  TokenPadding padding;
  int64_t longest;
  std::string strategy;
  bool truncates_left;
};

Tokenizer::Tokenizer(std::string_view json) {
  try {
    pipeline_ = std::make_shared<const Pipeline>(ParseJson(json));
  } catch (const Json::exception& error) {
    Fail("it is not laid out as a tokenizer.json: {}", JsonErrorText(error));
  }
}

const TokenPadding& Tokenizer::padding() const { return pipeline_->padding; }

int64_t Tokenizer::longest() const { return pipeline_->longest; }

TokenSequence Tokenizer::Encode(std::string_view text, std::optional<std::string_view> pair, int64_t longest) const {
  const std::array<std::vector<int32_t>, 2> texts = {pipeline_->IdsOf(text), pipeline_->IdsOf(pair.value_or(""))};
  const TokenTemplate& parts = pipeline_->templates[pair ? 1 : 0];
  const int64_t room = longest - std::ranges::count(parts, -1, &TemplatePart::text);
  Require(longest == 0 || room > 0, "a length of {} leaves no room beside the special tokens", longest);
  std::array<int64_t, 2> lengths = {std::ssize(texts[0]), std::ssize(texts[1])};
  TokenSequence sequence{.is_truncated = longest > 0 && lengths[0] + lengths[1] > room};
  if (sequence.is_truncated) lengths = TruncatedLengths(lengths, room, pipeline_->strategy);
  for (const TemplatePart& part : parts) {
    if (part.text < 0) {
      sequence.ids.push_back(part.id);
    } else {
      const auto first =
          pipeline_->truncates_left ? texts[part.text].end() - lengths[part.text] : texts[part.text].begin();
      sequence.ids.insert(sequence.ids.end(), first, first + lengths[part.text]);
    }
    sequence.type_ids.resize(sequence.ids.size(), part.type_id);
  }
  return sequence;
}

}  // namespace tensorctl
