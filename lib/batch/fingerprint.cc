#include "lib/batch/fingerprint.h"

#include "lib/base/input_file.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/tensor_hash.h"

namespace tensorctl {
namespace {

struct Hasher {
  uint64_t hash = 0;

  void Add(uint64_t more) { hash = JoinFingerprints(hash, more); }
  void Add(std::string_view bytes) { Add(Fingerprint64(bytes)); }

  void Add(const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      Add(node.name);
      Add(node.op);
      for (const std::string& input : node.inputs) Add(input);
      for (const auto& [name, attr] : node.attrs) {
        Add(name);
        Add(ToString(attr));
        const auto* constant = attr.get_if<std::shared_ptr<const Constant>>();
        if (constant != nullptr && (*constant)->elements) Add(TensorFingerprint((*constant)->elements));
      }
    }
  }
};

}  // namespace

uint64_t ModelFingerprint(const Model& model) {
  Hasher hasher;
  hasher.Add(model.graph.nodes);
  for (const Function& function : model.graph.functions) hasher.Add(function.nodes);
  for (const auto& [tensor, path] : model.assets) {
    if (PathExists(path)) hasher.Add(MapFile(path).view);
  }
  if (model.checkpoint == nullptr) return hasher.hash;
  for (const auto& [key, entry] : model.checkpoint->entries()) {
    hasher.Add(key);
    if ((kPlainTypes | kStrings).contains(entry.dtype)) hasher.Add(TensorFingerprint(model.checkpoint->Read(key, "")));
  }
  return hasher.hash;
}

}  // namespace tensorctl
