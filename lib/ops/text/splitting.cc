// TensorFlow Text's tokenizers that need no vocabulary: by a pattern, by whitespace and by script.
#include <limits>

#include "lib/codecs/regex.h"
#include "lib/codecs/unicode.h"
#include "lib/ops/text/tokens.h"

namespace tensorctl {
namespace {

void InferRegexSplit(InferContext& c) {
  c.RequireScalar(1);
  c.RequireScalar(2);
  InferRaggedOutputs(c, 3, c.shape(0).size());
}

// The delimiter is the pattern's first group.
void SplitByRegex(std::string_view text, const Regex& pattern, const std::optional<Regex>& kept, TokenRows& tokens) {
  std::string_view rest = text;
  while (!rest.empty()) {
    const std::string_view before = rest;
    const std::optional<std::string_view> delimiter = pattern.ConsumeMatch(rest);
    if (!delimiter) return tokens.AddPart(text, rest);
    Require(rest.size() < before.size(), "delim_regex_pattern matches the empty string, so splitting would never end");
    Require(delimiter->data() != nullptr, "delim_regex_pattern matches without its first group");
    if (delimiter->data() > before.data()) tokens.AddPart(text, {before.data(), delimiter->data()});
    if (kept && kept->MatchesWhole(*delimiter)) tokens.AddPart(text, *delimiter);
  }
}

Kernel RegexSplitCpu(const PrepareContext& c) {
  const auto& keep = c.value(2).scalar<std::string>();
  return [pattern = Regex(c.value(1).scalar<std::string>()),
          kept = keep.empty() ? std::nullopt : std::optional(Regex(keep))](RunContext& r) {
    TokenRows tokens;
    for (const std::string_view text : r.input(0).values<std::string>()) {
      SplitByRegex(text.substr(0, text.find('\0')), pattern, kept, tokens);  // TensorFlow stops at a NUL too.
      tokens.EndRow();
    }
    r.set_output(0, Tensor::Vector(std::move(tokens.texts)));
    SetIntegers(r, 1, std::move(tokens.begins));
    SetIntegers(r, 2, std::move(tokens.ends));
    SetIntegers(r, 3, std::move(tokens.splits));
  };
}

void InferWhitespaceSplit(InferContext& c) {
  c.RequireScalar(1);
  InferRaggedOutputs(c, 1, c.shape(0).size());
}

// Input 1 has a bit for each code point, which is set for whitespace.
Kernel WhitespaceSplitCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const auto& bits = r.input(1).scalar<std::string>();
    const auto is_space = [&](int32_t code_point) {
      return code_point >= 0 && code_point / 8 < std::ssize(bits) && (bits[code_point / 8] >> code_point % 8 & 1) != 0;
    };
    TokenRows tokens;
    for (const std::string& text : r.input(0).values<std::string>()) {
      size_t begin = 0;
      const auto end_token = [&](size_t end) { tokens.Add(text.substr(begin, end - begin), begin, end); };
      for (size_t next = 0; next < text.size();) {
        const size_t at = next;
        if (!is_space(NextCodePoint(text, next))) continue;
        if (at > begin) end_token(next - 1);  // As in TensorFlow, it keeps all but the last byte of a wide space.
        begin = next;
      }
      if (begin < text.size()) end_token(text.size());
      tokens.EndRow();
    }
    r.set_output(0, Tensor::Vector(std::move(tokens.texts)));
    SetIntegers(r, 1, std::move(tokens.splits));
    SetIntegers(r, 2, std::move(tokens.begins));
    SetIntegers(r, 3, std::move(tokens.ends));
  };
}

void InferCodePointRuns(InferContext& c) {
  c.ShapeOfRank(0, 1);
  InferRaggedOutputs(c, 4, RowsOfSplits(c, 1));
}

