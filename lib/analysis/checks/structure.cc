// Checks of what surrounds the part of a graph that is to run.
#include <algorithm>
#include <set>

#include "lib/analysis/checks/checks.h"
#include "lib/analysis/real_outputs.h"
#include "lib/base/input_file.h"
#include "lib/base/text.h"
#include "lib/ops/handles.h"
#include "lib/ops/unsupported.h"

namespace tensorctl {
namespace {

void CheckUnneededNodes(const CheckedModel& checked) {
  const Graph& graph = checked.model.graph;
  std::set<std::string_view> functions;
  for (const Function& function : graph.functions) functions.insert(function.name);
  std::set<std::string> missing_ops;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (checked.needed[i]) continue;
    if (FindOp(node.op) == nullptr && !functions.contains(node.op) && !IsHousekeeping(node))
      missing_ops.insert(node.op);
    for (const std::string& input : node.inputs) {
      if (checked.index.Find(input) != nullptr) continue;
      checked.Report(Severity::kWarning, "dangling-input", node,
                     fmt::format("its input {} does not exist. The outputs do not need it, but TensorFlow will not "
                                 "import the graph; convert with --fetch drops it",
                                 input));
    }
  }
  if (missing_ops.empty()) return;
  const std::vector<std::string> names(missing_ops.begin(), missing_ops.end());
  checked.findings.push_back(
      {.severity = Severity::kWarning,
       .code = "unused-unsupported-op",
       .message = fmt::format(
           "these ops are not supported, but the outputs do not need them: {}; convert with --fetch drops them",
           JoinNames(names))});
}

void CheckSignatures(const CheckedModel& checked) {
  for (const Signature& signature : checked.model.signatures) {
    for (const auto* entries : {&signature.inputs, &signature.outputs}) {
      for (const Signature::Entry& entry : *entries) {
        if (entry.tensor.empty() || checked.index.Find(entry.tensor) != nullptr) continue;
        checked.findings.push_back(
            {.code = "broken-signature",
             .message = fmt::format("{} of signature {} is {}, which the graph lacks; export the model again",
                                    entry.key, signature.key, entry.tensor)});
      }
    }
  }
}

// A table's file is needed if the table is, though no edge leads from one to the other.
void CheckAssets(const CheckedModel& checked) {
  const std::vector<Node>& nodes = checked.model.graph.nodes;
  bool needs_table = false;
  for (size_t i = 0; i < nodes.size(); ++i) needs_table = needs_table || (checked.needed[i] && MakesTable(nodes[i]));
  for (const auto& [tensor, path] : checked.model.assets) {
    if (PathExists(path)) continue;
    const int node = checked.index.IndexOf(tensor);
    checked.findings.push_back(
        {.severity = needs_table || (node >= 0 && checked.needed[node]) ? Severity::kError : Severity::kWarning,
         .code = "missing-asset",
         .node = std::string(TensorName::Parse(tensor).node),
         .message = fmt::format("the file {} is missing; copy the model's assets folder with it", path)});
  }
}

// Savers, and tables that are filled from assets, are in most models and are left out.
void CheckFileAccess(const CheckedModel& checked, std::span<const Node> nodes) {
  for (const Node& node : nodes) {
    const auto* stream = Is(node, ops::kPrintV2) ? node.attrs.FindAs<std::string>("output_stream") : nullptr;
    const bool prints_to_file = stream != nullptr && stream->starts_with("file://");
    if (!prints_to_file && !Is(node, ops::kReadFile) && !IsUnsupportedOpFor(OpPurpose::kFileAccess, node.op)) continue;
    checked.Report(
        Severity::kWarning, "file-access", node,
        "under TensorFlow it reads or writes whatever file the graph names; feed or fetch the contents instead");
  }
}

}  // namespace

void CheckStructure(const CheckedModel& checked) {
  CheckUnneededNodes(checked);
  CheckSignatures(checked);
  CheckAssets(checked);
  CheckFileAccess(checked, checked.model.graph.nodes);
  for (const Function& function : checked.model.graph.functions) CheckFileAccess(checked, function.nodes);
}

void CheckInputType(const CheckedModel& checked, std::string_view tensor) {
  const Node* node = checked.index.Find(tensor);
  const DType* dtype = node != nullptr ? node->attrs.FindAs<DType>("dtype") : nullptr;
  if (dtype == nullptr || *dtype == DType::kUnknown || kAllTypes.contains(WithoutRef(*dtype))) return;
  checked.Report(Severity::kError, "unsupported-dtype", *node,
                 fmt::format("dtype {} is not supported; --feed a later tensor instead", *dtype));
}

void CheckDeclaredOutputs(const Flow& flow, const Signature& signature, std::span<const Endpoint> outputs,
                          Findings& findings) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto entry = std::ranges::find(signature.outputs, outputs[i].tensor, &Signature::Entry::tensor);
    const TensorInfo& found = flow.info(flow.outputs[i]);
    if (entry == signature.outputs.end() || !kPlainTypes.contains(found.dtype)) continue;
    if ((entry->dtype == DType::kUnknown || WithoutRef(entry->dtype) == found.dtype) &&
        Compatible(entry->shape, found.shape))
      continue;
    findings.push_back(
        {.severity = Severity::kWarning,
         .code = "signature-mismatch",
         .node = std::string(TensorName::Parse(entry->tensor).node),
         .message = fmt::format("signature {} says that {} is {} {}, but the graph gives {} {}; export the model again",
                                signature.key, entry->key, entry->dtype, entry->shape, found.dtype, found.shape)});
  }
}

}  // namespace tensorctl
