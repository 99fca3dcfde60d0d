#include "lib/base/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "lib/base/error.h"
#include "lib/base/file_stamp.h"
#include "lib/base/poison.h"

namespace tensorctl {
namespace {

[[noreturn]] void FailToRead(const std::string& path) {
  Fail(errno == ENOMEM ? ErrorKind::kResource : ErrorKind::kBadInput, "{}: {}", path, std::strerror(errno));
}

Bytes ReadToEnd(int descriptor, const std::string& path) {
  std::string content;
  std::array<char, 1 << 16> block;
  for (;;) {
    const ssize_t count = read(descriptor, block.data(), block.size());
    if (count == 0) return Bytes::Of(std::move(content));
    if (count > 0) content.append(block.data(), count);
    if (count < 0 && errno != EINTR) FailToRead(path);
  }
}

struct OpenFile {
  int descriptor;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }
};

}  // namespace

Bytes Bytes::Of(std::string content) {
  auto owner = std::make_shared<const std::string>(std::move(content));
  return {*owner, owner};
}

Bytes MapFile(const std::string& path) {
  if (path == "-") return ReadToEnd(STDIN_FILENO, "standard input");
  const OpenFile file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (file.descriptor < 0) FailToRead(path);
  const std::optional<FileStamp> stamp = StampOfDescriptor(file.descriptor);
  if (!stamp || stamp->size == 0) return ReadToEnd(file.descriptor, path);

  const auto size = static_cast<size_t>(stamp->size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (address == MAP_FAILED) FailToRead(path);
  const size_t rest_of_page = -size % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  Poison(static_cast<char*>(address) + size, rest_of_page);
  std::shared_ptr<void> owner(address, [size, rest_of_page](void* mapping) {
    Unpoison(static_cast<char*>(mapping) + size, rest_of_page);
    munmap(mapping, size);
  });
  NoteMappedFile(path, *stamp, owner);
  return {{static_cast<const char*>(address), size}, std::move(owner), true};
}

bool PathExists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool IsFolder(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool IsRegularFile(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::vector<std::string> ListFolder(const std::string& path) {
  std::error_code ignored;
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path, ignored)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string ParentFolder(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

bool IsInside(const std::string& path, const std::string& folder, const std::string& model_file) {
  namespace fs = std::filesystem;
  std::error_code error;
  const std::string real = fs::canonical(path, error);
  const auto is_under = [&](const fs::path& root) { return !root.empty() && real.starts_with((root / "").native()); };
  return error || is_under(fs::canonical(folder, error)) || is_under(fs::canonical(model_file, error).parent_path());
}

std::string PathInside(const std::string& folder, std::string_view name, const std::string& model_file) {
  const bool climbs = fmt::format("/{}/", name).find("/../") != std::string::npos;
  Require(!name.starts_with('/') && !climbs && name.find('\0') == std::string_view::npos,
          "the model names the file {}, which is outside its folder", name);
  std::string path = fmt::format("{}/{}", folder, name);
  Require(IsRegularFile(path) || IsFolder(path) || !PathExists(path), "the model names {}, which is a pipe or device",
          name);
  Require(IsInside(path, folder, model_file),
          "the model names the file {}, which is a link that leads out of its folder", name);
  return path;
}

}  // namespace tensorctl
