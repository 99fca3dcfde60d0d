#include "cli/command.h"
#include "cli/console.h"
#include "kernels/cpu/simd/targets.h"
#include "kernels/cuda/cuda.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/codecs/json_text.h"

namespace tensorctl::cli {
namespace {

class ListDevices : public Command {
 public:
  void Declare(Flags& flags) override { flags.Switch("--json", json_, "Print JSON"); }

  ExitStatus Run() override {
    const cuda::Installation found = cuda::Survey();
    const std::string simd = cpu::SimdTargets().front();
    std::string text = fmt::format("{:<8}{}, {}\n", "cpu", Counted(ThreadCount(), "thread"), simd);
    std::vector<std::string> devices = {
        JsonObject().AddString("name", "cpu").AddNumber("threads", ThreadCount()).AddString("simd", simd).Text()};
    for (size_t i = 0; i < found.cards.size(); ++i) {
      const cuda::Card& card = found.cards[i];
      const std::string name = fmt::format("cuda:{}", i);
      const std::string capability = fmt::format("{}.{}", card.major, card.minor);
      text += fmt::format("{:<8}{}, compute capability {}, {}\n", name, Printable(card.name), capability,
                          ByteSizeText(card.memory_bytes));
      JsonObject object;
      object.AddString("name", name).AddString("model", card.name).AddString("compute_capability", capability);
      devices.push_back(object.AddNumber("memory_bytes", static_cast<double>(card.memory_bytes)).Text());
    }
    text += "\nCUDA\n";
    std::vector<std::string> components;
    for (const auto& [name, version, problem] : found.components) {
      text += PrintableLine(fmt::format("  {:<10}{}", name, problem.empty() ? version : "missing: " + problem));
      JsonObject object;
      object.AddString("name", name).AddBool("found", problem.empty());
      components.push_back(
          (problem.empty() ? object.AddString("version", version) : object.AddString("problem", problem)).Text());
    }
    PrintResult(json_ ? JsonObject().Add("devices", JsonList(devices)).Add("cuda", JsonList(components)).Text() + '\n'
                      : text);
    return kDone;
  }

 private:
  bool json_ = false;
};

}  // namespace

CommandInfo DevicesCommand() {
  return {"devices", "List what --device can name, and what CUDA lacks",
          "  tensorctl devices\n"
          "  tensorctl devices --json",
          Make<ListDevices>};
}

}  // namespace tensorctl::cli
