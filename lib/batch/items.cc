// Sets of files, one item each, and several sources side by side.
#include "lib/batch/items.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/batch/descriptor.h"
#include "lib/codecs/hash.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

struct FileList {
  std::string folder;  // Empty, or ending in a slash. The names are relative to it.
  std::vector<std::string> names;
};

// Hidden files and folders are left out, and so are pipes and devices, whose reading may never end. Links to folders
// are not followed, since they may form a loop.
FileList ListRecursively(const std::string& folder) {
  FileList files{folder.ends_with('/') ? folder : folder + '/'};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(files.folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string& path = entry->path().native();
    std::error_code broken_link;  // It stays in the list, and is reported as an item.
    if (path[path.rfind('/') + 1] == '.') {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(broken_link) && !entry->is_other(broken_link)) {
      files.names.push_back(path.substr(files.folder.size()));
    }
  }
  Require(!error, "cannot list it: {}", error.message());
  std::ranges::sort(files.names);
  return files;
}

FileList MatchGlob(const std::string& pattern) {
  glob_t matches{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&matches, globfree);
  FileList files;
  if (glob(pattern.c_str(), GLOB_NOSORT | GLOB_MARK, nullptr, &matches) == 0)
    files.names.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  std::erase_if(files.names, [](const std::string& name) {
    std::error_code broken_link;
    return name.ends_with('/') || fs::is_other(name, broken_link);
  });
  std::ranges::sort(files.names);
  return files;
}

FileList ReadList(const std::string& path) {
  FileList files;
  const Bytes list = MapFile(path);
  for (std::string_view line : SplitText(WithoutByteOrderMark(list.view), '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!Trimmed(line).empty()) files.names.emplace_back(line);
  }
  std::vector<std::string_view> sorted(files.names.begin(), files.names.end());
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) Fail("it lists {} twice", *twice);
  return files;
}

FileList FilesOf(const std::string& source) {
  if (source == "-" || (PathExists(source) && !IsFolder(source))) return {.names = {source}};
  return At(source, [&] {
    FileList files = IsFolder(source)          ? ListRecursively(source)
                     : source.starts_with('@') ? ReadList(source.substr(1))
                                               : MatchGlob(source);
    Require(!files.names.empty(), "no file was found there");
    return files;
  });
}

bool HoldsRows(const std::string& source, const FileList& files) {
  const bool is_named_alone = files.folder.empty() && files.names[0] == source;
  return (is_named_alone && (source == "-" || source.ends_with(".npy"))) || std::ranges::all_of(files.names, IsRowFile);
}

// A file that is neither tensors nor media, such as text, is of use only as bytes.
std::vector<TensorSource> OpenFile(const std::string& path, const std::shared_ptr<const PixelOptions>& pixels) {
  const Bytes file = ReadSmallFile(path);
  if (IsNpy(file.view) || HasTensorExtension(path)) return OpenTensorBytes(file);
  return {{"",
           [file, pixels](DType dtype) {
             Require(dtype == DType::kString || IsMedia(file.view),
                     "it is not .npy, .npz, .json, an image or a WAV file");
             return MediaTensor(file.view, dtype, *pixels);
           },
           nullptr, IsPlainImage(file.view, *pixels)}};
}

Item Missing(std::string name, const std::string& message) {
  return {.name = std::move(name), .open = [message]() -> std::vector<TensorSource> { Fail("{}", message); }};
}

class Files : public ItemSource {
 public:
  Files(FileList files, const PixelOptions& pixels)
      : files_(std::move(files)), pixels_(std::make_shared<PixelOptions>(pixels)) {}

  std::optional<Item> Next() override {
    if (next_ == files_.names.size()) return std::nullopt;
    const std::string& name = files_.names[next_++];
    if (name.empty()) return Missing("", "one of the sources has no file of that stem");
    const bool is_media = !HasTensorExtension(name);
    return Item{.name = name,
                .lacks_batch_axis = is_media,
                .may_be_image = is_media,
                .open = [path = files_.folder + name, pixels = pixels_] { return OpenFile(path, pixels); }};
  }

  double progress() const override { return static_cast<double>(next_) / static_cast<double>(files_.names.size()); }

