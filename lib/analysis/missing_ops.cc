#include "lib/analysis/missing_ops.h"

#include <utility>

#include "lib/base/error.h"
#include "lib/ops/unsupported.h"

namespace tensorctl {

bool EndsPipeline(std::string_view op) { return IsUnsupportedOpFor(OpPurpose::kPipelineEnd, op); }

std::string ExplainMissingOp(const Origin& origin, int needed_output) {
  if (const std::string* reason = origin.node->attrs.FindAs<std::string>(kRefusalAttr)) return *reason;
  const std::string_view op = origin.node->op;
  const bool is_stable_hlo = IsUnsupportedOpFor(OpPurpose::kStableHlo, op);
  if (const Origin* enclosure = origin.Enclosure(); enclosure != nullptr && !is_stable_hlo) {
    return fmt::format(
        "this op is not supported, and nothing inside a loop or a branch can be fed; --feed the outputs of {}, or "
        "--fetch tensors that do not need it",
        enclosure->Path());
  }
  if (EndsPipeline(op) && !origin.call) {
    return fmt::format(
        "this op is not supported: input pipelines are not run here; give its results in its place, as in --feed "
        "{0}:{1}=FILE or --each {0}:{1}=SOURCE. inspect lists them",
        origin.node->name, needed_output);
  }
  constexpr std::pair<OpPurpose, std::string_view> kAdvice[] = {
      {OpPurpose::kPipeline, "input pipelines are not run here; --feed the tensors that come out of it"},
      {OpPurpose::kGradient, "only the gradients of common layers run here; --fetch the model's predictions instead"},
      {OpPurpose::kOptimizer, "training ops are not run here; --fetch the model's predictions instead"},
      {OpPurpose::kStableHlo,
       "it holds a JAX program as StableHLO, not TensorFlow ops. For a Keras model, save it as .keras, load that with "
       "KERAS_BACKEND=tensorflow and export it again. For other JAX code, pass native_serialization=False and "
       "enable_xla=False to jax2tf.convert in JAX 0.4.30; current JAX ignores both"},
      {OpPurpose::kPython, "it calls Python code that is not in the file; --feed its outputs"},
      {OpPurpose::kSummary, "summaries are not written here; --fetch the tensors that it records"},
      {OpPurpose::kWriteState, "running a model never writes files; --fetch the tensors instead"},
      {OpPurpose::kWriteFile, "running a model never writes files; --fetch the contents instead"},
  };
  for (const auto& [purpose, advice] : kAdvice) {
    if (IsUnsupportedOpFor(purpose, op)) return fmt::format("this op is not supported: {}", advice);
  }
  return "this op is not supported; --feed its outputs, or --fetch tensors that do not need it";
}

}  // namespace tensorctl
