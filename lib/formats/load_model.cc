#include "lib/formats/load_model.h"

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/text_file.h"
#include "lib/formats/archive/archives.h"
#include "lib/formats/find_model.h"
#include "lib/formats/identify.h"
#include "lib/formats/quantization_attrs.h"
#include "lib/formats/readers.h"

namespace tensorctl {
namespace {

// Returns the reader that took it.
const ModelReader& Read(const ModelFile& file, const LoadOptions& options, Model& model) {
  Require(!Trimmed(file.bytes().view).empty(), "it is empty");
  RefuseStandIn(file.bytes().view);
  for (const ModelReader& reader : ModelReaders()) {
    if (!reader.probe(file)) continue;
    reader.read(file, options, model);
    return reader;
  }
  RefuseModelFile(file);
}

}  // namespace

Model LoadModel(const std::string& path, const LoadOptions& options) {
  const auto archives = std::make_shared<Archives>();
  Model model{.path = path, .file = FindModelFile(archives->Resolve(path))};
  MappedFileLog log;
  Bytes bytes = MapFile(model.file);
  // A pipe can be read only once, so Resolve has not looked into it.
  if (!IsRegularFile(model.file) && IdentifyArchive(bytes.view)) {
    model.file = FindModelFile(archives->Open(model.file, bytes));
    bytes = MapFile(model.file);
  }
  model.folder = ParentFolder(model.file);
  LoadOptions resolved = options;
  if (!options.checkpoint.empty()) resolved.checkpoint = archives->Resolve(options.checkpoint);
  if (!archives->empty()) model.storage = archives;

  const ModelFile file(At(model.file, [&] { return AsUtf8(bytes); }));
  const ModelReader* reader =
      At(model.file == "-" ? "standard input" : model.file, [&] { return &Read(file, resolved, model); });
  if (reader->attach_checkpoint != nullptr) reader->attach_checkpoint(resolved.checkpoint, model);
  ReadQuantizationAttrs(model);
  model.files = log.files;
  if (const std::optional<FileStamp> named = StampOf(path)) model.files.insert(named->identity);
  return model;
}

}  // namespace tensorctl
