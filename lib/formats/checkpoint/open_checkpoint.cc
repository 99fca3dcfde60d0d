#include "lib/formats/checkpoint/open_checkpoint.h"

#include <algorithm>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/tensor_proto.h"
#include "lib/codecs/text_file.h"
#include "lib/codecs/wire.h"
#include "lib/formats/checkpoint/bundle.h"
#include "lib/formats/checkpoint/sliced.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/formats/identify.h"
#include "lib/formats/proto/transcode.h"

namespace tensorctl {
namespace {

// A V1 file is a table whose first value lists the tensors, and whose others each hold a slice of one.
enum ValueField { kListing = 1, kSavedSlice = 2 };
enum ListingField { kListedTensor = 1 };
enum ListedTensorField { kListedName = 1, kListedShape = 2, kListedDType = 3 };
enum SavedSliceField { kSliceName = 1, kSliceBox = 2, kSliceTensor = 3 };
enum StateField { kLatestPath = 1 };

void AddV1Value(const Bytes& value, SlicedCheckpoint& checkpoint) {
  for (const WireField& field : WireFields(FindView(value.view, kListing))) {
    if (field.number != kListedTensor) continue;
    const std::string_view listed = field.View();
    checkpoint.AddEntry(FindView(listed, kListedName), {static_cast<DType>(FindInt(listed, kListedDType)),
                                                        DecodeShape(FindView(listed, kListedShape))});
  }
  const std::string_view slice = FindView(value.view, kSavedSlice);
  const auto entry = checkpoint.entries().find(FindView(slice, kSliceName));
  if (slice.empty() || entry == checkpoint.entries().end()) return;
  checkpoint.AddPiece(entry->first, DecodeBox(FindView(slice, kSliceBox)),
                      [value, slice, dtype = entry->second.dtype](const Shape& shape) {
                        const Constant saved = DecodeConstant(FindView(slice, kSliceTensor), value, dtype);
                        Require(saved.dtype == dtype && saved.elements.size() == shape.size(),
                                "it is damaged: a slice does not hold the {} {} that it should", dtype, shape);
                        return saved.elements.Reshaped(shape);
                      });
}

// The length of `path` without a suffix that matches `pattern`, in which # is a digit or a glob's ?.
size_t LengthWithout(std::string_view path, std::string_view pattern) {
  const auto matches = [](char c, char wanted) {
    return wanted == '#' ? c == '?' || (c >= '0' && c <= '9') : c == wanted;
  };
  const size_t length = path.size() - std::min(path.size(), pattern.size());
  return std::ranges::equal(path.substr(length), pattern, matches) ? length : path.size();
}

constexpr std::string_view kV1ShardSuffix = "-#####-of-#####";
constexpr std::string_view kV2ShardSuffix = ".data-#####-of-#####";

std::string_view BaseName(std::string_view path) { return path.substr(path.find_last_of("/\\") + 1); }

std::vector<std::string> V1Files(const std::string& prefix) {
  if (IsRegularFile(prefix)) return {prefix};
  std::vector<std::string> files;
  for (const std::string& name : ListFolder(ParentFolder(prefix))) {
    const size_t length = LengthWithout(name, kV1ShardSuffix);
    if (length < name.size() && name.substr(0, length) == BaseName(prefix) &&
        IsRegularFile(prefix + name.substr(length)))
      files.push_back(prefix + name.substr(length));
  }
  return files;
}

bool IsBundle(const std::string& prefix) { return IsRegularFile(prefix + std::string(kBundleIndexSuffix)); }

std::string FindPrefix(const std::string& path) {
  if (IsBundle(path)) return path;
  for (std::string_view suffix : {kBundleIndexSuffix, std::string_view(".meta"), kV2ShardSuffix, kV1ShardSuffix}) {
    std::string prefix = path.substr(0, LengthWithout(path, suffix));
    if (prefix != path) return IsBundle(prefix) || (suffix != kV2ShardSuffix && !V1Files(prefix).empty()) ? prefix : "";
  }
  return V1Files(path).empty() ? "" : path;
}

// The path in the file is often that of the training machine, so only its last part is believed.
std::string FollowStateFile(const std::string& path) {
  const Bytes file = MapFile(path);
  if (IsTable(file.view)) return path;
  const std::string state =
      At(path, [&] { return TextToWire("CheckpointState", AsUtf8(file).view, UnknownFields::kSkip); });
  return FindPrefix(fmt::format("{}/{}", ParentFolder(path), BaseName(FindView(state, kLatestPath))));
}

std::string FindInFolder(const std::string& folder) {
  if (const std::string state = folder + "/checkpoint"; IsRegularFile(state)) {
    if (std::string prefix = FollowStateFile(state); !prefix.empty()) return prefix;
  }
  if (IsBundle(folder + "/variables/variables")) return folder + "/variables/variables";
  std::vector<std::string> indexes = ListFolder(folder);
  std::erase_if(indexes, [](const std::string& name) { return !name.ends_with(kBundleIndexSuffix); });
  return indexes.size() == 1 ? FindPrefix(folder + '/' + indexes[0]) : "";
}

}  // namespace

std::string FindCheckpoint(const std::string& path) {
  if (IsBundle(path)) return path;
  if (IsFolder(path)) return FindInFolder(path);
  return BaseName(path) == "checkpoint" && IsRegularFile(path) ? FollowStateFile(path) : FindPrefix(path);
}

std::vector<std::string> CheckpointTables(const std::string& prefix) {
  std::vector<std::string> tables = V1Files(prefix);
  if (IsBundle(prefix)) tables.push_back(prefix + std::string(kBundleIndexSuffix));
  return tables;
}

std::shared_ptr<const Checkpoint> OpenCheckpoint(const std::string& path, CheckpointFormat preferred) {
  const std::string prefix = FindCheckpoint(path);
  Require(!prefix.empty(), "{}: there is no checkpoint there; one is PREFIX.index with its data files, or a V1 file",
          path);
  if (IsBundle(prefix) && (preferred == CheckpointFormat::kV2 || V1Files(prefix).empty())) return OpenBundle(prefix);
  auto checkpoint = std::make_shared<SlicedCheckpoint>(prefix);
  for (const std::string& name : V1Files(prefix)) {
    const Bytes file = MapFile(name);
    At(name, [&] {
      RefuseStandIn(file.view);
      ForEachTableEntry(file, [&](std::string_view /*key*/, const Bytes& value) { AddV1Value(value, *checkpoint); });
    });
  }
  return checkpoint;
}

}  // namespace tensorctl
