#include "cli/command.h"
#include "cli/console.h"
#include "lib/codecs/json_text.h"
#include "lib/ops/registry.h"
#include "lib/runtime/placement.h"

namespace tensorctl::cli {
namespace {

class ListOps : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Switch("--json", json_, "Print JSON, with each op's inputs, outputs and attributes");
    flags.Switch("--gpu", only_gpu_, "List only those that have a GPU kernel");
  }

  ExitStatus Run() override {
    std::string lines;
    std::vector<std::string> objects;
    for (const OpDef* op : AllOps()) {
      if (op->is_internal() || (only_gpu_ && !RunsOnGpu(*op))) continue;
      lines.append(op->name) += '\n';
      JsonObject object;
      object.AddString("name", op->name).AddString("inputs", op->inputs).AddString("outputs", op->outputs);
      objects.push_back(object.AddString("attrs", op->attrs).AddBool("gpu", RunsOnGpu(*op)).Text());
    }
    PrintResult(json_ ? JsonList(objects) + '\n' : lines);
    return kDone;
  }

 private:
  bool json_ = false;
  bool only_gpu_ = false;
};

}  // namespace

CommandInfo OpsCommand() {
  return {"ops", "List the ops that can be run",
          "  tensorctl ops | grep Conv\n"
          "  tensorctl ops --gpu\n"
          "  tensorctl ops --json",
          Make<ListOps>};
}

}  // namespace tensorctl::cli
