#include "lib/sources/listing.h"

#include <fcntl.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/compression.h"
#include "lib/codecs/text_file.h"
#include "lib/codecs/zip.h"
#include "lib/formats/archive/archive_reader.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

// What Spark, Hadoop, Windows and macOS leave among people's files. Cameras start names with an underscore too.
bool IsBookkeeping(std::string_view name) {
  constexpr std::string_view kNames[] = {"_SUCCESS", "_metadata", "_common_metadata", "_temporary",
                                         "_logs",    "__MACOSX",  "Thumbs.db",        "desktop.ini"};
  return std::ranges::count(kNames, name) > 0 || name.starts_with("_started_") || name.starts_with("_committed_");
}

std::vector<std::string> MatchGlob(const std::string& pattern) {
  glob_t matches{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&matches, globfree);
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), GLOB_NOSORT | GLOB_MARK, nullptr, &matches) == 0)
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  std::erase_if(paths, [](const std::string& path) {
    std::error_code broken_link;
    return path.ends_with('/') || fs::is_other(path, broken_link) || IsBookkeeping(path.substr(path.rfind('/') + 1));
  });
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::string> ReadList(const std::string& path) {
  std::vector<std::string> paths;
  const Bytes list = AsUtf8(MapFile(path));
  if (!IsUtf8(list.view)) WarnOfLegacyEncoding(path);
  for (std::string_view line : SplitText(list.view, list.view.find('\n') == std::string_view::npos ? '\r' : '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!Trimmed(line).empty()) paths.emplace_back(line);
  }
  std::vector<std::string_view> sorted(paths.begin(), paths.end());
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) Fail("it lists {} twice", *twice);
  return paths;
}

// By name, since many formats are zip archives inside.
bool IsArchiveName(std::string_view path) {
  return HasExtension(WithoutCompressionSuffix(path), {".tar", ".tgz", ".tzst", ".zip"});
}

// Empty for a member that a folder's listing would leave out.
std::string MemberPath(std::string_view name) {
  std::string path;
  for (const std::string_view part : SplitText(name, '/')) {
    if (part.empty() || part == ".") continue;
    if ((part.starts_with('.') && part != "..") || IsBookkeeping(part)) return "";
    path.append(path.empty() ? "" : "/").append(part);
  }
  return path;
}

// In order of name, each after `prefix`. A member of a plain tar is read where it lies; any other is copied to
// `copies`, a temporary file.
void AppendMembers(const std::string& path, const std::string& prefix, std::shared_ptr<MemberStore>& copies,
                   std::vector<ListedFile>& files) {
  const Bytes archive = MapFile(path);
  const ArchiveFormat format = IsZip(archive.view)   ? ArchiveFormat::kZip
                               : IsTar(archive.view) ? ArchiveFormat::kTar
                                                     : ArchiveFormat::kCompressedTar;
  std::shared_ptr<MemberStore> in_place;
  if (format == ArchiveFormat::kTar && IsRegularFile(path))
    in_place = std::make_shared<MemberStore>(MemberStore{std::make_shared<Descriptor>(path, O_RDONLY), StampOf(path)});
  std::map<std::string, ListedFile> members;  // A later one replaces an earlier, as it does in unpacking.
  ArchiveReader reader(archive.view, format);
  while (const std::optional<ArchiveMember> member = reader.NextMember()) {
    const std::string name = MemberPath(member->name);
    if (name.empty() || member->kind == ArchiveMember::kFolder || member->kind == ArchiveMember::kSpecial) continue;
    ListedFile& file = members[name];
    file = {prefix + name, {.size = member->size}, in_place, member->offset.value_or(0)};
    if (!in_place || !member->offset) {
      if (!copies) copies = std::make_shared<MemberStore>(MemberStore{Descriptor::Temporary()});
      file.store = copies;
      file.offset = copies->file->size();
      for (std::string_view block = reader.NextBlock(); !block.empty(); block = reader.NextBlock())
        copies->file->Write(block);
      file.stamp.size = copies->file->size() - file.offset;
    }
    if (member->kind == ArchiveMember::kLink) file.offset = -1;
  }
  RequireMappedFilesUnchanged();
  for (auto& [name, file] : members) files.push_back(std::move(file));
}

FileList ListNamed(const std::string& source, std::set<FileIdentity>& read) {
  const bool is_folder = source != "-" && IsFolder(source);
  const bool is_file = source == "-" || (!is_folder && PathExists(source));
  const bool is_list = !is_folder && !is_file && source.starts_with('@');
  FileList list{is_folder && !source.ends_with('/') ? source + '/' : is_folder ? source : ""};
  std::vector<std::string> names = is_file     ? std::vector{source}
                                   : is_folder ? PathsInFolder(list.folder)
                                   : is_list   ? ReadList(source.substr(1))
                                               : MatchGlob(source);
  if (is_list) read.insert(ListFile("", source.substr(1)).stamp.identity);
  const bool has_archives = std::ranges::all_of(names, IsArchiveName);
  std::shared_ptr<MemberStore> copies;
  for (std::string& name : names) {
    ListedFile file = ListFile(list.folder, std::move(name));
    read.insert(file.stamp.identity);
    if (!has_archives) {
      list.files.push_back(std::move(file));
    } else if (is_file) {
      AppendMembers(source, "", copies, list.files);
      list.folder = source + '/';
    } else {
      At(file.name, [&] { AppendMembers(list.PathOf(file), file.name + '/', copies, list.files); });
    }
  }
  return list;
}

}  // namespace

std::vector<std::string> PathsInFolder(const std::string& folder) {
  const std::string root = folder.ends_with('/') ? folder : folder + '/';
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end; entry.increment(error)) {
    const std::string& path = entry->path().native();
    const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
    std::error_code broken_link;  // It stays in the list, and is reported as an item.
    if (name.starts_with('.') || IsBookkeeping(name)) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(broken_link) && !entry->is_other(broken_link)) {
      paths.push_back(path.substr(root.size()));
    }
  }
  Require(!error, "cannot list it: {}", error.message());
  std::ranges::sort(paths);
  return paths;
}

FileList ListSource(const std::string& source, std::set<FileIdentity>& read) {
  return At(source, [&] {
    FileList list = ListNamed(source, read);
    Require(!list.files.empty(), "no file was found there");
    return list;
  });
}

}  // namespace tensorctl
