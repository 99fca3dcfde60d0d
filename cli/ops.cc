#include "cli/command.h"
#include "cli/console.h"
#include "lib/codecs/json_text.h"
#include "lib/ops/registry.h"

namespace tensorctl::cli {
namespace {

class ListOps : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Switch("--json", json_, "Print JSON, with each op's inputs, outputs and attributes");
  }

  ExitStatus Run() override {
    std::string lines;
    std::vector<std::string> objects;
    for (const OpDef* op : AllOps()) {
      if (op->name.starts_with('@')) continue;
      lines.append(op->name) += '\n';
      JsonObject object;
      object.AddString("name", op->name).AddString("inputs", op->inputs).AddString("outputs", op->outputs);
      objects.push_back(object.AddString("attrs", op->attrs).Text());
    }
    PrintResult(json_ ? JsonList(objects) + '\n' : lines);
    return kDone;
  }

 private:
  bool json_ = false;
};

}  // namespace

CommandInfo OpsCommand() {
  return {"ops", "List the ops that can be run",
          "  tensorctl ops | grep Conv\n"
          "  tensorctl ops --json",
          Make<ListOps>};
}

}  // namespace tensorctl::cli
