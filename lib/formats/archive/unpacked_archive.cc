#include "lib/formats/archive/unpacked_archive.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "lib/base/input_file.h"
#include "lib/base/memory_limit.h"
#include "lib/base/place.h"
#include "lib/base/shown_paths.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

constexpr int kMostArchiveEntries = 1 << 16;
constexpr size_t kDeepestArchiveMember = 32;

std::vector<std::string_view> PartsOfMemberName(std::string_view name) {
  std::vector<std::string_view> parts = SplitText(name, '/');
  Require(!name.starts_with('/') && std::ranges::count(parts, "..") == 0, "its path leads outside the archive");
  std::erase_if(parts, [](std::string_view part) { return part.empty() || part == "."; });
  Require(parts.size() <= kDeepestArchiveMember, "its path is {} deep, and the limit is {}", parts.size(),
          kDeepestArchiveMember);
  return parts;
}

// What macOS adds. "._model.pb" would pass for a second model.
bool IsFinderMetadata(std::string_view part) {
  return part == "__MACOSX" || part == ".DS_Store" || part.starts_with("._");
}

}  // namespace

UnpackedArchive::~UnpackedArchive() {
  files_.clear();
  while (!folders_.empty()) folders_.pop_back();
}

// Not mkdtemp: a signal could come before its folder is known to be temporary.
void UnpackedArchive::MakeRoot() {
  const std::string parent = FolderForTemporaryFiles();
  std::random_device random;
  folders_.emplace_back(fmt::format("{}/.tensorctl-{:08x}{:08x}", parent, random(), random()));
  if (mkdir(folder().c_str(), 0700) != 0) {
    Fail(ErrorKind::kResource, "cannot unpack it in {}: {}; set TMPDIR to another folder", parent,
         std::strerror(errno));
  }
}

void UnpackedArchive::CountEntry() {
  Require(++entry_count_ <= kMostArchiveEntries, "the archive is past the limit of {} files and folders",
          kMostArchiveEntries);
}

std::string UnpackedArchive::MakeSubfolders(std::span<const std::string_view> parts) {
  std::string path = folder();
  for (const std::string_view part : parts) {
    path += fmt::format("/{}", part);
    if (folder_paths_.contains(path)) continue;
    CountEntry();
    Require(!PathExists(path), "the archive has both a file and a folder named {}", part);
    folder_paths_.insert(folders_.emplace_back(path).path());
    if (mkdir(path.c_str(), 0700) != 0) FailToWrite(path);
  }
  return path;
}

void UnpackedArchive::Add(const ArchiveMember& member, ArchiveReader& reader) {
  const std::vector<std::string_view> parts = PartsOfMemberName(member.name);
  Require(member.kind != ArchiveMember::kLink, "it is a link, and only files and folders are unpacked");
  Require(member.kind != ArchiveMember::kSpecial, "it is a pipe or device, and only files and folders are unpacked");
  CountEntry();
  // A folder is made for the first file in it.
  if (member.kind == ArchiveMember::kFolder || std::ranges::any_of(parts, IsFinderMetadata)) {
    while (!reader.NextBlock().empty()) continue;
    return;
  }
  Require(!parts.empty(), "it is a file with no name");
  const std::string path = fmt::format("{}/{}", MakeSubfolders(std::span(parts).first(parts.size() - 1)), parts.back());
  OutputFile& file = files_.emplace_back(path, path);
  RequireMemory(unpacked_size_ + member.size);  // The folder for temporary files may well be in memory.
  for (std::string_view block = reader.NextBlock(); !block.empty(); block = reader.NextBlock()) {
    unpacked_size_ += block.size();
    RequireMemory(unpacked_size_);
    file.Write(block);
  }
  file.Close();
}

void UnpackedArchive::Unpack(const std::string& name, std::string_view file, ArchiveFormat format) {
  ArchiveReader reader(file, format);
  MakeRoot();
  ShowPathAs(folder(), name);
  try {
    while (const std::optional<ArchiveMember> member = reader.NextMember())
      At(member->name, [&] { Add(*member, reader); });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kResource) throw;
    Fail(ErrorKind::kResource, "{} (it is unpacked in {}, which TMPDIR sets)", error.what(), ParentFolder(folder()));
  }
}

}  // namespace tensorctl
