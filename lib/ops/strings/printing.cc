// Tensors as text, the way that TensorFlow summarizes them, and the ops that show it.
#include <atomic>
#include <charconv>
#include <cstdio>

#include "lib/base/cast.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

// With `digits` significant digits if they give the value back, and otherwise with `all_digits`.
template <class T>
std::string FloatText(T value, int digits, int all_digits) {
  const std::string text = fmt::format("{:.{}g}", value, digits);
  T parsed = 0;
  std::from_chars(text.data(), text.data() + text.size(), parsed);
  return parsed == value ? text : fmt::format("{:.{}g}", value, all_digits);
}

// Writes the control characters of `text` in octal, but those in `named` as C spells them and those in `kept` as they
// are.
std::string Escaped(std::string_view text, std::string_view named, std::string_view kept) {
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (named.find(letter) != std::string_view::npos) {
      result += {'\\', letter == '\n' ? 'n' : letter == '\r' ? 'r' : letter == '\t' ? 't' : letter};
    } else if ((byte < ' ' || byte == 0x7f) && kept.find(letter) == std::string_view::npos) {
      result += fmt::format("\\{:03o}", byte);
    } else {
      result += letter;
    }
  }
  return result;
}

std::string ElementText(const Tensor& tensor, int64_t i, bool quoted) {
  const Tensor element = tensor.Part(i, {});
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) {
    const std::string text = Escaped(element.scalar<std::string>(), "\n\r\t\"'\\", "");
    return quoted ? '"' + text + '"' : text;
  }
  if (dtype == DType::kFloat64) return FloatText(element.scalar<double>(), 15, 17);
  if (dtype == DType::kFloat32 || kHalves.contains(dtype))
    return FloatText(Cast(element, DType::kFloat32).scalar<float>(), 6, 9);
  if (dtype == DType::kUInt64) return std::to_string(element.scalar<uint64_t>());
  if (kComplexes.contains(dtype) || kHandles.contains(dtype)) return "?";
  return std::to_string(Cast(element, DType::kInt64).scalar<int64_t>());
}

// Like NumPy's printing: `ends` entries from either end of each axis.
void AppendNested(const Tensor& tensor, int axis, int64_t first, int64_t ends, std::string& text) {
  if (axis == tensor.rank()) {
    text += ElementText(tensor, first, true);
    return;
  }
  const int64_t count = tensor.dim(axis);
  const int64_t stride = tensor.shape().size(axis + 1, tensor.rank());
  const std::string gap =
      std::string(tensor.rank() - axis - 1, '\n') + std::string(axis + 1 == tensor.rank() ? 1 : axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i == ends && count - ends > ends) {
      text += gap + "...";
      i = count - ends;
      if (i == count) break;
    }
    if (i > 0) text += gap;
    AppendNested(tensor, axis + 1, first + i * stride, ends, text);
  }
  text += ']';
}

// "[1 2 3...] [text]": the leading elements of each input but the first.
std::string DataText(const RunContext& r, int64_t most) {
  std::string text;
  for (int i = 1; i < r.num_inputs(); ++i) {
    const Tensor& tensor = r.input(i);
    const int64_t shown = most < 0 ? tensor.size() : std::min(most, tensor.size());
    text += i > 1 ? " [" : "[";
    for (int64_t k = 0; k < shown; ++k) text += (k > 0 ? " " : "") + ElementText(tensor, k, false);
    text += shown < tensor.size() ? "...]" : "]";
  }
  return text;
}

// Whatever stream a model asks for, it gets stderr: stdout is for results, and a model writes no files.
void Show(std::string_view text) { std::fputs(Escaped(text, "", "\n\t").c_str(), stderr); }

std::vector<std::string> TemplatePieces(const NodeContext& c) {
  const std::string& text = c.attrs().String("template");
  const std::string& placeholder = c.attrs().String("placeholder");
  Require(!placeholder.empty(), "its placeholder is empty");
  std::vector<std::string> pieces;
  for (size_t start = 0;;) {
    const size_t found = text.find(placeholder, start);
    pieces.push_back(text.substr(start, found - start));
    if (found == std::string::npos) break;
    start = found + placeholder.size();
  }
  Require(std::ssize(pieces) == c.num_inputs() + 1, "the template has {} placeholders for {} inputs", pieces.size() - 1,
          c.num_inputs());
  return pieces;
}

void InferFormat(InferContext& c) {
  TemplatePieces(c);
  InferScalars(c);
}

Kernel FormatCpu(const PrepareContext& c) {
  return [pieces = TemplatePieces(c), most = c.attrs().Int("summarize")](RunContext& r) {
    std::string text = pieces[0];
    for (int i = 0; i < r.num_inputs(); ++i) {
      const Tensor& tensor = r.input(i);
      if (tensor.rank() == 0) {
        text += most == 0 ? "..." : ElementText(tensor, 0, true);
      } else if (tensor.size() == 0) {
        text += "[]";
      } else {
        AppendNested(tensor, 0, 0, most < 0 ? tensor.size() : most, text);
      }
      text += pieces[i + 1];
    }
    r.set_output(0, Tensor::Scalar(std::move(text)));
  };
}

Kernel AssertCpu(const PrepareContext& c) {
  return [most = c.attrs().Int("summarize")](RunContext& r) {
    if (!r.input(0).scalar<bool>()) Fail("assertion failed: {}", DataText(r, most));
  };
}

struct PrintCount : Object {
  std::atomic<int64_t> calls = 0;
};

Kernel PrintCpu(const PrepareContext& c) {
  return [name = "prints of " + c.node().name, message = c.attrs().String("message"), first = c.attrs().Int("first_n"),
          most = c.attrs().Int("summarize")](RunContext& r) {
    const auto count = r.resources().FindOrMake<PrintCount>(name, [] { return std::make_shared<PrintCount>(); });
    if (first < 0 || count->calls++ < first) Show(message + DataText(r, most) + '\n');
    r.set_output(0, r.input(0));
  };
}

void InferPrintV2(InferContext& c) { c.RequireScalar(0); }

Kernel PrintV2Cpu(const PrepareContext& c) {
  return [end = c.attrs().String("end")](RunContext& r) { Show(r.input(0).scalar<std::string>() + end); };
}

constexpr OpDef kOps[] = {
    {.name = "StringFormat",
     .inputs = "inputs: T",
     .outputs = "output: string",
     .attrs = "T: list(type); template: string = '%s'; placeholder: string = '%s'; summarize: int = 3",
     .infer = InferFormat,
     .cpu = FormatCpu,
     .traits = kAnyShape},
    {.name = "Assert",
     .inputs = "condition: bool; data: T",
     .attrs = "T: list(type) >= 1; summarize: int = 3",
     .infer = InferNothing,
     .cpu = AssertCpu,
     .traits = kStateful | kAnyShape},
    {.name = "Print",
     .inputs = "input: T; data: U",
     .outputs = "output: T",
     .attrs = "T: type; U: list(type); message: string = ''; first_n: int = -1; summarize: int = 3",
     .infer = InferSameShape,
     .cpu = PrintCpu,
     .traits = kStateful | kAnyShape},
    {.name = "PrintV2",
     .inputs = "input: string",
     .attrs = "output_stream: string = 'stderr'; end: string = '\n'",
     .infer = InferPrintV2,
     .cpu = PrintV2Cpu,
     .traits = kStateful | kAnyShape},
};

}  // namespace

std::span<const OpDef> PrintingOps() { return kOps; }

}  // namespace tensorctl
