// Between encoded text and Unicode code points.
#include "lib/codecs/unicode.h"

#include "lib/base/cast.h"
#include "lib/ops/op.h"
#include "lib/ops/sparse/row_splits.h"

namespace tensorctl {
namespace {

// What becomes of bytes or numbers that are no character.
class Repair {
 public:
  explicit Repair(const AttrMap& attrs)
      : is_strict_(attrs.String("errors") == "strict"), drops_(attrs.String("errors") == "ignore") {
    const int64_t replacement = attrs.Int("replacement_char");
    Require(replacement >= 0 && replacement <= 0x10ffff, "replacement_char {} is not a code point", replacement);
    replacement_ = static_cast<int32_t>(replacement);
    const bool* controls = attrs.FindAs<bool>("replace_control_characters");
    first_allowed_ = controls != nullptr && *controls ? ' ' : 0;
  }

  // False if the code point is to be left out.
  bool Apply(int32_t& code_point) const {
    if (code_point >= first_allowed_) return true;
    Require(!is_strict_, "the input holds something that is not a valid character");
    code_point = replacement_;
    return !drops_;
  }

 private:
  bool is_strict_;
  bool drops_;
  int32_t replacement_;
  int32_t first_allowed_;
};

UnicodeEncoding OutputEncoding(const AttrMap& attrs) {
  const std::string& name = attrs.String("output_encoding");
  return name == "UTF-8"       ? UnicodeEncoding::kUtf8
         : name == "UTF-16-BE" ? UnicodeEncoding::kUtf16BigEndian
                               : UnicodeEncoding::kUtf32BigEndian;
}

void InferDecode(InferContext& c) {
  c.set_shape(0, {AddDims(c.shape(0).size(), 1)});
  for (int i = 1; i < c.num_outputs(); ++i) c.set_shape(i, {kUnknownDim});
}

Kernel DecodeCpu(const PrepareContext& c) {
  return [repair = Repair(c.attrs()), encoding = c.attrs().String("input_encoding")](RunContext& r) {
    TextDecoder decoder(encoding);
    RowSplits splits = {0};
    std::vector<int32_t> code_points;
    std::vector<int64_t> offsets;
    for (const std::string& text : r.input(0).values<std::string>()) {
      decoder.Decode(text, [&](int32_t code_point, int64_t offset) {
        if (!repair.Apply(code_point)) return;
        code_points.push_back(code_point);
        if (r.num_outputs() > 2) offsets.push_back(offset);
      });
      splits.push_back(std::ssize(code_points));
    }
    CastElements(Tensor::Vector(std::move(splits)), r.output(0));
    r.set_output(1, Tensor::Vector(std::move(code_points)));
    if (r.num_outputs() > 2) r.set_output(2, Tensor::Vector(std::move(offsets)));
  };
}

Kernel TranscodeCpu(const PrepareContext& c) {
  return [repair = Repair(c.attrs()), from = c.attrs().String("input_encoding"),
          to = OutputEncoding(c.attrs())](RunContext& r) {
    TextDecoder decoder(from);
    auto* out = r.output(0).mutable_data<std::string>();
    for (const std::string& text : r.input(0).values<std::string>()) {
      std::vector<int32_t> code_points;
      decoder.Decode(text, [&](int32_t code_point, int64_t /*offset*/) {
        if (repair.Apply(code_point)) code_points.push_back(code_point);
      });
      *out++ = EncodeText(code_points, to);
    }
  };
}

void InferEncode(InferContext& c) {
  c.ShapeOfRank(0, 1);
  const int64_t splits = c.ShapeOfRank(1, 1)[0];
  Require(splits != 0, "input_splits is empty");
  c.set_shape(0, {splits == kUnknownDim ? kUnknownDim : splits - 1});
}

// As in TensorFlow, "ignore" lets surrogates and noncharacters through.
Kernel EncodeCpu(const PrepareContext& c) {
  return [repair = Repair(c.attrs()), encoding = OutputEncoding(c.attrs()),
          ignores = c.attrs().String("errors") == "ignore"](RunContext& r) {
    const RowSplits splits = CheckedSplits(r.input(1), r.input(0).size());
    std::vector<int32_t> code_points;
    for (size_t row = 0; row + 1 < splits.size(); ++row) {
      code_points.clear();
      for (int32_t code_point : r.input(0).values<int32_t>().subspan(splits[row], splits[row + 1] - splits[row])) {
        if (!IsCharacter(code_point) && !ignores) code_point = TextDecoder::kMalformed;
        if (repair.Apply(code_point)) code_points.push_back(code_point);
      }
      r.output(0).mutable_data<std::string>()[row] = EncodeText(code_points, encoding);
    }
  };
}

Kernel ScriptCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    std::ranges::transform(r.input(0).values<int32_t>(), r.output(0).mutable_data<int32_t>(), ScriptOf);
  };
}

constexpr OpDef kOps[] = {
    {.name = "UnicodeDecode",
     .inputs = "input: string",
     .outputs = "row_splits: Tsplits; char_values: int32",
     .attrs = "input_encoding: string; errors: {'strict', 'replace', 'ignore'} = 'replace'; replacement_char: int = "
              "65533; replace_control_characters: bool = false; Tsplits: {index} = int64",
     .infer = InferDecode,
     .cpu = DecodeCpu,
     .traits = kGivesHits},
    {.name = "UnicodeDecodeWithOffsets",
     .inputs = "input: string",
     .outputs = "row_splits: Tsplits; char_values: int32; char_to_byte_starts: int64",
     .attrs = "input_encoding: string; errors: {'strict', 'replace', 'ignore'} = 'replace'; replacement_char: int = "
              "65533; replace_control_characters: bool = false; Tsplits: {index} = int64",
     .infer = InferDecode,
     .cpu = DecodeCpu,
     .traits = kGivesHits},
    {.name = "UnicodeTranscode",
     .inputs = "input: string",
     .outputs = "output: string",
     .attrs =
         "input_encoding: string; output_encoding: {'UTF-8', 'UTF-16-BE', 'UTF-32-BE'}; errors: {'strict', 'replace', "
         "'ignore'} = 'replace'; replacement_char: int = 65533; replace_control_characters: bool = false",
     .infer = InferSameShape,
     .cpu = TranscodeCpu},
    {.name = "UnicodeEncode",
     .inputs = "input_values: int32; input_splits: Tsplits",
     .outputs = "output: string",
     .attrs = "errors: {'ignore', 'replace', 'strict'} = 'replace'; output_encoding: {'UTF-8', 'UTF-16-BE', "
              "'UTF-32-BE'}; replacement_char: int = 65533; Tsplits: {index} = int64",
     .infer = InferEncode,
     .cpu = EncodeCpu},
    {.name = "UnicodeScript",
     .inputs = "input: int32",
     .outputs = "output: int32",
     .infer = InferSameShape,
     .cpu = ScriptCpu},
};

}  // namespace

std::span<const OpDef> UnicodeOps() { return kOps; }

}  // namespace tensorctl
