// Normalizers and pre-tokenizers. Every split is a regular expression of ICU's, since RE2 has no lookahead.
#include <unicode/uchar.h>
#include <unicode/uregex.h>

#include <array>
#include <memory>
#include <utility>

#include "lib/codecs/normalizer.h"
#include "lib/codecs/tokenizer/steps.h"
#include "lib/codecs/unicode.h"

namespace tensorctl {
namespace {

// The package takes BERT's categories from tables of Unicode 8. A few characters have changed theirs since.
bool HasOldCategory(int32_t c, uint32_t categories) {
  if (c == 0x1734) return (categories & U_GC_MN_MASK) != 0;
  if (c == 0xa9bd) return (categories & U_GC_MC_MASK) != 0;
  if (c == 0x1885 || c == 0x1886 || c == 0x111c9) return false;
  if ((U_GET_GC_MASK(c) & categories) == 0) return false;
  UVersionInfo age = {};
  u_charAge(c, age);
  return age[0] <= 8;
}

bool IsCjkIdeograph(int32_t c) {
  constexpr std::pair<int32_t, int32_t> kBlocks[] = {{0x4e00, 0x9fff},   {0x3400, 0x4dbf},   {0x20000, 0x2a6df},
                                                     {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf}, {0xf900, 0xfaff},
                                                     {0x2f800, 0x2fa1f}};
  return std::ranges::any_of(kBlocks, [c](const auto& block) { return block.first <= c && c <= block.second; });
}

// Calls replace(code point, its bytes, result) for each character.
template <class Replace>
std::string MapCharacters(std::string_view text, const Replace& replace) {
  std::string result;
  for (size_t next = 0; next < text.size();) {
    const size_t begin = next;
    const int32_t c = NextCodePoint(text, next);
    replace(c, text.substr(begin, next - begin), result);
  }
  return result;
}

// A character at a time, so a final sigma is like any other.
std::string Lowered(std::string_view text) {
  return MapCharacters(text, [](int32_t c, std::string_view bytes, std::string& result) {
    if (c < 0x80) result += static_cast<char>(u_tolower(c));
    if (c >= 0x80) result += u_tolower(c) == c ? std::string(bytes) : Utf8WithCase(bytes, false);
  });
}

std::string WithoutMarks(std::string_view text, uint32_t categories) {
  return MapCharacters(text, [&](int32_t c, std::string_view bytes, std::string& result) {
    if (!HasOldCategory(c, categories)) result += bytes;
  });
}

TextNormalizer BertNormalizer(const Json& spec) {
  const bool lowers = OptionOf(spec, "lowercase", true);
  return [cleans = OptionOf(spec, "clean_text", true), spaces_cjk = OptionOf(spec, "handle_chinese_chars", true),
          strips = OptionOf(spec, "strip_accents", lowers), lowers](const std::string& source) {
    std::string text = MapCharacters(source, [&](int32_t c, std::string_view bytes, std::string& result) {
      const bool is_control = c != '\t' && c != '\n' && c != '\r' &&
                              (c == 0xfffd || HasOldCategory(c, U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK));
      if (cleans && is_control) return;
      const std::string_view space = spaces_cjk && IsCjkIdeograph(c) ? " " : "";
      result.append(space).append(cleans && IsUnicodeSpace(c) ? " " : bytes).append(space);
    });
    if (strips) text = WithoutMarks(Normalize(text, NormalForm::kNfd), U_GC_MN_MASK);
    return lowers ? Lowered(text) : text;
  };
}

TextNormalizer OneNormalizer(const Json& spec) {
  constexpr std::pair<std::string_view, NormalForm> kForms[] = {
      {"NFC", NormalForm::kNfc}, {"NFD", NormalForm::kNfd}, {"NFKC", NormalForm::kNfkc}, {"NFKD", NormalForm::kNfkd}};
  const std::string type = TypeOfStep(spec);
  for (const auto& [name, form] : kForms) {
    if (type == name) return [form = form](const std::string& text) { return Normalize(text, form); };
  }
  if (type == "BertNormalizer") return BertNormalizer(spec);
  if (type == "Lowercase") return Lowered;
  if (type == "StripAccents") return [](const std::string& text) { return WithoutMarks(text, U_GC_M_MASK); };
  FailUnsupported("its normalizer {} is not supported", type);
}

enum class Kept { kMatches, kGaps, kBoth };

PreTokenizer Splitter(const std::string& pattern, Kept kept, uint32_t flags = 0) {
  using Expression = std::shared_ptr<URegularExpression>;
  using Text = std::unique_ptr<UText, UText* (*)(UText*)>;
  UErrorCode status = U_ZERO_ERROR;
  const Text pattern_text(utext_openUTF8(nullptr, pattern.data(), std::ssize(pattern), &status), utext_close);
  const Expression compiled(uregex_openUText(pattern_text.get(), flags, nullptr, &status), uregex_close);
  if (U_FAILURE(status) != 0) FailUnsupported("its pattern {} is not supported: {}", pattern, u_errorName(status));
  return [compiled, kept](const std::vector<std::string>& pieces) {
    UErrorCode outcome = U_ZERO_ERROR;
    const Expression matcher(uregex_clone(compiled.get(), &outcome), uregex_close);
    std::vector<std::string> words;
    for (const std::string& piece : pieces) {
      const Text text(utext_openUTF8(nullptr, piece.data(), std::ssize(piece), &outcome), utext_close);
      uregex_setUText(matcher.get(), text.get(), &outcome);
      int64_t done = 0;
      const auto cut = [&](int64_t end, bool is_kept) {
        if (is_kept && end > done) words.push_back(piece.substr(done, end - done));
        done = end;
      };
      while (uregex_findNext(matcher.get(), &outcome) != 0) {
        cut(uregex_start64(matcher.get(), 0, &outcome), kept != Kept::kMatches);
        cut(uregex_end64(matcher.get(), 0, &outcome), kept != Kept::kGaps);
      }
      cut(std::ssize(piece), kept != Kept::kMatches);
    }
    Require(U_SUCCESS(outcome) != 0, "the text cannot be split into words: {}", u_errorName(outcome));
    return words;
  };
}

PreTokenizer PatternSplitter(const Json& spec, const std::string& pattern, uint32_t flags) {
  const std::string behavior = OptionOf<std::string>(spec, "behavior", "Isolated");
  if (behavior != "Isolated" && behavior != "Removed")
    FailUnsupported("its pre-tokenizer's behavior {} is not supported", behavior);
  const Kept rest = OptionOf(spec, "invert", false) ? Kept::kMatches : Kept::kGaps;
  return Splitter(pattern, behavior == "Isolated" ? Kept::kBoth : rest, flags);
}

// A printable byte stands for itself, and the others are numbered from U+0100 on.
std::array<std::string, 256> ByteLetters() {
  std::array<std::string, 256> letters;
  int32_t next = 0x100;
  for (int32_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    const int32_t letter = is_printable ? byte : next++;
    letters[byte] = EncodeText({&letter, 1}, UnicodeEncoding::kUtf8);
  }
  return letters;
}

PreTokenizer ByteLevelSplitter(const Json& spec) {
  const PreTokenizer split =
      OptionOf(spec, "use_regex", true)
          ? Splitter(R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)", Kept::kBoth)
          : nullptr;
  return [split, letters = ByteLetters(),
          adds_space = OptionOf(spec, "add_prefix_space", true)](std::vector<std::string> words) {
    for (std::string& word : words) word.insert(0, adds_space && !word.starts_with(' ') ? " " : "");
    if (split) words = split(std::move(words));
    for (std::string& word : words) {
      for (const char byte : std::exchange(word, {})) word += letters[static_cast<uint8_t>(byte)];
    }
    return words;
  };
}

PreTokenizer OnePreTokenizer(const Json& spec) {
  const std::string punctuation = R"([[\p{P}&&\p{Age=8.0}][\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e\u166d\x{111c9}]])";
  const std::string type = TypeOfStep(spec);
  if (type == "ByteLevel") return ByteLevelSplitter(spec);
  if (type == "BertPreTokenizer") return Splitter(fmt::format(R"({0}|[^\s{0}]+)", punctuation), Kept::kMatches);
  if (type == "Whitespace") return Splitter(R"(\w+|[^\w\s]+)", Kept::kMatches);
  if (type == "WhitespaceSplit") return Splitter(R"(\S+)", Kept::kMatches);
  if (type == "Punctuation") return PatternSplitter(spec, punctuation, 0);
  if (type == "Digits")
    return Splitter(OptionOf(spec, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)", Kept::kBoth);
  if (type != "Split") FailUnsupported("its pre-tokenizer {} is not supported", type);
  const Json& pattern = spec.at("pattern");
  const bool is_literal = pattern.contains("String");
  return PatternSplitter(spec, pattern.at(is_literal ? "String" : "Regex"), is_literal ? UREGEX_LITERAL : 0);
}

template <class Step>
Step Chained(const Json& spec, const char* list_key, Step (*make)(const Json&)) {
  std::vector<Step> steps;
  for (const Json* step : StepsOf(spec, list_key)) steps.push_back(make(*step));
  return [steps](auto value) {
    for (const Step& step : steps) value = step(std::move(value));
    return value;
  };
}

}  // namespace

std::vector<const Json*> StepsOf(const Json& spec, const char* list_key) {
  if (spec.is_null()) return {};
  if (TypeOfStep(spec) != "Sequence") return {&spec};
  std::vector<const Json*> steps;
  for (const Json& member : spec.at(list_key)) std::ranges::copy(StepsOf(member, list_key), std::back_inserter(steps));
  return steps;
}

TextNormalizer MakeNormalizer(const Json& spec) { return Chained(spec, "normalizers", OneNormalizer); }

PreTokenizer MakePreTokenizer(const Json& spec) { return Chained(spec, "pretokenizers", OnePreTokenizer); }

}  // namespace tensorctl
