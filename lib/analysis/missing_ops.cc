#include "lib/analysis/missing_ops.h"

#include <utility>

#include "lib/base/error.h"

namespace tensorctl {

bool EndsPipeline(std::string_view op) {
  return op == "IteratorGetNext" || op == "IteratorGetNextSync" || op.starts_with("QueueDequeue");
}

std::string ExplainMissingOp(std::string_view op, std::string_view node) {
  if (EndsPipeline(op) && !node.empty()) {
    return fmt::format(
        "this op is not supported: input pipelines are not run here; give its results in its place, as in --feed "
        "{}:0=FILE. inspect lists them",
        node);
  }
  constexpr std::string_view kPipeline = "input pipelines are not run here; --feed the tensors that come out of it";
  constexpr std::string_view kTraining = "training ops are not run here; --fetch the model's predictions instead";
  constexpr std::pair<std::string_view, std::string_view> kAdvice[] = {
      {"Dataset", kPipeline},
      {"Iterator", kPipeline},
      {"Queue", kPipeline},
      {"Reader", kPipeline},
      {"Grad", kTraining},
      {"Backprop", kTraining},
      {"Apply", kTraining},
      {"PyFunc", "it calls Python code that is not in the file; --feed its outputs"},
      {"Summary", "summaries are not written here; --fetch the tensors that it records"},
      {"Save", "running a model never writes files; --fetch the tensors instead"},
      {"WriteFile", "running a model never writes files; --fetch the contents instead"},
  };
  for (const auto& [part, advice] : kAdvice) {
    if (op.find(part) != std::string_view::npos) return fmt::format("this op is not supported: {}", advice);
  }
  return "this op is not supported; --feed its outputs, or --fetch tensors that do not need it";
}

}  // namespace tensorctl
