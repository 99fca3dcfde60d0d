// Between strings and numbers: CSV records, raw bytes, printf's formats and base 64.
#include <cstdio>

#include "lib/base/cast.h"
#include "lib/codecs/base64.h"
#include "lib/ops/strings/each.h"
#include "lib/ops/strings/number.h"

namespace tensorctl {
namespace {

Kernel ToNumberCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    Tensor& out = r.output(0);
    ParallelFor(out.size(), 60, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ParseElement(r.input(0).data<std::string>()[i], out, i);
    });
  };
}

// The printf format for one number of this dtype, once it is widened to 64 bits.
std::string NumberFormat(const AttrMap& attrs, DType dtype) {
  const int64_t width = attrs.Int("width");
  const int64_t precision = attrs.Int("precision");
  const std::string& fill = attrs.String("fill");
  const bool scientific = attrs.Bool("scientific");
  const bool shortest = attrs.Bool("shortest");
  const bool is_inexact = (kFloats | kHalves | kComplexes).contains(dtype);
  constexpr int64_t kWidest = 1 << 20;
  Require(is_inexact || !(scientific || shortest || precision >= 0),
          "scientific, shortest and precision do not apply to {}", dtype);
  Require(!scientific || !shortest, "scientific and shortest cannot both be true");
  Require(fill.empty() || (fill.size() == 1 && std::string_view(" +-0#").find(fill) != std::string_view::npos),
          "fill is \"{}\", but must be one of the characters \" +-0#\"", fill);
  Require(std::max(width, precision) <= kWidest, "width or precision is past the limit of {}", kWidest);
  return '%' + fill + (width > 0 ? std::to_string(width) : "") +
         (precision >= 0 ? '.' + std::to_string(precision) : "") +
         (!is_inexact  ? (kUnsignedInts.contains(dtype) ? "llu" : "lld")
          : shortest   ? "g"
          : scientific ? "e"
                       : "f");
}

template <class T>
std::string Printed(const std::string& format, T value) {
  char buffer[64];
  const size_t length = std::snprintf(buffer, sizeof(buffer), format.c_str(), value);
  if (length < sizeof(buffer)) return buffer;
  std::string text(length, '\0');
  std::snprintf(text.data(), length + 1, format.c_str(), value);
  return text;
}

void InferAsString(InferContext& c) {
  if (c.dtype(0) != DType::kUnknown) NumberFormat(c.attrs(), c.dtype(0));
  InferSameShape(c);
}

Kernel AsStringCpu(const PrepareContext& c) {
  const DType dtype = c.dtype(0);
  const DType wide = kInts.contains(dtype)        ? DType::kInt64
                     : kComplexes.contains(dtype) ? DType::kComplex128
                     : kFloats.contains(dtype)    ? DType::kFloat64
                                                  : dtype;
  if (dtype == DType::kVariant) FailUnsupported("a variant cannot be turned into a string");
  return [wide, format = NumberFormat(c.attrs(), dtype), width = c.attrs().Int("width")](RunContext& r) {
    const Tensor in = Cast(r.input(0), wide);
    const auto text = [&](int64_t i) -> std::string {
      if (wide == DType::kInt64) return Printed(format, static_cast<long long>(in.data<int64_t>()[i]));
      if (wide == DType::kFloat64) return Printed(format, in.data<double>()[i]);
      if (wide == DType::kBool) return in.data<bool>()[i] ? "true" : "false";
      if (wide == DType::kString) {
        const std::string& given = in.data<std::string>()[i];
        return std::string(std::max<int64_t>(width - std::ssize(given), 0), ' ') + given;
      }
      const std::complex<double> value = in.data<std::complex<double>>()[i];
      return '(' + Printed(format, value.real()) + ',' + Printed(format, value.imag()) + ')';
    };
    auto* out = r.output(0).mutable_data<std::string>();
    ParallelFor(in.size(), 300, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = text(i);
    });
  };
}

