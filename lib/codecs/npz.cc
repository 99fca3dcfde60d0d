// An .npz file is a zip archive of .npy files.
#include <set>

#include "lib/base/place.h"
#include "lib/codecs/numpy.h"
#include "lib/codecs/zip.h"

namespace tensorctl {

std::vector<NamedTensor> DecodeNpz(const Bytes& file) {
  const ZipReader archive(file);
  std::vector<NamedTensor> tensors;
  std::set<std::string> names;
  for (std::string name : archive.Names()) {
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    Require(names.insert(name).second, "it has two entries named {}", name);
    tensors.push_back({name, At(name, [&] { return DecodeNpy(archive.Read(tensors.size())); })});
  }
  return tensors;
}

std::string EncodeNpz(std::span<const NamedTensor> tensors) {
  std::vector<ZipMember> members;
  for (const NamedTensor& named : tensors)
    members.push_back({named.name + ".npy", At(named.name, [&] { return EncodeNpy(named.tensor); })});
  return EncodeZip(std::move(members));
}

}  // namespace tensorctl
