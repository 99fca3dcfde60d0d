#include "lib/passes/pipeline.h"

#include <optional>

#include "lib/base/place.h"
#include "lib/ops/core/environment.h"
#include "lib/passes/dump.h"
#include "lib/passes/editor.h"
#include "lib/passes/verify.h"

namespace tensorctl {

#define TENSORCTL_PASS(name, Run, stage, uses, summary) void Run(Editor&);
#include "lib/passes/passes.inc"
#undef TENSORCTL_PASS

std::span<const Pass> AllPasses() {
  static constexpr Pass kPasses[] = {
#define TENSORCTL_PASS(name, Run, stage, uses, summary) {name, Run, Stage::stage, uses, summary},
#include "lib/passes/passes.inc"
#undef TENSORCTL_PASS
  };
  return kPasses;
}

void RunPasses(Flow& flow, Stage stage, const PassContext& context) {
  const PassOptions& options = context.options;
  std::optional<Editor> editor;  // One serves until a pass changes something.
  for (const Pass& pass : AllPasses()) {
    if (pass.stage != stage || (pass.uses & context.use) == 0 || options.Disables(pass.name)) continue;
    if ((pass.uses & kOnlyFloat32) != 0 && context.environment.rounds_to_bfloat16) continue;
    if (!editor) editor.emplace(flow, context);
    const std::vector<TensorInfo> results = options.verifies ? ResultsOf(flow) : std::vector<TensorInfo>();
    pass.run(*editor);
    if (editor->has_changed()) {
      const std::string place = fmt::format("after the pass {}", pass.name);
      if (options.verifies) At(place, [&] { VerifyUses(*editor); });
      editor.reset();
      At(place, [&] { OrderNodes(flow); });
      if (options.verifies) At(place, [&] { VerifyFlow(flow, results, context.environment); });
    }
    if (std::ranges::count(options.dumped, pass.name) > 0)
      options.dump(fmt::format("after {}:\n{}", pass.name, DumpFlow(flow)));
  }
}

}  // namespace tensorctl
