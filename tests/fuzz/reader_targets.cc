// A target for each reader that we wrote, of TensorFlow's files and of data. Those that take a path get their input
// through the scratch folder.
#include <algorithm>
#include <filesystem>

#include "lib/codecs/compression.h"
#include "lib/codecs/example.h"
#include "lib/codecs/json_text.h"
#include "lib/codecs/picture.h"
#include "lib/codecs/tokenizer/tokenizer.h"
#include "lib/codecs/wav.h"
#include "lib/codecs/wire.h"
#include "lib/codecs/zip.h"
#include "lib/formats/archive/unpacked_archive.h"
#include "lib/formats/checkpoint/open_checkpoint.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/formats/load_model.h"
#include "lib/formats/proto/transcode.h"
#include "lib/formats/write_graph.h"
#include "lib/sources/listing.h"
#include "lib/sources/rows.h"
#include "tests/fuzz/document_mutators.h"
#include "tests/fuzz/model_uses.h"
#include "tests/fuzz/targets.h"

namespace tensorctl {
namespace {

using namespace std::string_literals;

void ImportGraph(std::string_view input) { Study(LoadModel(PutScratch("graph", input))); }

Inputs GraphSeeds() {
  Inputs seeds = {FileContent("testdata/shapes/model.pb"), FileContent("testdata/formats/v1/model.ckpt.meta"),
                  FileContent("testdata/formats/served/7/saved_model.pb")};
  for (const char* path : {"testdata/tutorial/sharing.json", "testdata/tutorial/sparse.json", "testdata/formats/v2"}) {
    const std::string wire = EncodeGraphDef(LoadModel(path));
    seeds.push_back(wire);
    for (const auto encode : {WireToText, WireToJson}) {
      std::string& text = seeds.emplace_back();
      encode("GraphDef", wire, [&](std::string_view piece) { text += piece; });
    }
  }
  return seeds;
}

// Returns the block's handle.
std::string AppendSealed(std::string_view block_and_compression, std::string& table) {
  std::string handle;
  AppendVarint(handle, table.size());
  AppendVarint(handle, block_and_compression.size() - 1);
  table.append(block_and_compression).append(Fixed32Bytes(Checksum().Add(block_and_compression).Masked()));
  return handle;
}

std::string TableEntry(std::string_view key, std::string_view value) {
  std::string entry;
  for (const size_t size : {size_t{0}, key.size(), value.size()}) AppendVarint(entry, size);
  return entry.append(key).append(value);
}

constexpr size_t kBlockEnd = 5;  // Zeros, for no restart points and no compression.

// An input that is not a whole table is one data block of it, so that changes get past the checksums.
void ReadCheckpoint(std::string_view input) {
  std::string table(input);
  if (!input.empty() && !IsTable(input)) {
    table.clear();
    const std::string block = AppendSealed(input, table);
    std::string footer = block + AppendSealed(TableEntry("", block).append(kBlockEnd, '\0'), table);
    const std::string empty = EncodeTable({});
    footer.resize(40);
    table += footer + empty.substr(empty.size() - 8);
  }
  static const std::string shard =
      PutScratch("v2.data-00000-of-00001", FileContent("testdata/formats/v2/model.ckpt.data-00000-of-00001"));
  for (const char* name : {"v1", "v2.index"}) {
    Accepts([&] {
      const auto checkpoint = OpenCheckpoint(PutScratch(name, table));
      for (const auto& entry : checkpoint->entries()) {
        for (const char* slice : {"", "4 3 1,2:-"}) Accepts([&] { checkpoint->Read(entry.first, slice); });
      }
    });
  }
}

Inputs CheckpointSeeds() {
  Inputs seeds;
  for (const char* name : {"v1/model.ckpt", "v2/model.ckpt.index", "served/7/variables/variables.index"}) {
    const Bytes file = MapFile("testdata/formats/"s + name);
    seeds.emplace_back(file.view);
    std::string block;
    ForEachTableEntry(file, [&](std::string_view key, const Bytes& value) { block += TableEntry(key, value.view); });
    seeds.push_back(block.append(kBlockEnd, '\0'));
  }
  return seeds;
}

// The input is model.json, a zero byte, and weights.bin.
void ReadTfjs(std::string_view input) {
  const size_t end = std::min(input.find('\0'), input.size());
  PutScratch("weights.bin", input.substr(std::min(end + 1, input.size())));
  const Model model = LoadModel(PutScratch("model.json", input.substr(0, end)));
  Accepts([&] { Study(model); });
  Compute(model);
}

Inputs TfjsSeeds() {
  return {FileContent("testdata/tfjs/model.json") + '\0' + FileContent("testdata/tfjs/weights.bin")};
}

void ReadScoped(std::string_view input) {
  static const std::string weights = PutScratch("weights.npy", EncodeNpy(Tensor::Vector<float>({1, 2})));
  const Model model = LoadModel(PutScratch("scoped.json", input));
  Accepts([&] { Study(model); });
  Compute(model);
}

Inputs ScopedSeeds() {
  Inputs seeds;
  for (const std::string& name : ListFolder("testdata/tutorial"))
    seeds.push_back(FileContent("testdata/tutorial/" + name));
  return seeds;
}

void ReadAsEveryKind(std::span<const TensorSource> values) {
  for (const TensorSource& value : values) {
    for (const DType dtype : {DType::kUnknown, DType::kFloat16, DType::kInt32, DType::kUInt64, DType::kString})
      Accepts([&] { JsonTensor(value.read(dtype)); });
  }
}

void ReadNumPy(std::string_view input) { ReadAsEveryKind(OpenTensorBytes({input, std::make_shared<int>()}, "")); }

Inputs NumPySeeds() {
  const std::vector<NamedTensor> tensors = {{"x", OpenTensors("testdata/shapes/expected.json").back().read({})},
                                            {"ids", Tensor::Vector<int64_t>({1, -2, 3, 4}).Reshaped({2, 2})},
                                            {"half", Tensor::Zeros(DType::kFloat16, {2, 0})},
                                            {"flag", Tensor::Scalar(true)},
                                            {"words", Tensor::Vector<std::string>({"abcd", ""})}};
  Inputs seeds = {EncodeNpz(tensors), FileContent("testdata/shapes/expected.json")};
  for (const NamedTensor& named : tensors) seeds.push_back(EncodeNpy(named.tensor));
  return seeds;
}

void ForEachRow(const std::string& path, FunctionRef<void(std::span<const TensorSource>)> visit) {
  const std::unique_ptr<ItemSource> rows = OpenRows(std::make_shared<FileList>(FileList{"", {ListFile("", path)}}), {});
  while (const std::optional<Item> item = rows->Next()) Accepts([&] { visit(item->Open()); });
}

std::string Record(std::string_view bytes) {
  const std::string length = Fixed32Bytes(bytes.size()) + Fixed32Bytes(0);
  return fmt::format("{}{}{}{}", length, Fixed32Bytes(Checksum().Add(length).Masked()), bytes,
                     Fixed32Bytes(Checksum().Add(bytes).Masked()));
}

// The input is tried as the file, and as its one record, which gets past the checksums.
void ReadTfRecords(std::string_view input) {
  const auto read_feature = [](std::string_view /*name*/, std::string_view feature) {
    for (const DType dtype : {DType::kFloat32, DType::kInt64, DType::kString}) {
      FeatureValues values(dtype);
      if (Accepts([&] { values.Append(feature); })) values.ToTensor();
    }
  };
  const auto read_example = [&](std::span<const TensorSource> values) {
    const std::string example = values[0].read(DType::kString).scalar<std::string>();
    ForEachFeature(example, read_feature);
    ForEachFeatureList(example, [&](std::string_view name, std::string_view list) {
      for (const std::string_view step : FeatureSteps(list)) read_feature(name, step);
    });
  };
  ForEachRow(PutScratch("rows.tfrecord", Record(input)), read_example);
  ForEachRow(PutScratch("rows.tfrecord", input), read_example);
}

Inputs TfRecordSeeds() {
  const std::string example = EncodeExample(std::vector<NamedTensor>{{"ids", Tensor::Vector<int64_t>({-1, 300})},
                                                                     {"weight", Tensor::Vector<float>({1.5F})},
                                                                     {"word", Tensor::Vector<std::string>({"red"})}});
  return {example, Record(example) + Record("") + Record(example)};
}

void ReadCsv(std::string_view input) {
  ForEachRow(PutScratch("rows.csv", input), [](std::span<const TensorSource> values) { ReadAsEveryKind(values); });
}

Inputs CsvSeeds() {
  return {"id,x,word\n1,\"[[1, 2], [3, 4]]\",red\n2,-1.5e3,\"two\n\"\"lines\"\"\"\n",
          "\xef\xbb\xbf;x;ok\r\n0;nan;TRUE\r\n\r\n1;inf;False", "a\tb\n18446744073709551615\t{\"b64\": \"//4=\"}\n"};
}

void ReadWav(std::string_view input) { EncodeWav(DecodeWav(input)); }

Inputs WavSeeds() {
  const std::string wav = EncodeWav({Tensor::Vector<float>({0.5F, -1, 0.25F, 0}).Reshaped({2, 2}), 8000});
  return {wav, std::string(wav).insert(36, "LIST\3\0\0\0abc\0"s)};
}

void ReadPicture(std::string_view input) { DecodePicture(input, input.size() % 2 == 0 ? 3 : 1); }

Inputs PictureSeeds() {
  Inputs seeds = {FileContent("testdata/data/exif8.jpg"), FileContent("testdata/data/deep.tiff")};
  for (const std::string& name : ListFolder("testdata/data/pictures"))
    seeds.push_back(FileContent("testdata/data/pictures/" + name));
  return seeds;
}

void ReadTokenizer(std::string_view input) {
  constexpr std::string_view kTexts[] = {"", "The cat's  <mask> sat, 12 times!\n",
                                         "Café 中文 [SEP]\u0301\t🙂 <s>"};
  const Tokenizer tokenizer(input);
  for (const std::string_view text : kTexts) {
    Accepts([&] { tokenizer.Encode(text, std::nullopt, tokenizer.longest()); });
    Accepts([&] { tokenizer.Encode(text, kTexts[1], std::ssize(input) % 12); });
  }
}

Inputs TokenizerSeeds() { return {FileContent("testdata/data/bpe.json"), FileContent("testdata/data/wordpiece.json")}; }

// As the source of a job's items, and as a model, whose files must all be plain ones inside its folder.
void ReadArchive(std::string_view input) {
  namespace fs = std::filesystem;
  const std::optional<ArchiveFormat> format = IdentifyArchive(input);
  Require(format.has_value(), "it is no archive");
  Accepts([&] {
    std::set<FileIdentity> read;
    const FileList list = ListSource(PutScratch("items.tar", input), read);
    for (const ListedFile& file : list.files) Accepts([&] { FileStream(list.PathOf(file), file).ReadWhole(); });
  });
  const size_t neighbours = ListFolder(ScratchFolder()).size();
  {
    UnpackedArchive unpacked;
    unpacked.Unpack("model", input, *format);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(unpacked.folder())) {
      if (entry.is_symlink() || entry.is_other()) Fail(ErrorKind::kInternal, "a link or device was unpacked");
    }
  }
  if (ListFolder(ScratchFolder()).size() != neighbours) Fail(ErrorKind::kInternal, "a member left its folder");
}

Inputs ArchiveSeeds() {
  const std::string packed = "testdata/data/items.tar.gz";
  const auto tar = Decompressed(std::make_unique<FileStream>(packed, ListFile("", packed)), Compression::kGzip);
  return {tar->ReadToEnd(), FileContent(packed), FileContent("testdata/data/items.tar.zst"),
          FileContent("testdata/data/items.zip"),
          EncodeZip({{"m/saved_model.pb", "a"}, {"m/variables/variables.index", "b"}, {"__MACOSX/._m", ""}})};
}

constexpr FuzzTarget kTargets[] = {
    {"import", ImportGraph, GraphSeeds},
    {"checkpoint", ReadCheckpoint, CheckpointSeeds},
    {"tfjs", ReadTfjs, TfjsSeeds},
    {"scoped", ReadScoped, ScopedSeeds, MutateJson},
    {"numpy", ReadNumPy, NumPySeeds},
    {"tfrecord", ReadTfRecords, TfRecordSeeds},
    {"csv", ReadCsv, CsvSeeds},
    {"wav", ReadWav, WavSeeds},
    {"picture", ReadPicture, PictureSeeds},
    {"tokenizer", ReadTokenizer, TokenizerSeeds, MutateJson},
    {"archive", ReadArchive, ArchiveSeeds, MutateTar},
};

}  // namespace

std::span<const FuzzTarget> ReaderTargets() { return kTargets; }

}  // namespace tensorctl
