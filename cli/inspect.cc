#include <algorithm>

#include "cli/console.h"
#include "cli/limits.h"
#include "cli/shared_flags.h"
#include "lib/base/input_file.h"
#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/checkpoint/open_checkpoint.h"
#include "lib/formats/keras/read_keras.h"
#include "lib/inspect/drawing.h"
#include "lib/inspect/hints.h"
#include "lib/inspect/views.h"

namespace tensorctl::cli {
namespace {

class Inspect : public Command {
 public:
  void Declare(Flags& flags) override {
    constexpr int64_t kDeepest = 1000;
    flags.Argument("MODEL", path_, "A model, a checkpoint, or a .npy or .npz file");
    flags.Switch("--scopes", scopes_, "Show the scope tree, with parameters and FLOPs");
    flags.Switch("--ops", ops_, "Count the nodes of each op");
    flags.Switch("--variables", variables_, "List the variables");
    flags.Text("--node", "NAME", node_, "Show one node in detail");
    flags.Text("-o,--output", "PATH", output_, "Draw the graph, as .dot or .svg");
    flags.Integer("--depth", depth_, 1, kDeepest,
                  "Levels of scopes to unfold (default: 2; in a drawing, what fits a page)");
    flags.Switch("--json", json_, "Print JSON");
    tensors_.Declare(flags);
    tensors_.DeclareShapes(flags);
    model_flags_.Declare(flags);
  }

  ExitStatus Run() override {
    if (!output_.empty() && !output_.ends_with(".dot") && !output_.ends_with(".svg"))
      Fail(ErrorKind::kUsage, "--output takes a .dot or .svg file, not {}", output_);
    result_.json.AddString("model", path_);
    if (IsNumPyPath(path_)) {
      Introduce("tensors");
      AddTensorSummaries(OpenTensors(path_), result_);
    } else if (const std::optional<Model> model = LoadUnlessCheckpoint()) {
      At(path_, [&] { InspectModel(*model); });
    } else {
      Introduce(keras_weights_ ? "Keras weights, without an architecture" : "checkpoint");
      AddVariables({.checkpoint = keras_weights_ ? keras_weights_ : OpenCheckpoint(path_)}, result_);
    }
    PrintResult(json_ ? result_.json.Text() + '\n' : result_.text);
    return kDone;
  }

 private:
  void Introduce(const char* format) {
    Require(output_.empty() && node_.empty() && !scopes_ && !ops_, "{}: it has no graph to show", path_);
    result_.text = PrintableLine(fmt::format("{}: {}", path_, format));
    result_.json.AddString("format", format);
  }

  // Nothing for a checkpoint that has no graph with it.
  std::optional<Model> LoadUnlessCheckpoint() {
    try {
      Model model = model_flags_.Load(path_);
      // With no signature and no __call__, the first function will do for a look.
      const auto function =
          std::ranges::find_if(model.functions, [](const std::string& name) { return name != "__call__"; });
      if (!model.signatures.empty() || !model_flags_.signature.empty() || function == model.functions.end())
        return model;
      model_flags_.signature = *function;
      return model_flags_.Load(path_);
    } catch (const Error&) {
      keras_weights_ = OpenKerasWeights(path_);
      if (!keras_weights_ && !IsBareCheckpoint()) throw;
      return std::nullopt;
    }
  }

  bool IsBareCheckpoint() const {
    try {
      const std::string prefix = FindCheckpoint(path_);
      return !prefix.empty() && !PathExists(prefix + ".meta") && !PathExists(path_ + "/saved_model.pb") &&
             OpenCheckpoint(prefix) != nullptr;
    } catch (const Error&) {
      return false;
    }
  }

  std::vector<std::string> FlagsToRepeat(const Names& names) const {
    std::vector<std::string> flags;
    const auto add = [&](const char* flag, const std::string& value) {
      if (!value.empty()) flags.insert(flags.end(), {flag, value});
    };
    add("--tags", model_flags_.tags);
    add("--checkpoint", model_flags_.checkpoint);
    const Model& model = names.model();
    const bool is_picked = model.signatures.size() > 1 || (!model.functions.empty() && !model_flags_.signature.empty());
    if (is_picked && names.signature()->key != "serving_default") add("--signature", names.signature()->key);
    for (const std::string& fetch : tensors_.fetches) add("--fetch", fetch);
    return flags;
  }

  void InspectModel(const Model& model) {
    // With several signatures and no obvious one, the first will do for a look.
    const bool picks_first =
        model_flags_.signature.empty() && !model.signatures.empty() && Names(model).signature() == nullptr;
    const Names names(model, picks_first ? model.signatures[0].key : model_flags_.signature);
    const std::vector<Endpoint> outputs = names.Outputs(tensors_.fetches);
    std::vector<Feed> feeds = tensors_.Open(names, outputs);
    AddPipelineResults(names, outputs, feeds);
    const Examination examination = Examine(names, outputs, feeds);
    const std::vector<Cost> costs = CostsByNode(examination);
    AddOverview(names, examination, costs, FlagsToRepeat(names), result_);
    if (json_ || !(scopes_ || ops_ || variables_ || !node_.empty() || !output_.empty()))
      AddLayers(model, examination.flow, costs, result_);
    if (scopes_) AddScopes(examination.flow, costs, depth_ > 0 ? static_cast<int>(depth_) : 2, result_);
    if (ops_) AddOpCounts(model.graph, result_);
    if (variables_) AddVariables(model, result_);
    if (!node_.empty()) {
      const Origin node = names.AnyNode(node_);
      const std::vector<Endpoint> own{{node.Path(), node.Path() + ":0"}};
      AddNode(model.graph, node.Enclosure() != nullptr ? Flow() : Examine(names, own, feeds).flow, node, result_);
    }
    if (output_.empty()) return;
    const std::string dot = DrawAsDot(examination, static_cast<int>(depth_), model.layers);
    WriteFile(output_, output_.ends_with(".svg") ? DotToSvg(dot) : dot);
  }

  std::string path_;
  std::string node_;
  std::string output_;
  int64_t depth_ = 0;
  bool scopes_ = false;
  bool ops_ = false;
  bool variables_ = false;
  bool json_ = false;
  ModelFlags model_flags_;
  TensorFlags tensors_;
  std::shared_ptr<const Checkpoint> keras_weights_;
  Inspection result_;
};

}  // namespace

CommandInfo InspectCommand() {
  return {"inspect", "Show a model's inputs, outputs, layers and variables, or draw it",
          "  tensorctl inspect model.pb\n"
          "  tensorctl inspect model.pb --scopes --depth 3 --shape images=1x224x224x3\n"
          "  tensorctl inspect saved_model/ --output graph.svg",
          Make<Limited<Inspect>>};
}

}  // namespace tensorctl::cli
