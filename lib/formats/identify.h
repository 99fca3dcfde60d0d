// Tells from a file's content what it is.
#pragma once

#include <optional>
#include <string_view>

namespace tensorctl {

enum class Encoding { kBinary, kText, kJson };
enum class Container { kGraphDef, kMetaGraph, kSavedModel };

struct ProtoKind {
  Container container;
  Encoding encoding;
};

// A binary graph can begin with a newline and a brace or a bracket, but its tags soon give it away.
bool IsText(std::string_view content);

// By its first character.
bool IsJsonObject(std::string_view content);

// Which of TensorFlow's messages the content begins as, if any. A binary one that is cut short is bad input.
std::optional<ProtoKind> IdentifyProto(std::string_view content);

enum class ArchiveFormat { kTar, kCompressedTar, kZip };

// Nothing for a zip archive that is a format of its own, such as .keras or .npz. gzip and zstd are taken to hold a tar.
std::optional<ArchiveFormat> IdentifyArchive(std::string_view content);
bool IsKerasZip(std::string_view content);
bool IsTar(std::string_view content);

// Whether it has the magic number of a model, or of weights, in a format that is not read here.
bool IsForeignModel(std::string_view content);

// For the tf_model.h5 of Hugging Face's Transformers, which Keras alone cannot load.
[[noreturn]] void RefuseTransformersWeights();

// For content that is neither JSON nor a model: says what it is, if that is known, and what to do next.
[[noreturn]] void RefuseForeignFile(std::string_view content);

// Refuses what a failed download leaves in the place of any file: a Git LFS pointer or a web page.
void RefuseStandIn(std::string_view content);

bool IsOnnx(std::string_view content);

}  // namespace tensorctl
