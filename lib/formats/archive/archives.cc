#include "lib/formats/archive/archives.h"

#include "lib/base/place.h"
#include "lib/formats/find_model.h"

namespace tensorctl {

const std::string& Archives::FolderOf(const std::string& path, const Bytes& file) {
  const auto [entry, is_new] = unpacked_.try_emplace(path);
  UnpackedArchive& unpacked = entry->second;
  const std::string name = path == "-" ? "standard input" : path;
  if (is_new) At(name, [&] { unpacked.Unpack(name, file.view, IdentifyArchive(file.view).value()); });
  return unpacked.folder();
}

std::string Archives::Open(const std::string& path, const Bytes& file) { return WithoutWrappers(FolderOf(path, file)); }

std::string Archives::Resolve(const std::string& path) {
  std::string outer = path;
  while (!PathExists(outer) && outer.find('/', 1) != std::string::npos) outer.resize(outer.rfind('/'));
  if (path == "-" || !IsRegularFile(outer)) return path;
  const Bytes file = MapFile(outer);
  if (!IdentifyArchive(file.view)) return path;
  const std::string member = path.substr(outer.size());
  return member.size() <= 1 ? Open(outer, file) : FolderOf(outer, file) + member;
}

}  // namespace tensorctl
