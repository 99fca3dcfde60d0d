#include "lib/sources/sources.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/base/warnings.h"
#include "lib/codecs/hash.h"
#include "lib/sources/files.h"
#include "lib/sources/listing.h"

namespace tensorctl {
namespace {

// What datasets have beside their rows.
bool DescribesDataset(const ListedFile& file) {
  const std::string name = LowerCase(std::filesystem::path(file.name).filename());
  return name.starts_with("readme") || name.starts_with("license") || name == "dataset_info.json" ||
         name == "features.json" || HasExtension(name, {".labels.txt", ".crc"});
}

// If it does, it is left with nothing but its files of rows.
bool HoldsRows(const std::string& source, FileList& list, const SourceOptions& options) {
  if (list.folder.empty() && list.files[0].name == source)
    return At(source, [&] { return RowFormatOf(list, list.files[0], options, true).has_value(); });
  bool has_rows = false;
  std::vector<std::string> others;
  for (const ListedFile& file : list.files) {
    if (DescribesDataset(file) && !RowFormatOfName(file.name)) {
      others.push_back(file.name);
    } else if (RowFormatOf(list, file, options, false)) {
      has_rows = true;
    } else if (!file.is_regular() || file.stamp.size > 0) {
      return false;
    }
  }
  if (!has_rows || others.empty()) return has_rows;
  NoteOnce(fmt::format("{}: these have no rows, and are passed over: {}", source, JoinNames(others, 4)));
  std::erase_if(list.files,
                [](const ListedFile& file) { return DescribesDataset(file) && !RowFormatOfName(file.name); });
  return true;
}

struct PairedBlock : ItemBlock {
  std::vector<TensorSource> Open(int64_t /*row*/) const override {
    std::vector<TensorSource> values;
    for (const Item& item : items) std::ranges::move(item.Open(), std::back_inserter(values));
    return values;
  }

  uint64_t Meaning(int64_t /*row*/) const override {
    uint64_t hash = 0;
    for (const Item& item : items) hash = JoinFingerprints(hash, item.block->Meaning(item.row));
    return hash;
  }

  std::span<const Item> parts() const override { return items; }

  std::vector<Item> items;
};

class SideBySide : public ItemSource {
 public:
  SideBySide(std::span<const SourceArgument> arguments, std::vector<std::unique_ptr<ItemSource>> sources)
      : arguments_(arguments), sources_(std::move(sources)) {}

  std::optional<Item> Next() override {
    std::optional<Item> joined = NextOf(0);
    if (sources_.size() == 1) {
      if (joined) joined->content = JoinFingerprints(0, joined->content);
      return joined;
    }
    const auto block = std::make_shared<PairedBlock>();
    if (joined) block->items.push_back(*joined);
    for (size_t k = 1; k < sources_.size(); ++k) {
      std::optional<Item> part = NextOf(k);
      Require(part.has_value() == joined.has_value(), "{} and {} have different numbers of rows", arguments_[0].source,
              arguments_[k].source);
      if (part) block->items.push_back(std::move(*part));
    }
    if (!joined) return std::nullopt;
    *joined = {.line = joined->line, .block = block};
    for (const Item& part : block->items) {
      if (joined->name.empty()) joined->name = part.name;
      joined->content = JoinFingerprints(joined->content, part.content);
    }
    return joined;
  }

  double progress() const override { return sources_[0]->progress(); }
  bool may_block() const override { return std::ranges::any_of(sources_, &ItemSource::may_block); }
  bool is_idle() const override { return std::ranges::any_of(sources_, &ItemSource::is_idle); }

 private:
  std::optional<Item> NextOf(size_t k) {
    std::optional<Item> item = sources_[k]->Next();
    if (item && !arguments_[k].input.empty()) item->input = &arguments_[k].input;
    return item;
  }

  std::span<const SourceArgument> arguments_;
  std::vector<std::unique_ptr<ItemSource>> sources_;
};

}  // namespace

Sources::Sources(std::vector<SourceArgument> arguments, SourceOptions options)
    : arguments_(std::move(arguments)), options_(std::move(options)) {
  options_.is_paired = arguments_.size() > 1;
  std::vector<FileList> lists;
  for (const SourceArgument& argument : arguments_) {
    const bool holds_rows =
        HoldsRows(argument.source, lists.emplace_back(ListSource(argument.source, files_)), options_);
    if (lists.size() > 1 && holds_rows != has_rows_) Fail(ErrorKind::kUsage, "--each cannot pair files with rows");
    has_rows_ = holds_rows;
  }
  if (!has_rows_ && lists.size() > 1) AlignByStem(lists);
  for (FileList& list : lists) lists_.push_back(std::make_shared<const FileList>(std::move(list)));
}

std::unique_ptr<ItemSource> Sources::Open() const {
  std::vector<std::unique_ptr<ItemSource>> sources(lists_.size());
  for (size_t k = 0; k < sources.size(); ++k) sources[k] = (has_rows_ ? OpenRows : OpenFiles)(lists_[k], options_);
  if (arguments_.size() == 1 && arguments_[0].input.empty()) return std::move(sources[0]);
  return std::make_unique<SideBySide>(arguments_, std::move(sources));
}

bool Sources::can_be_opened_again() const {
  return !has_rows_ || std::ranges::all_of(lists_, [](const auto& list) {
    return std::ranges::all_of(list->files, &ListedFile::is_regular);
  });
}

}  // namespace tensorctl