// A token is a run of code points of one class. Unless it is kept, whitespace is left out, even from within a run.
Kernel CodePointRuns(int64_t (*class_of)(int32_t), bool keeps_whitespace) {
  return [=](RunContext& r) {
    constexpr int64_t kNoToken = std::numeric_limits<int64_t>::min();
    const std::span<const int32_t> input = r.input(0).values<int32_t>();
    const RowSplits rows = CheckedSplits(r.input(1), std::ssize(input));
    std::vector<int32_t> kept;
    RowSplits token_splits;
    TokenRows tokens;
    for (size_t row = 0; row + 1 < rows.size(); ++row) {
      int64_t open_class = kNoToken;
      for (int64_t offset = 0; offset < rows[row + 1] - rows[row]; ++offset) {
        const int32_t code_point = input[rows[row] + offset];
        const int64_t its_class = class_of(code_point);
        if (its_class != open_class) open_class = kNoToken;
        if (!keeps_whitespace && IsUnicodeSpace(code_point)) continue;
        if (open_class == kNoToken) {
          token_splits.push_back(std::ssize(kept));
          tokens.begins.push_back(offset);
          tokens.ends.emplace_back();
        }
        open_class = its_class;
        kept.push_back(code_point);
        tokens.ends.back() = offset + 1;
      }
      tokens.EndRow();
    }
    token_splits.push_back(std::ssize(kept));
    r.set_output(0, Tensor::Vector(std::move(kept)));
    SetIntegers(r, 1, std::move(token_splits));
    SetIntegers(r, 2, std::move(tokens.begins));
    SetIntegers(r, 3, std::move(tokens.ends));
    SetIntegers(r, 4, std::move(tokens.splits));
  };
}

int64_t SpaceClass(int32_t code_point) { return IsUnicodeSpace(code_point) ? 1 : 0; }
int64_t ScriptClass(int32_t code_point) { return ScriptOf(code_point); }
int64_t ScriptAndSpaceClass(int32_t code_point) { return 2 * ScriptClass(code_point) + SpaceClass(code_point); }

Kernel WhitespaceRunsCpu(const PrepareContext& /*c*/) { return CodePointRuns(SpaceClass, false); }

Kernel ScriptRunsCpu(const PrepareContext& c) {
  const bool keeps_whitespace = c.attrs().Bool("keep_whitespace");
  return CodePointRuns(keeps_whitespace ? ScriptAndSpaceClass : ScriptClass, keeps_whitespace);
}

constexpr std::string_view kRunOutputs =
    "output_values: int32; output_values_inner_splits: Tsplits; output_offset_starts: int64; "
    "output_offset_limits: int64; output_outer_splits: Tsplits";

constexpr OpDef kOps[] = {
    {.name = "RegexSplitWithOffsets",
     .inputs = "input: string; delim_regex_pattern: string; keep_delim_regex_pattern: string",
     .outputs = "tokens: string; begin_offsets: int64; end_offsets: int64; row_splits: int64",
     .infer = InferRegexSplit,
     .cpu = RegexSplitCpu,
     .traits = kGivesHits},
    {.name = "TFText>WhitespaceTokenizeWithOffsetsV2",
     .inputs = "input_values: string; input_config: string",
     .outputs =
         "output_tokens: string; output_row_splits: int64; output_start_offsets: int32; output_end_offsets: int32",
     .infer = InferWhitespaceSplit,
     .cpu = WhitespaceSplitCpu},
    {.name = "WhitespaceTokenizeWithOffsets",
     .inputs = "input_values: int32; input_splits: Tsplits",
     .outputs = kRunOutputs,
     .attrs = "Tsplits: {index} = int64",
     .infer = InferCodePointRuns,
     .cpu = WhitespaceRunsCpu,
     .traits = kGivesHits},
    {.name = "UnicodeScriptTokenizeWithOffsets",
     .inputs = "input_values: int32; input_splits: Tsplits",
     .outputs = kRunOutputs,
     .attrs = "Tsplits: {index} = int64; keep_whitespace: bool = false",
     .infer = InferCodePointRuns,
     .cpu = ScriptRunsCpu,
     .traits = kGivesHits},
};

}  // namespace

std::span<const OpDef> TextSplittingOps() { return kOps; }

}  // namespace tensorctl
