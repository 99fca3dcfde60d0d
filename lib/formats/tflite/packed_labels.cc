#include "lib/formats/tflite/packed_labels.h"

#include "lib/base/text.h"
#include "lib/codecs/text_file.h"
#include "lib/codecs/zip.h"

namespace tensorctl::tflite {
namespace {

constexpr int kAxisLabels = 2;  // The kind of file that has a line for each index of the last axis.

// There may be one for each language, and the first is the default.
std::string LabelFileOf(const std::vector<uint8_t>& bytes, int64_t output) {
  flatbuffers::Verifier verifier(bytes.data(), bytes.size());
  Require(verifier.VerifyBuffer<schema::ModelNotes>(nullptr), "its metadata is damaged");
  const auto* subgraphs = flatbuffers::GetRoot<schema::ModelNotes>(bytes.data())->subgraphs();
  if (CountOf(subgraphs) == 0 || output >= CountOf(subgraphs->Get(0)->outputs())) return "";
  const auto* files = subgraphs->Get(0)->outputs()->Get(output)->files();
  for (int64_t i = 0; i < CountOf(files); ++i) {
    if (files->Get(i)->kind() == kAxisLabels) return std::string(TextOf(files->Get(i)->name()));
  }
  return "";
}

}  // namespace

std::vector<std::string> PackedLabels(const FlatModel& file, int64_t output) {
  for (int64_t i = 0; i < CountOf(file.root().metadata()); ++i) {
    const schema::Metadata& entry = *file.root().metadata()->Get(i);
    if (TextOf(entry.name()) != "TFLITE_METADATA") continue;
    const std::string_view notes = file.Buffer(entry.buffer());
    const std::string name = LabelFileOf({notes.begin(), notes.end()}, output);
    if (name.empty()) continue;
    const std::optional<Bytes> text = ZipReader(file.file()).ReadInPlace(name);
    Require(text.has_value(), "its metadata names {}, which is not packed with it", name);
    return TrimmedLines(AsUtf8(*text).view);
  }
  return {};
}

}  // namespace tensorctl::tflite
