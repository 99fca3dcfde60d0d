#include "lib/codecs/tensor_file.h"

#include <algorithm>
#include <charconv>

#include "lib/base/exact_cast.h"
#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/json.h"
#include "lib/codecs/json_text.h"
#include "lib/codecs/text_file.h"
#include "lib/codecs/zip.h"

namespace tensorctl {
namespace {

TensorSource JsonSource(std::string name, const std::shared_ptr<const Json>& value) {
  return {std::move(name), [value](DType dtype) { return TensorFromJson(*value, dtype); },
          [value] { return value->dump(); }};
}

std::vector<TensorSource> OpenFolder(const std::string& folder) {
  std::vector<TensorSource> sources;
  for (std::string_view name : ListFolder(folder)) {
    if (!name.ends_with(".npy")) continue;
    const std::string path = fmt::format("{}/{}", folder, name);
    const Bytes file = MapFile(path);
    sources.push_back(
        SourceOf(TensorNameOf(name.substr(0, name.size() - 4)), At(path, [&] { return DecodeNpy(file); })));
  }
  Require(!sources.empty(), "{}: the folder has no .npy files", folder);
  return sources;
}

std::vector<TensorSource> OpenContent(const Bytes& file, bool is_one_value, std::string_view place) {
  if (IsNpy(file.view)) return {SourceOf("", DecodeNpy(file))};
  std::vector<TensorSource> sources;
  if (IsZip(file.view)) {
    for (NamedTensor& entry : DecodeNpz(file)) sources.push_back(SourceOf(std::move(entry.name), entry.tensor));
    return sources;
  }
  Bytes json = AsUtf8(file);
  const std::string_view text = Trimmed(json.view);
  Require(!text.empty(), "it is empty");
  Require(std::string_view("[{\"-0123456789tf").find(text[0]) != std::string_view::npos,
          "it is not .npy, .npz or JSON; NAME=@FILE feeds a file's bytes as a string");
  if (!IsUtf8(text)) {
    WarnOfLegacyEncoding(place);
    json = Bytes::Of(WithBytesSpelt(json.view));
  }
  const auto document = std::make_shared<const Json>(ParseJson(json.view));
  if (is_one_value || !document->is_object() || IsJsonBytes(*document)) return {JsonSource("", document)};
  for (const auto& [key, value] : document->get_ref<const Json::object_t&>()) {
    sources.push_back(JsonSource(key, std::shared_ptr<const Json>(document, &value)));
  }
  return sources;
}

// Every file is written before the first is renamed into place.
void WriteFolder(const std::string& folder, std::span<const NamedTensor> tensors) {
  std::vector<std::string> contents;
  for (const NamedTensor& named : tensors) contents.push_back(At(named.name, [&] { return EncodeNpy(named.tensor); }));
  MakeFolders(folder);
  std::deque<OutputFile> files;
  for (size_t i = 0; i < tensors.size(); ++i) {
    files.emplace_back(folder + FileNameOf(tensors[i].name) + ".npy").Write(contents[i]);
    files.back().Close();
  }
  for (OutputFile& file : files) file.Commit();
}

}  // namespace

TensorSource SourceOf(std::string name, const Tensor& tensor) {
  return {std::move(name), [tensor](DType dtype) { return ExactCast(tensor, dtype); }};
}

std::vector<TensorSource> OpenTensors(const std::string& path, bool is_one_value) {
  if (IsFolder(path)) return OpenFolder(path);
  const Bytes file = MapFile(path);
  const std::string place = path == "-" ? "standard input" : path;
  return At(place, [&] { return OpenContent(file, is_one_value, place); });
}

std::vector<TensorSource> OpenTensorBytes(const Bytes& content, std::string_view place) {
  return OpenContent(content, false, place);
}

TensorSource OpenJsonLiteral(std::string_view text) {
  return JsonSource("", std::make_shared<const Json>(ParseJson(text)));
}

bool HasTensorExtension(std::string_view path) { return HasExtension(path, {".npy", ".npz", ".json"}); }

bool IsNumPyPath(const std::string& path) {
  if (!IsFolder(path)) return path.ends_with(".npy") || path.ends_with(".npz");
  const auto paths = ListFolder(path);
  return !paths.empty() && std::ranges::all_of(paths, [](const auto& file) { return file.ends_with(".npy"); });
}

void CheckTensorPath(const std::string& path, size_t tensor_count) {
  if (path.ends_with(".npy") && tensor_count != 1) {
    Fail(ErrorKind::kUsage, "{}: an .npy file holds one tensor, but there are {}; write .npz, or a folder ending in /",
         path, tensor_count);
  }
  if (!path.ends_with(".npy") && !path.ends_with(".npz") && !path.ends_with(".json") && !path.ends_with('/')) {
    Fail(ErrorKind::kUsage,
         "{}: tensors are written as .npz, .npy, .json, or a folder ending in /, and a picture as .png or .jpg", path);
  }
}

void WriteTensors(const std::string& path, std::span<const NamedTensor> tensors) {
  CheckTensorPath(path, tensors.size());
  if (path.ends_with('/')) return WriteFolder(path, tensors);
  if (path.ends_with(".npz")) return WriteFile(path, EncodeNpz(tensors));
  if (path.ends_with(".json")) return WriteFile(path, EncodeJsonTensors(tensors));
  WriteFile(path, At(tensors[0].name, [&] { return EncodeNpy(tensors[0].tensor); }));
}

std::string EncodeJsonTensors(std::span<const NamedTensor> tensors) {
  JsonObject object;
  for (const NamedTensor& named : tensors) {
    object.Add(named.name, At(named.name, [&] { return JsonTensor(named.tensor); }));
  }
  return object.Text() + '\n';
}

std::string TensorNameOf(std::string_view stem) {
  std::string name;
  for (size_t i = 0; i < stem.size(); ++i) {
    auto byte = static_cast<uint8_t>(stem[i]);
    if (byte == '%' && i + 2 < stem.size()) {
      const char* end = stem.data() + i + 3;
      uint8_t escaped = 0;
      if (std::from_chars(end - 2, end, escaped, 16).ptr == end) {
        byte = escaped;
        i += 2;
      }
    }
    name += static_cast<char>(byte);
  }
  return name;
}

std::string FileNameOf(std::string_view tensor_name) {
  std::string name;
  for (char c : tensor_name) {
    const auto byte = static_cast<uint8_t>(c);
    const bool is_special = c == '/' || c == '%' || byte < 0x20 || (c == '.' && name.empty());
    name += is_special ? fmt::format("%{:02X}", byte) : std::string(1, c);
  }
  return name;
}

}  // namespace tensorctl
