#include "lib/sources/files.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <map>
#include <utility>

#include "lib/base/text.h"
#include "lib/base/warnings.h"
#include "lib/codecs/compression.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/text_file.h"

namespace tensorctl {
namespace {

// A file that is neither tensors nor media is of use only as one string.
TensorSource WholeFileSource(const std::string& path, const Bytes& file, bool may_be_lines) {
  Require(!RowFormatOfName(path) && !RowFormatOfContent(file.view),
          "it is a file of rows, among files that are not; name such files alone, or with a glob");
  Require(!HasExtension(path, {".xlsx", ".xls", ".ods"}), "it is a workbook; save the sheet as CSV");
  return {"", [=](DType dtype) {
            Require(dtype == DType::kString, "it is not .npy, .npz, JSON, an image, audio or a table{}",
                    may_be_lines ? "; --lines makes each line an item" : "");
            const Bytes text = AsUtf8(file);
            if (WithoutCompressionSuffix(path) != path || file.view.starts_with("\x1f\x8b")) {
              WarnOnce(
                  fmt::format("{} is compressed, and is fed as it is; --lines makes each of its lines an item", path),
                  "compressed");
            } else if (!IsUtf8(text.view)) {
              if (HasExtension(path, {".txt", ".text", ".md", ".html"})) WarnOfLegacyEncoding(path);
            } else if (may_be_lines && Trimmed(text.view).find_first_of("\r\n") != std::string_view::npos) {
              WarnOnce(fmt::format("all of {} is one string; --lines makes each line an item", path), "one string");
            }
            return Tensor::Scalar(std::string(text.view));
          }};
}

class FileBlock : public ItemBlock {
 public:
  FileBlock(std::shared_ptr<const FileList> list, Preprocessing preprocessing)
      : list_(std::move(list)), preprocessing_(std::move(preprocessing)), hashes_(list_->files.size()) {}

  const FileList& list() const { return *list_; }

  std::vector<TensorSource> Open(int64_t row) const override {
    const std::string path = list_->PathOf(list_->files[row]);
    const Bytes file = Read(row);
    if (IsNpy(file.view) || HasTensorExtension(path)) return OpenTensorBytes(file, path);
    if (IsMedia(file.view) && !RowFormatOfName(path)) return {MediaSource(file, preprocessing_)};
    const bool is_part = std::filesystem::path(path).filename().native().starts_with("part-");
    return {WholeFileSource(path, file, list_->files.size() == 1 || is_part)};
  }

  uint64_t Meaning(int64_t row) const override {
    try {
      if (hashes_[row] == 0) Read(row);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
    }
    return hashes_[row];
  }

  bool LacksBatchAxis(int64_t row) const override { return !HasTensorExtension(list_->files[row].name); }

 private:
  Bytes Read(int64_t row) const {
    const ListedFile& listed = list_->files[row];
    Require(!listed.name.empty(), "one of the sources has no file of that stem");
    Bytes file = FileStream(list_->PathOf(listed), listed).ReadWhole();
    hashes_[row] = Fingerprint64(file.view);
    return file;
  }

  std::shared_ptr<const FileList> list_;
  Preprocessing preprocessing_;
  mutable std::vector<std::atomic<uint64_t>> hashes_;  // 0 until the file has been read.
};

class Files : public ItemSource {
 public:
  explicit Files(std::shared_ptr<const FileBlock> block)
      : block_(std::move(block)), count_(std::ssize(block_->list().files)) {}

  std::optional<Item> Next() override {
    if (next_ == count_) return std::nullopt;
    const int64_t row = next_++;
    return Item{.name = block_->list().files[row].name, .block = block_, .row = row};
  }

  double progress() const override { return static_cast<double>(next_) / static_cast<double>(count_); }

 private:
  std::shared_ptr<const FileBlock> block_;
  int64_t count_;
  int64_t next_ = 0;
};

}  // namespace

std::unique_ptr<ItemSource> OpenFiles(std::shared_ptr<const FileList> list, const SourceOptions& options) {
  if (options.has_lines) WarnOnce("--lines does not apply to these files, which are an item each", "--lines");
  return std::make_unique<Files>(std::make_shared<FileBlock>(std::move(list), options.preprocessing));
}

void AlignByStem(std::vector<FileList>& lists) {
  std::map<std::string, std::vector<ListedFile>> by_stem;
  for (size_t k = 0; k < lists.size(); ++k) {
    for (const ListedFile& file : std::exchange(lists[k].files, {})) {
      std::filesystem::path path = file.name;
      const std::string stem = lists[k].folder.empty() ? path.stem() : path.replace_extension();
      ListedFile& slot = by_stem.try_emplace(stem, lists.size()).first->second[k];
      Require(slot.name.empty(), "{} and {} have the same stem, so they cannot be paired with other files", slot.name,
              file.name);
      slot = file;
    }
  }
  for (auto& [stem, files] : by_stem) {
    for (size_t k = 0; k < lists.size(); ++k) lists[k].files.push_back(std::move(files[k]));
  }
}

}  // namespace tensorctl
