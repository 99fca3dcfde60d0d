#include "lib/formats/load_model.h"

#include "lib/base/place.h"
#include "lib/formats/proto/graph_proto.h"

namespace tensorctl {

Model LoadModel(const std::string& path, const LoadOptions& /*options*/) {
  const Bytes file = MapFile(path);
  return {.path = path,
          .format = "binary GraphDef",
          .graph = At(path, [&] { return DecodeGraph(file.view, file); }),
          .folder = ParentFolder(path)};
}

}  // namespace tensorctl