// These ops use the alphabet that is safe in URLs.
Kernel EncodeBase64Cpu(const PrepareContext& c) {
  return ForEachString(200, [pad = c.attrs().Bool("pad")](const std::string& bytes) {
    std::string text = EncodeBase64(bytes);
    std::ranges::replace(text, '+', '-');
    std::ranges::replace(text, '/', '_');
    if (!pad) std::erase(text, '=');
    return text;
  });
}

Kernel DecodeBase64Cpu(const PrepareContext& /*c*/) {
  return ForEachString(200, [](std::string text) {
    Require(text.find_first_of("+/. \t\r\n") == std::string::npos, "a string of {} bytes is not web-safe base 64",
            text.size());
    std::ranges::replace(text, '-', '+');
    std::ranges::replace(text, '_', '/');
    return DecodeBase64(text);
  });
}

void InferRaw(InferContext& c) {
  int64_t count = kUnknownDim;
  const auto width = static_cast<int64_t>(SizeOf(c.output(0).dtype));
  if (c.num_inputs() > 1) {
    c.RequireScalar(1);
    if (const std::optional<int64_t> length = c.Int(1)) {
      Require(*length > 0 && *length % width == 0, "fixed_length is {}, but must be a positive multiple of {}", *length,
              width);
      count = *length / width;
    }
  }
  c.set_shape(0, c.shape(0) + Shape{count});
}

Kernel RawCpu(const PrepareContext& c) {
  return [dtype = c.output(0).dtype, fixed = c.output(0).shape[-1],
          swap = !c.attrs().Bool("little_endian")](RunContext& r) {
    const auto in = r.input(0).values<std::string>();
    const size_t width = SizeOf(dtype);
    const size_t length = fixed != kUnknownDim ? fixed * width : in.empty() ? 0 : in[0].size();
    Require(length % width == 0, "a string has {} bytes, which is not a multiple of {}, the size of {}", length, width,
            dtype);
    Tensor& result = r.Allocate(0, r.input(0).shape() + Shape{static_cast<int64_t>(length / width)});
    ClearElements(result);
    auto* out = reinterpret_cast<char*>(result.mutable_bytes());
    for (size_t i = 0; i < in.size(); ++i) {
      Require(fixed != kUnknownDim || in[i].size() == length, "string {} has {} bytes, but the first has {}", i,
              in[i].size(), length);
      in[i].copy(out + i * length, length);
    }
    const size_t number = kComplexes.contains(dtype) ? width / 2 : width;
    for (size_t at = 0; swap && at < result.byte_size(); at += number) std::reverse(out + at, out + at + number);
    for (size_t at = 0; dtype == DType::kBool && at < result.byte_size(); ++at) out[at] = out[at] != 0 ? 1 : 0;
  };
}

void InferCsv(InferContext& c) {
  const std::vector<int64_t> columns = c.attrs().Ints("select_cols");
  Require(c.attrs().String("field_delim").size() == 1, "field_delim must be one character");
  Require(columns.empty() || (std::ssize(columns) == c.num_outputs() && columns[0] >= 0 &&
                              std::ranges::adjacent_find(columns, std::greater_equal()) == columns.end()),
          "select_cols is {}, but must be {} rising column numbers", ListText(columns), c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) {
    Require(c.ShapeOfRankBetween(i + 1, 0, 1).size() <= 1, "{} has shape {}, but must have at most one value",
            c.InputName(i + 1), c.shape(i + 1));
    c.set_shape(i, c.shape(0));
  }
}

struct CsvFormat {
  char delimiter;
  bool has_quotes;
  std::string missing;
  std::vector<int64_t> columns;  // Empty for all.

  // Takes a field off the front, up to its delimiter.
  std::string TakeField(std::string_view& rest) const {
    while (rest.starts_with('\n') || rest.starts_with('\r')) rest.remove_prefix(1);
    if (!has_quotes || !rest.starts_with('"')) {
      const std::string_view field = rest.substr(0, rest.find(delimiter));
      Require(field.find_first_of(has_quotes ? "\"\r\n" : "\r\n") == std::string_view::npos,
              "a field without quotes holds a quote or a line break");
      rest.remove_prefix(field.size());
      return std::string(field);
    }
    std::string field;
    for (size_t start = 1;;) {
      const size_t quote = rest.find('"', start);
      Require(quote != std::string_view::npos, "a quoted field does not end");
      field += rest.substr(start, quote - start);
      if (quote + 1 == rest.size() || rest[quote + 1] == delimiter) {
        rest.remove_prefix(quote + 1);
        return field;
      }
      Require(rest[quote + 1] == '"', "a quote inside a quoted field is not doubled");
      field += '"';
      start = quote + 2;
    }
  }

