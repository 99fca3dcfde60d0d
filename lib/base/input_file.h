// Reading whole files without copying them.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

// Read-only bytes and whatever keeps them alive. Copies share them, and so may threads.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
  bool is_mapped = false;

  static Bytes Of(std::string content);
};

// Maps a regular file, and reads anything else, such as a pipe, to its end. "-" is standard input.
// Errors name the path.
Bytes MapFile(const std::string& path);

// These follow symbolic links, and say no to a path that cannot be examined.
bool PathExists(const std::string& path);
bool IsFolder(const std::string& path);
bool IsRegularFile(const std::string& path);

// The names in a folder, in order. None if it cannot be listed.
std::vector<std::string> ListFolder(const std::string& path);

// "a/b" for "a/b/c"; "." for "c".
std::string ParentFolder(std::string_view path);

// False if a link leads out of the folder, unless `model_file` is itself a link into that place, as in a download
// cache.
bool IsInside(const std::string& path, const std::string& folder, const std::string& model_file);

// The path of a file that a model names relative to its folder. One that is not inside it is bad input.
std::string PathInside(const std::string& folder, std::string_view name, const std::string& model_file = "");

}  // namespace tensorctl
