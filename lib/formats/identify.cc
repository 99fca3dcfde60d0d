#include "lib/formats/identify.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/codecs/wire.h"
#include "lib/codecs/zip.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/formats/onnx/schema.h"
#include "lib/formats/proto/graph_proto.h"

namespace tensorctl {
namespace {

using namespace std::string_view_literals;

constexpr size_t kHeadSize = 4096;
constexpr size_t kTarMagicOffset = 257;
constexpr std::string_view kPosixTarMagic = "ustar\0"sv;
constexpr std::string_view kGnuTarMagic = "ustar  \0"sv;

constexpr std::string_view kPyTorchAdvice = "tensorctl runs TensorFlow graphs, so use PyTorch";
constexpr std::string_view kTransformersAdvice =
    "load the weights with the code that made them and export a SavedModel; in Transformers 4, that is "
    "TFAutoModel.from_pretrained(FOLDER).save_pretrained(NEW_FOLDER, saved_model=True)";
constexpr std::string_view kArchiveAdvice = "unpack it, and name the model inside";

struct Foreign {
  size_t offset;
  std::string_view magic;
  std::string_view what;
  std::string_view advice;
  ErrorKind kind = ErrorKind::kBadInput;
};

constexpr Foreign kForeignFiles[] = {
    {0, "\x80\x02\x8a\x0a", "a PyTorch file", kPyTorchAdvice, ErrorKind::kUnsupported},
    {0, "\x1f\x8b", "a gzip archive", kArchiveAdvice},
    {0, "BZh", "a bzip2 archive", kArchiveAdvice},
    {0, "\xfd\x37zXZ", "an xz archive", kArchiveAdvice},
    {0, "\x28\xb5\x2f\xfd", "a Zstandard archive", kArchiveAdvice},
    {0, "7z\xbc\xaf", "a 7-Zip archive", kArchiveAdvice},
    {0, "Rar!", "a RAR archive", kArchiveAdvice},
    {kTarMagicOffset, kPosixTarMagic, "a tar archive", kArchiveAdvice},
    {kTarMagicOffset, kGnuTarMagic, "a tar archive", kArchiveAdvice},
    {0, "\x93NUMPY", "a NumPy array", "pass it with --feed"},
    {0, "\x89PNG", "a PNG image", "pass it with --feed NAME=@FILE"},
    {0, "\xff\xd8\xff", "a JPEG image", "pass it with --feed NAME=@FILE"},
};

[[noreturn]] void Refuse(std::string_view what, std::string_view advice, ErrorKind kind = ErrorKind::kBadInput) {
  Fail(kind, "it is {}, not a TensorFlow graph; {}", what, advice);
}

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

constexpr Foreign kZippedFormats[] = {
    {0, "data.pkl", "a PyTorch file", kPyTorchAdvice, ErrorKind::kUnsupported},
    {0, ".npyPK", "a NumPy archive", "pass it with --feed"},
};

// The names of a zip archive's members are in the clear, in a directory at its end.
std::string_view ZipDirectory(std::string_view content) {
  const std::string_view tail = content.substr(content.size() - std::min<size_t>(content.size(), 1 << 20));
  const size_t directory = tail.find("PK\1\2");
  return directory != std::string_view::npos ? tail.substr(directory) : tail;
}

bool NamesGraphFile(std::string_view names) {
  constexpr std::string_view kParts[] = {".pb", "model.json", ".meta"};
  return std::ranges::any_of(kParts, [&](std::string_view part) { return names.find(part) != std::string_view::npos; });
}

// A format that is a zip archive with certain members.
const Foreign* FindZippedFormat(std::string_view content) {
  const std::string_view names = ZipDirectory(content);
  const auto has = [&](std::string_view name) { return names.find(name) != std::string_view::npos; };
  if (NamesGraphFile(names)) return nullptr;  // A model may come with such files.
  const auto* found = std::ranges::find_if(kZippedFormats, has, &Foreign::magic);
  return found != std::end(kZippedFormats) ? found : nullptr;
}

// The length of a JSON object, in 8 bytes, and then the object.
bool IsSafetensors(std::string_view content) {
  return content.size() > 8 && content.substr(4).starts_with("\0\0\0\0{"sv) &&
         Trimmed(content.substr(9, kHeadSize)).starts_with('"');
}

// The first word that is not in a comment.
std::string_view FirstWord(std::string_view text) {
  while ((text = Trimmed(text)).starts_with('#')) text.remove_prefix(std::min(text.find('\n'), text.size()));
  const auto end = std::ranges::find_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  return {text.begin(), end};
}

std::optional<Container> IdentifyJson(std::string_view text) {
  const std::string_view members = Trimmed(text.substr(1));
  const std::string_view key = members.starts_with('"') ? FirstWord(members.substr(1)) : "";
  if (IsOneOf(key, {"node", "library", "versions", "debugInfo", "debug_info"})) return Container::kGraphDef;
  return std::nullopt;
}

std::optional<Container> IdentifyText(std::string_view text) {
  const std::string_view word = FirstWord(text);
  if (IsOneOf(word, {"node", "library", "version", "versions", "debug_info"})) return Container::kGraphDef;
  if (IsOneOf(word, {"meta_info_def", "graph_def"})) return Container::kMetaGraph;
  if (IsOneOf(word, {"saved_model_schema_version", "meta_graphs"})) return Container::kSavedModel;
  return std::nullopt;
}

[[noreturn]] void RefuseText(std::string_view text) {
  const std::string_view word = FirstWord(text);
  constexpr std::string_view kDetectorAdvice = "name the exported frozen_inference_graph.pb or saved_model folder";
  if (IsOneOf(word, {"model", "train_config"})) Refuse("an object-detection pipeline config", kDetectorAdvice);
  if (word == "item") Refuse("an object-detection label map", kDetectorAdvice);
  if (word == "model_checkpoint_path")
    Refuse("a list of checkpoints", "name a .meta file, or the graph with --checkpoint");
  if (IsOneOf(word, {"name", "layer", "layers", "input"}) && text.find("bottom:") != std::string_view::npos) {
    Refuse("a Caffe network", "run it with Caffe or OpenCV", ErrorKind::kUnsupported);
  }
  Fail("it is text, but not a TensorFlow graph: it starts with \"{:.40}\"", text.substr(0, text.find_first_of("\r\n")));
}

std::optional<Container> IdentifyBinary(std::string_view content) {
  // All three begin with field 1 or 2. A graph with no nodes may begin with its versions.
  constexpr std::string_view kFirstTags = "\x08\x0a\x12\x18\x22";
  if (kFirstTags.find(content[0]) == std::string_view::npos || IsOnnx(content)) return std::nullopt;
  if (content[0] == '\x08') return Container::kSavedModel;
  std::string_view second;
  for (const WireField& field : WireFields(content)) {
    if (field.number == 2 && second.empty()) second = field.View();
  }
  // Field 2 is a GraphDef's functions, a MetaGraph's graph, or a SavedModel's MetaGraph.
  if (content[0] == '\x12' && StartsWithNode(FindView(second, 2))) return Container::kSavedModel;
  return StartsWithNode(second) ? Container::kMetaGraph : Container::kGraphDef;
}

const Foreign* FindByMagic(std::string_view content) {
  static constexpr Foreign kZip{.what = "a zip archive", .advice = kArchiveAdvice};
  static constexpr Foreign kSafetensors{.what = "a safetensors file, which holds only weights",
                                        .advice = kTransformersAdvice,
                                        .kind = ErrorKind::kUnsupported};
  if (IsSafetensors(content)) return &kSafetensors;
  if (IsZip(content)) {
    const Foreign* format = FindZippedFormat(content);
    return format != nullptr ? format : &kZip;
  }
  for (const Foreign& foreign : kForeignFiles) {
    if (content.size() > foreign.offset && content.substr(foreign.offset).starts_with(foreign.magic)) return &foreign;
  }
  return nullptr;
}

bool HasMagic(std::string_view content) { return FindByMagic(content) != nullptr || IsTable(content); }

}  // namespace

// It begins with a number, as a SavedModel does.
bool IsOnnx(std::string_view content) {
  if (!content.starts_with('\x08') || HasMagic(content)) return false;
  for (const WireField& field : WireFields(content)) {
    if (field.number == onnx::kModelGraph) return true;
  }
  return false;
}

void RefuseStandIn(std::string_view content) {
  std::string head(Trimmed(WithoutByteOrderMark(content.substr(0, 256))));
  for (char& c : head) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  Require(!head.starts_with("version https://git-lfs"),
          "it is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository");
  Require(!head.starts_with("<!doctype html") && !head.starts_with("<html") && !head.starts_with("<?xml"),
          "it is an HTML or XML page, such as a server sends for an error or a login; download the raw file again");
}

bool IsText(std::string_view content) {
  const auto is_control = [](unsigned char c) { return c < 0x20 && std::isspace(c) == 0; };
  return std::ranges::none_of(content.substr(0, kHeadSize), is_control);
}

bool IsJsonObject(std::string_view content) {
  return IsText(content) && Trimmed(WithoutByteOrderMark(content)).starts_with('{') && !HasMagic(content);
}

std::optional<ProtoKind> IdentifyProto(std::string_view content) {
  if (HasMagic(content)) return std::nullopt;
  const auto as = [](std::optional<Container> container, Encoding encoding) -> std::optional<ProtoKind> {
    if (!container) return std::nullopt;
    return ProtoKind{*container, encoding};
  };
  if (!IsText(content)) return as(IdentifyBinary(content), Encoding::kBinary);
  const std::string_view text = Trimmed(WithoutByteOrderMark(content));
  return text.starts_with('{') ? as(IdentifyJson(text), Encoding::kJson) : as(IdentifyText(text), Encoding::kText);
}

std::optional<ArchiveFormat> IdentifyArchive(std::string_view content) {
  if (IsSafetensors(content)) return std::nullopt;
  if (IsKerasZip(content)) return std::nullopt;
  if (IsZip(content)) return FindZippedFormat(content) == nullptr ? std::optional(ArchiveFormat::kZip) : std::nullopt;
  if (content.starts_with("\x1f\x8b") || content.starts_with("\x28\xb5\x2f\xfd")) return ArchiveFormat::kCompressedTar;
  return IsTar(content) ? std::optional(ArchiveFormat::kTar) : std::nullopt;
}

bool IsKerasZip(std::string_view content) {
  if (!IsZip(content)) return false;
  const std::string_view names = ZipDirectory(content);
  const auto has = [&](std::string_view name) { return names.find(name) != std::string_view::npos; };
  return has("config.json") && has("model.weights.") && !NamesGraphFile(names);
}

bool IsTar(std::string_view content) {
  const std::string_view magic = content.substr(std::min(content.size(), kTarMagicOffset));
  return magic.starts_with(kPosixTarMagic) || magic.starts_with(kGnuTarMagic);
}

bool IsForeignModel(std::string_view content) {
  const Foreign* foreign = FindByMagic(content);
  return foreign != nullptr && foreign->kind == ErrorKind::kUnsupported;
}

void RefuseTransformersWeights() {
  Refuse("a Keras HDF5 file that holds only weights", kTransformersAdvice, ErrorKind::kUnsupported);
}

void RefuseForeignFile(std::string_view content) {
  if (const Foreign* foreign = FindByMagic(content)) Refuse(foreign->what, foreign->advice, foreign->kind);
  if (IsTable(content)) {
    Refuse("a checkpoint, which holds only values", "name the model's .meta or graph, and give this as --checkpoint");
  }
  if (IsText(content)) RefuseText(Trimmed(WithoutByteOrderMark(content)));
  Fail(
      "it is not a TensorFlow graph, nor any other model format that is known here; if it holds only weights, name "
      "the .meta, saved_model.pb or model.json that goes with it");
}

}  // namespace tensorctl
