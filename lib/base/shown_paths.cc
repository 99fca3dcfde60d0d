#include "lib/base/shown_paths.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "lib/base/text.h"

namespace tensorctl {
namespace {

struct ShownPaths {
  std::mutex mutex;
  std::map<std::string, std::string> names;
};

ShownPaths& AllShownPaths() {
  static ShownPaths paths;
  return paths;
}

}  // namespace

void ShowPathAs(std::string path, std::string name) {
  name = Printable(name);
  const auto needs_escape = [](char c) { return c == '"' || c == '\\'; };
  std::ranges::replace_if(name, needs_escape, '?');
  const std::lock_guard lock(AllShownPaths().mutex);
  AllShownPaths().names[std::move(path)] = std::move(name);
}

std::string WithShownPaths(std::string_view text) {
  std::string shown(text);
  const std::lock_guard lock(AllShownPaths().mutex);
  for (const auto& [path, name] : AllShownPaths().names) {
    for (size_t at = shown.find(path); at != std::string::npos; at = shown.find(path, at + name.size()))
      shown.replace(at, path.size(), name);
  }
  return shown;
}

}  // namespace tensorctl
