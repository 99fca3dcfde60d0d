// Ops that measure, match or change each string by itself.
#include "kernels/common/broadcast.h"
#include "lib/codecs/regex.h"
#include "lib/codecs/unicode.h"
#include "lib/ops/strings/each.h"

namespace tensorctl {
namespace {

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }
bool CountsCharacters(const PrepareContext& c) { return c.attrs().String("unit") == "UTF8_CHAR"; }

Kernel LengthCpu(const PrepareContext& c) {
  return ForEachString(10, [characters = CountsCharacters(c)](const std::string& text) {
    return static_cast<int32_t>(characters ? std::ranges::count_if(text, StartsCharacter) : std::ssize(text));
  });
}

Kernel StripCpu(const PrepareContext& /*c*/) {
  return ForEachString(40, [](std::string_view text) {
    while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
    while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
    return std::string(text);
  });
}

template <bool kUpper>
Kernel CaseCpu(const PrepareContext& c) {
  const std::string& encoding = c.attrs().String("encoding");
  Require(encoding.empty() || encoding == "utf-8", "encoding is \"{}\", but must be \"\" or \"utf-8\"", encoding);
  return ForEachString(80, [is_utf8 = !encoding.empty()](const std::string& text) {
    if (is_utf8) return Utf8WithCase(text, kUpper);
    std::string result = text;
    constexpr char kFirst = kUpper ? 'a' : 'A';
    for (char& letter : result)
      letter = static_cast<char>(letter >= kFirst && letter < kFirst + 26 ? letter ^ ('a' - 'A') : letter);
    return result;
  });
}

// The pattern and the rewrite are inputs, or in the static ops attributes.
std::string PatternPart(const PrepareContext& c, int input, std::string_view attr) {
  return c.num_inputs() > 1 ? c.value(input).scalar<std::string>() : c.attrs().String(attr);
}

void InferRegex(InferContext& c) {
  for (int i = 1; i < c.num_inputs(); ++i) c.RequireScalar(i);
  InferSameShape(c);
}

Kernel MatchCpu(const PrepareContext& c) {
  return ForEachString(
      300, [regex = Regex(PatternPart(c, 1, "pattern"))](const std::string& text) { return regex.MatchesWhole(text); });
}

Kernel ReplaceCpu(const PrepareContext& c) {
  return ForEachString(1000, [regex = Regex(PatternPart(c, 1, "pattern")), rewrite = PatternPart(c, 2, "rewrite"),
                              every = c.attrs().Bool("replace_global")](const std::string& text) {
    return regex.Replace(text, rewrite, every);
  });
}

void InferSubstring(InferContext& c) { c.set_shape(0, BroadcastShapes(c.shape(0), c.MergedShape(1, 2))); }

// The byte at which the character `count` further on starts, or the end of the text.
size_t SkipCharacters(std::string_view text, size_t at, int64_t count) {
  for (; count > 0 && at < text.size(); --count) {
    do ++at;
    while (at < text.size() && !StartsCharacter(text[at]));
  }
  return at;
}

// A negative position counts from the end. As in TensorFlow, a negative length takes the rest in bytes, and nothing in
// characters.
std::string_view Substring(std::string_view text, int64_t position, int64_t length, bool characters) {
  const int64_t size = characters ? std::ranges::count_if(text, StartsCharacter) : std::ssize(text);
  Require(position >= -size && position <= size, "position {} is outside a string of length {}", position, size);
  if (position < 0) position += size;
  if (!characters) return text.substr(position, length);
  const size_t first = SkipCharacters(text, 0, position);
  return text.substr(first, SkipCharacters(text, first, length) - first);
}

Kernel SubstringCpu(const PrepareContext& c) {
  const Shape shapes[] = {c.shape(0), c.shape(1)};
  return [plan = BroadcastPlan(c.output(0).shape, shapes), characters = CountsCharacters(c)](RunContext& r) {
    const auto* in = r.input(0).data<std::string>();
    const std::vector<int64_t> positions = r.input(1).ToInts();
    const std::vector<int64_t> lengths = r.input(2).ToInts();
    auto* out = r.output(0).mutable_data<std::string>();
    plan.ForEachRun(0, plan.size(), [&](int64_t first, int64_t count, const int64_t* offsets) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t range = offsets[1] + i * plan.last_stride(1);
        out[first + i] =
            Substring(in[offsets[0] + i * plan.last_stride(0)], positions[range], lengths[range], characters);
      }
    });
  };
}

constexpr OpDef kOps[] = {
    {.name = "StringLength",
     .inputs = "input: string",
     .outputs = "output: int32",
     .attrs = "unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'",
     .infer = InferSameShape,
     .cpu = LengthCpu},
    {.name = "StringStrip",
     .inputs = "input: string",
     .outputs = "output: string",
     .infer = InferSameShape,
     .cpu = StripCpu},
    {.name = "StringLower",
     .inputs = "input: string",
     .outputs = "output: string",
     .attrs = "encoding: string = ''",
     .infer = InferSameShape,
     .cpu = CaseCpu<false>},
    {.name = "StringUpper",
     .inputs = "input: string",
     .outputs = "output: string",
     .attrs = "encoding: string = ''",
     .infer = InferSameShape,
     .cpu = CaseCpu<true>},
    {.name = "RegexFullMatch",
     .inputs = "input: string; pattern: string",
     .outputs = "output: bool",
     .infer = InferRegex,
     .cpu = MatchCpu},
    {.name = "StaticRegexFullMatch",
     .inputs = "input: string",
     .outputs = "output: bool",
     .attrs = "pattern: string",
     .infer = InferRegex,
     .cpu = MatchCpu},
    {.name = "RegexReplace",
     .inputs = "input: string; pattern: string; rewrite: string",
     .outputs = "output: string",
     .attrs = "replace_global: bool = true",
     .infer = InferRegex,
     .cpu = ReplaceCpu},
    {.name = "StaticRegexReplace",
     .inputs = "input: string",
     .outputs = "output: string",
     .attrs = "pattern: string; rewrite: string; replace_global: bool = true",
     .infer = InferRegex,
     .cpu = ReplaceCpu},
    {.name = "Substr",
     .inputs = "input: string; pos: T; len: T",
     .outputs = "output: string",
     .attrs = "T: {index}; unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'",
     .infer = InferSubstring,
     .cpu = SubstringCpu},
};

}  // namespace

std::span<const OpDef> StringEditingOps() { return kOps; }

}  // namespace tensorctl