  void Parse(std::string_view record, int64_t row, RunContext& r) const {
    int output = 0;
    bool has_more = !record.empty();
    for (int64_t column = 0; has_more; ++column) {
      const std::string field = TakeField(record);
      has_more = !record.empty();
      if (has_more) record.remove_prefix(1);
      if (!columns.empty() && column != columns[output]) continue;
      Require(output < r.num_outputs(), "it has more than {} fields", r.num_outputs());
      if (field.empty() || field == missing) {
        Require(r.input(output + 1).size() == 1, "field {} is required, but missing", column);
        CopyElements(r.input(output + 1), 0, r.output(output), row, 1);
      } else {
        ParseElement(field, r.output(output), row);
      }
      if (++output == std::ssize(columns)) break;
    }
    Require(output == r.num_outputs(), "it has {} of its {} fields", output, r.num_outputs());
  }
};

Kernel CsvCpu(const PrepareContext& c) {
  const AttrMap& attrs = c.attrs();
  return [format = CsvFormat{attrs.String("field_delim")[0], attrs.Bool("use_quote_delim"), attrs.String("na_value"),
                             attrs.Ints("select_cols")}](RunContext& r) {
    for (int64_t row = 0; row < r.input(0).size(); ++row) {
      try {
        format.Parse(r.input(0).data<std::string>()[row], row, r);
      } catch (Error& error) {
        error.AddPlace(fmt::format("record {}", row));
        throw;
      }
    }
  };
}

constexpr OpDef kOps[] = {
    {.name = "StringToNumber",
     .inputs = "string_tensor: string",
     .outputs = "output: out_type",
     .attrs = "out_type: {index, float32, float64, uint32, uint64} = float32",
     .infer = InferSameShape,
     .cpu = ToNumberCpu},
    {.name = "AsString",
     .inputs = "input: T",
     .outputs = "output: string",
     .attrs = "T: {real, complex, bool, variant, string}; precision: int = -1; scientific: bool = false; shortest: "
              "bool = false; width: int = -1; fill: string = ''",
     .infer = InferAsString,
     .cpu = AsStringCpu,
     .traits = kWidensHalves},
    {.name = "EncodeBase64",
     .inputs = "input: string",
     .outputs = "output: string",
     .attrs = "pad: bool = false",
     .infer = InferSameShape,
     .cpu = EncodeBase64Cpu},
    {.name = "DecodeBase64",
     .inputs = "input: string",
     .outputs = "output: string",
     .infer = InferSameShape,
     .cpu = DecodeBase64Cpu},
    {.name = "DecodeRaw",
     .inputs = "bytes: string",
     .outputs = "output: out_type",
     .attrs = "out_type: {floats, signed, complex, uint16, uint8, bool}; little_endian: bool = true",
     .infer = InferRaw,
     .cpu = RawCpu},
    {.name = "DecodePaddedRaw",
     .inputs = "input_bytes: string; fixed_length: int32",
     .outputs = "output: out_type",
     .attrs = "out_type: {floats, signed, uint16, uint8}; little_endian: bool = true",
     .infer = InferRaw,
     .cpu = RawCpu},
    {.name = "DecodeCSV",
     .inputs = "records: string; record_defaults: OUT_TYPE",
     .outputs = "output: OUT_TYPE",
     .attrs = "OUT_TYPE: list({index, float32, float64, string}) >= 1; field_delim: string = ','; use_quote_delim: "
              "bool = true; na_value: string = ''; select_cols: list(int) = []",
     .infer = InferCsv,
     .cpu = CsvCpu},
};

}  // namespace

std::span<const OpDef> TextParsingOps() { return kOps; }

}  // namespace tensorctl
