#include "cli/command.h"
#include "cli/completion.h"
#include "cli/console.h"
#include "cli/help.h"
#include "lib/base/error.h"

namespace tensorctl::cli {
namespace {

class Generate : public Command {
 public:
  void Declare(Flags& flags) override { flags.Argument("KIND", kind_, "man, bash, zsh or fish"); }

  ExitStatus Run() override {
    constexpr std::pair<std::string_view, std::string (*)()> kKinds[] = {
        {"man", ManPage}, {"bash", BashCompletion}, {"zsh", ZshCompletion}, {"fish", FishCompletion}};
    for (const auto& [kind, make] : kKinds) {
      if (kind_ != kind) continue;
      PrintResult(make());
      return kDone;
    }
    Fail(ErrorKind::kUsage, "generate takes man, bash, zsh or fish, not {}", kind_);
  }

 private:
  std::string kind_;
};

}  // namespace

CommandInfo GenerateCommand() {
  return {"generate", "Print the man page, or a shell's completion script",
          "  tensorctl generate man | man -l -\n"
          "  source <(tensorctl generate bash)",
          Make<Generate>};
}

}  // namespace tensorctl::cli
