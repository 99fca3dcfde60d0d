// TensorFlow Text's Unicode normalization and case folding.
#include "lib/base/text.h"
#include "lib/codecs/normalizer.h"
#include "lib/codecs/unicode.h"
#include "lib/ops/op.h"
#include "lib/ops/sparse/row_splits.h"
#include "lib/ops/strings/each.h"

namespace tensorctl {
namespace {

struct OffsetsMap : Object {
  SourceOffsets source_offset;
};

NormalForm NormalFormOf(const NodeContext& c) {
  constexpr std::pair<std::string_view, NormalForm> kForms[] = {
      {"nfc", NormalForm::kNfc}, {"nfd", NormalForm::kNfd}, {"nfkc", NormalForm::kNfkc}, {"nfkd", NormalForm::kNfkd}};
  const std::string& name = c.attrs().String("normalization_form");
  for (const auto& [known, form] : kForms) {
    if (LowerCase(name) == known) return form;
  }
  Fail("normalization_form is \"{}\", but must be NFC, NFD, NFKC or NFKD", name);
}

void InferNormalize(InferContext& c) {
  NormalFormOf(c);
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, c.shape(0));
}

std::string WithMalformedReplaced(std::string_view text) {
  std::string repaired;
  for (size_t at = 0, next = 0; at < text.size(); at = next) {
    const bool is_malformed = NextCodePoint(text, next) == TextDecoder::kMalformed;
    repaired += is_malformed ? "\xef\xbf\xbd" : text.substr(at, next - at);
  }
  return repaired;
}

// TensorFlow's older ICU decomposes by way of UTF-16, which turns malformed bytes into U+FFFD.
Kernel NormalizeEach(NormalForm form) {
  return ForEachString(500, [form](const std::string& text) {
    const bool decomposes = form == NormalForm::kNfd || form == NormalForm::kNfkd;
    return decomposes ? Normalize(WithMalformedReplaced(text), form) : Normalize(text, form);
  });
}

Kernel CaseFoldCpu(const PrepareContext& /*c*/) { return NormalizeEach(NormalForm::kNfkcCaseFold); }

Kernel NormalizeCpu(const PrepareContext& c) { return NormalizeEach(NormalFormOf(c)); }

Kernel NormalizeWithOffsetsCpu(const PrepareContext& c) {
  return [form = NormalFormOf(c)](RunContext& r) {
    auto* texts = r.output(0).mutable_data<std::string>();
    auto* maps = r.output(1).mutable_data<Handle>();
    for (const std::string& text : r.input(0).values<std::string>()) {
      auto map = std::make_shared<OffsetsMap>();
      *texts++ = Normalize(text, form, &map->source_offset);
      *maps++ = std::move(map);
    }
  };
}

void InferSourceOffsets(InferContext& c) { c.set_shape(0, {c.shape(1).size()}); }

// As in TensorFlow, a row with no offsets has no map.
Kernel SourceOffsetsCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const std::span<const Handle> maps = r.input(0).values<Handle>();
    const std::span<const int64_t> offsets = r.input(1).values<int64_t>();
    RowSplits splits = CheckedSplits(r.input(2), std::ssize(offsets));
    splits.erase(std::unique(splits.begin(), splits.end()), splits.end());
    Require(splits.size() - 1 == maps.size(), "{} rows have offsets, but there are {} maps", splits.size() - 1,
            maps.size());
    auto* out = r.output(0).mutable_data<int64_t>();
    for (size_t row = 0; row < maps.size(); ++row) {
      const auto* map = dynamic_cast<const OffsetsMap*>(maps[row].get());
      Require(map != nullptr, "offsets_map does not come from NormalizeUTF8WithOffsetsMap");
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i) out[i] = map->source_offset(offsets[i]);
    }
  };
}

constexpr OpDef kOps[] = {
    {.name = "CaseFoldUTF8",
     .inputs = "input: string",
     .outputs = "output: string",
     .infer = InferSameShape,
     .cpu = CaseFoldCpu},
    {.name = "NormalizeUTF8",
     .inputs = "input: string",
     .outputs = "output: string",
     .attrs = "normalization_form: string",
     .infer = InferNormalize,
     .cpu = NormalizeCpu},
    {.name = "NormalizeUTF8WithOffsetsMap",
     .inputs = "input: string",
     .outputs = "output: string; offsets_map: variant",
     .attrs = "normalization_form: string",
     .infer = InferNormalize,
     .cpu = NormalizeWithOffsetsCpu},
    {.name = "FindSourceOffsets",
     .inputs = "offsets_map: variant; input_offsets_values: int64; input_offsets_splits: Tsplits",
     .outputs = "output_offsets_values: int64",
     .attrs = "Tsplits: {index} = int64",
     .infer = InferSourceOffsets,
     .cpu = SourceOffsetsCpu},
};

}  // namespace

std::span<const OpDef> TextNormalizationOps() { return kOps; }

}  // namespace tensorctl
