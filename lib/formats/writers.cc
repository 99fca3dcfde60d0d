#include "lib/formats/writers.h"

#include <algorithm>

#include "lib/base/output_file.h"
#include "lib/base/text.h"
#include "lib/codecs/tensor_file.h"
#include "lib/formats/write_graph.h"
#include "lib/formats/write_saved_model.h"

namespace tensorctl {
namespace {

template <Encoding kEncoding>
WrittenModel WriteEncoded(const Model& model, const WriteOptions& options) {
  return WriteModelAsGraphDef(model, kEncoding, options);
}

void RefuseModelAsNpy(const WriteOptions& options) {
  Fail(ErrorKind::kUsage, "{}: an .npy file holds one tensor; write a model's weights as .npz", options.path);
}

constexpr ModelWriter kWriters[] = {
    {.name = "pb", .extensions = ".pb", .write = WriteEncoded<Encoding::kBinary>},
    {.name = "pbtxt", .extensions = ".pbtxt .prototxt", .write = WriteEncoded<Encoding::kText>},
    {.name = "json",
     .extensions = ".json",
     .write = WriteEncoded<Encoding::kJson>,
     .encode_tensors = EncodeJsonTensors},
    {.name = "saved-model",
     .extensions = "/",
     .write = [](const Model& model, const WriteOptions& options) { return WriteSavedModel(model, options.path); },
     .check = CheckSavedModelFolder,
     .needs_frozen = true},
    {.name = "onnx", .extensions = ".onnx", .needs_frozen = true, .exports = ExportFormat::kOnnx},
    {.name = "tflite", .extensions = ".tflite", .needs_frozen = true, .exports = ExportFormat::kTflite},
    {.name = "npz", .extensions = ".npz", .encode_tensors = EncodeNpz},
    {.name = "npy",
     .extensions = ".npy",
     .check = RefuseModelAsNpy,
     .encode_tensors = [](std::span<const NamedTensor> tensors) { return EncodeNpy(tensors[0].tensor); },
     .holds_one_tensor = true},
};

std::string JoinedNames(std::string_view separator, std::string_view last_separator) {
  std::string names;
  for (const ModelWriter& writer : kWriters) {
    if (!names.empty()) names += &writer == std::end(kWriters) - 1 ? last_separator : separator;
    names += writer.name;
  }
  return names;
}

// Of the files that a model can be written to.
std::string UsualExtensions() {
  std::vector<std::string> extensions;
  for (const ModelWriter& writer : kWriters) {
    if (writer.extensions.starts_with('.') && !writer.holds_one_tensor)
      extensions.emplace_back(SplitText(writer.extensions, ' ')[0]);
  }
  return JoinNames(extensions);
}

}  // namespace

const ModelWriter& FindWriter(const WriteOptions& options) {
  const auto ends_path = [&](std::string_view extension) { return options.path.ends_with(extension); };
  for (const ModelWriter& writer : kWriters) {
    const bool fits = options.format.empty() ? std::ranges::any_of(SplitText(writer.extensions, ' '), ends_path)
                                             : options.format == writer.name;
    if (fits) return writer;
  }
  if (!options.format.empty())
    Fail(ErrorKind::kUsage, "--to takes {}, not {}", JoinedNames(", ", " or "), options.format);
  Fail(ErrorKind::kUsage, "{} names no format; end it in {} or, for a SavedModel, /", options.path, UsualExtensions());
}

const char* WriterNames() {
  static const std::string names = JoinedNames("|", "|");
  return names.c_str();
}

void WriteTensorSet(std::span<const NamedTensor> tensors, const WriteOptions& options) {
  if (options.format.empty()) return WriteTensors(options.path, tensors);
  const ModelWriter& writer = FindWriter(options);
  if (writer.encode_tensors == nullptr || (writer.holds_one_tensor && tensors.size() != 1))
    Fail(ErrorKind::kUsage, "{} cannot be written as {}", Counted(std::ssize(tensors), "tensor"), writer.name);
  WriteFile(options.path, writer.encode_tensors(tensors));
}

}  // namespace tensorctl
