#include "lib/formats/checkpoint/attach_checkpoint.h"

#include <algorithm>

#include "lib/base/input_file.h"
#include "lib/formats/checkpoint/open_checkpoint.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

// TensorFlow's older restore ops read only V1 files, and RestoreV2 looks for a V2 index first.
CheckpointFormat FormatRestoredBy(const Graph& graph) {
  const auto is_old = [](const Node& node) { return Is(node, OpRole::kRestore) && !Is(node, ops::kRestoreV2); };
  return std::ranges::any_of(graph.nodes, is_old) ? CheckpointFormat::kV1 : CheckpointFormat::kV2;
}

std::string FindTrainingCheckpoint(const Model& model) {
  if (model.file.ends_with(".meta")) {
    if (std::string prefix = FindCheckpoint(model.file); !prefix.empty()) return prefix;
  }
  // A training folder has one graph for many checkpoints, and a file that names the latest.
  const auto restores = [](const Node& node) { return Is(node, OpRole::kRestore); };
  const std::string state = model.folder + "/checkpoint";
  return PathExists(state) && std::ranges::any_of(model.graph.nodes, restores) ? FindCheckpoint(state) : "";
}

std::string FindVariablesFolder(const Model& model) { return FindCheckpoint(model.folder + "/variables/variables"); }

void AttachNamedOrFound(const std::string& named, std::string (*find)(const Model&), Model& model) {
  if (!named.empty() || model.file == "-") return AttachNamedCheckpoint(named, model);
  const std::string prefix = find(model);
  if (prefix.empty()) return;
  // A stranger's model must not get at other weights through a link.
  for (const std::string& table : CheckpointTables(prefix)) {
    Require(IsInside(table, model.folder, model.file),
            "{}: a link leads out of the model's folder; if that is meant, give --checkpoint {}", table, prefix);
  }
  AttachNamedCheckpoint(prefix, model);
}

}  // namespace

void AttachNamedCheckpoint(const std::string& named, Model& model) {
  if (!named.empty()) model.checkpoint = OpenCheckpoint(named, FormatRestoredBy(model.graph));
}

void AttachVariablesFolder(const std::string& named, Model& model) {
  AttachNamedOrFound(named, FindVariablesFolder, model);
}

void AttachTrainingCheckpoint(const std::string& named, Model& model) {
  AttachNamedOrFound(named, FindTrainingCheckpoint, model);
}

}  // namespace tensorctl
