#include "cli/command.h"
#include "cli/console.h"
#include "lib/base/text.h"
#include "lib/codecs/json_text.h"
#include "lib/passes/pipeline.h"

namespace tensorctl::cli {
namespace {

// As the user asks for each: by device, or by convert's flag.
std::vector<std::string> UsesOf(const Pass& pass) {
  constexpr std::pair<PassUse, const char*> kNames[] = {{kCpuRuns, "cpu"},         {kGpuRuns, "gpu"},
                                                        {kOptimizing, "optimize"}, {kSetting, "set"},
                                                        {kRepairing, "repair"},    {kExporting, "export"}};
  std::vector<std::string> uses;
  for (const auto& [use, name] : kNames) {
    if ((pass.uses & use) != 0) uses.emplace_back(name);
  }
  return uses;
}

class ListPasses : public Command {
 public:
  void Declare(Flags& flags) override { flags.Switch("--json", json_, "Print JSON"); }

  ExitStatus Run() override {
    std::string lines;
    std::vector<std::string> objects;
    for (const Pass& pass : AllPasses()) {
      const char* stage = pass.stage == Stage::kStored     ? "stored"
                          : pass.stage == Stage::kPortable ? "portable"
                                                           : "device";
      std::vector<std::string> uses = UsesOf(pass);
      lines += fmt::format("{:<19}{:<10}{:<33}{}\n", pass.name, stage, JoinNames(uses), pass.summary);
      for (std::string& use : uses) use = JsonString(use);
      JsonObject object;
      object.AddString("name", pass.name).AddString("stage", stage).Add("uses", JsonList(uses));
      objects.push_back(object.AddString("summary", pass.summary).Text());
    }
    PrintResult(json_ ? JsonList(objects) + '\n' : lines);
    return kDone;
  }

 private:
  bool json_ = false;
};

}  // namespace

CommandInfo PassesCommand() {
  return {"passes", "List the rewrites, in the order in which they run",
          "  tensorctl passes\n"
          "  tensorctl run model.pb --feed x.npy --dump-after epilogues\n"
          "  tensorctl bench model.pb --disable-pass separable-blocks",
          Make<ListPasses>};
}

}  // namespace tensorctl::cli