 private:
  FileList files_;
  std::shared_ptr<const PixelOptions> pixels_;
  size_t next_ = 0;
};

// Puts the lists in one order, with an empty name where a list lacks a stem that another has. The stem of a
// file in a folder includes its subfolders.
void AlignByStem(std::vector<FileList>& lists) {
  std::map<std::string, std::vector<std::string>> by_stem;
  for (size_t k = 0; k < lists.size(); ++k) {
    for (const std::string& name : std::exchange(lists[k].names, {})) {
      const std::string stem = lists[k].folder.empty() ? fs::path(name).stem() : fs::path(name).replace_extension();
      std::string& slot = by_stem.try_emplace(stem, lists.size()).first->second[k];
      Require(slot.empty(), "{} and {} have the same stem, so they cannot be paired with other files", slot, name);
      slot = name;
    }
  }
  for (auto& [stem, names] : by_stem) {
    for (size_t k = 0; k < lists.size(); ++k) lists[k].names.push_back(std::move(names[k]));
  }
}

// Of several values, the input takes the one that has its name. An id goes along with it.
void AppendForInput(const std::string& input, std::vector<TensorSource> values, std::vector<TensorSource>& all) {
  if (values.size() == 1 && !input.empty()) values[0].name = input;
  Require(input.empty() || std::ranges::count(values, input, &TensorSource::name) > 0, "it has no value named {}",
          input);
  for (TensorSource& value : values) {
    const bool is_first_id = value.name == "id" && std::ranges::count(all, value.name, &TensorSource::name) == 0;
    if (input.empty() || value.name == input || is_first_id) all.push_back(std::move(value));
  }
}

class SideBySide : public ItemSource {
 public:
  SideBySide(std::vector<SourceArgument> arguments, std::vector<std::unique_ptr<ItemSource>> sources)
      : arguments_(std::make_shared<std::vector<SourceArgument>>(std::move(arguments))), sources_(std::move(sources)) {}

  std::optional<Item> Next() override {
    Item joined;
    std::vector<Item> parts;
    for (size_t k = 0; k < sources_.size(); ++k) {
      std::optional<Item> part = sources_[k]->Next();
      Require(k == 0 || part.has_value() == !parts.empty(), "{} and {} have different numbers of rows",
              (*arguments_)[0].source, (*arguments_)[k].source);
      if (!part) continue;
      if (joined.name.empty())
        joined = {part->name, joined.content, part->line, part->lacks_batch_axis, part->may_be_image};
      joined.content = JoinFingerprints(joined.content, part->content);
      parts.push_back(std::move(*part));
    }
    if (parts.empty()) return std::nullopt;
    joined.open = [arguments = arguments_, parts = std::move(parts)] {
      std::vector<TensorSource> values;
      for (size_t k = 0; k < parts.size(); ++k) AppendForInput((*arguments)[k].input, parts[k].open(), values);
      return values;
    };
    return joined;
  }

  double progress() const override { return sources_[0]->progress(); }
  bool may_block() const override { return std::ranges::any_of(sources_, &ItemSource::may_block); }

 private:
  std::shared_ptr<const std::vector<SourceArgument>> arguments_;
  std::vector<std::unique_ptr<ItemSource>> sources_;
};

}  // namespace

std::unique_ptr<ItemSource> OpenItems(const std::vector<SourceArgument>& arguments, const PixelOptions& pixels) {
  std::vector<FileList> lists;
  std::vector<std::unique_ptr<ItemSource>> sources;
  for (const SourceArgument& argument : arguments) {
    FileList files = FilesOf(argument.source);
    if (HoldsRows(argument.source, files)) {
      for (std::string& name : files.names) name.insert(0, files.folder);
      sources.push_back(OpenRows(std::move(files.names)));
    } else {
      lists.push_back(std::move(files));
    }
  }
  if (!sources.empty() && !lists.empty()) Fail(ErrorKind::kUsage, "--each cannot pair files with rows");
  if (lists.size() > 1) AlignByStem(lists);
  for (FileList& files : lists) sources.push_back(std::make_unique<Files>(std::move(files), pixels));
  if (arguments.size() == 1 && arguments[0].input.empty()) return std::move(sources[0]);
  return std::make_unique<SideBySide>(arguments, std::move(sources));
}

}  // namespace tensorctl
