#include "lib/convert/convert.h"

#include <algorithm>

#include "cli/console.h"
#include "cli/export_flags.h"
#include "cli/limits.h"
#include "cli/shared_flags.h"
#include "lib/analysis/infer_tensors.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/tensor_set.h"
#include "lib/formats/writers.h"

namespace tensorctl::cli {
namespace {

constexpr Tolerance kUsualTolerance{.relative = 1e-3, .absolute = 1e-4};  // Folding changes the order of roundings.

ScopeRename ParseRename(std::string_view text) {
  const auto scope = [](std::string_view name) { return std::string(name.substr(0, name.find_last_not_of('/') + 1)); };
  const std::vector<std::string_view> sides = SplitText(text, '=');
  if (sides.size() != 2 || scope(sides[0]) == scope(sides[1]) || text.find_first_of(":^ ") != std::string_view::npos) {
    Fail(ErrorKind::kUsage, "--rename-scope {} is not OLD=NEW with two different scopes", text);
  }
  return {scope(sides[0]), scope(sides[1])};
}

class ConvertModel : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Argument("MODEL", path_, "A model in any format, or a file of tensors");
    flags.Argument("OUT", output_.path,
                   "A .pb, .pbtxt, .json, .onnx, .tflite or .npz file, or a folder ending in / for a SavedModel");
    flags.Text("--to", WriterNames(), output_.format, "The format to write (default: by OUT's extension)");
    flags.Repeated("--input", "NAME", inputs_, "Make this tensor an input, and drop what computed it");
    tensors_.Declare(flags);
    tensors_.DeclareShapes(flags);
    flags.Repeated("--set", "NAME=VALUE", settings_, "Bake in a value, and drop the branches that it rules out");
    flags.Repeated("--rename-scope", "OLD=NEW", renames_, "Rename nodes, references and checkpoint keys");
    flags.Switch("--freeze", conversion_.freezes, "Freeze even without a checkpoint, from the initializers");
    flags.Switch("--optimize", conversion_.optimizes,
                 "Fold constants and batch norm, merge duplicates, drop training nodes");
    flags.Switch("--repair", conversion_.repairs, "Rewrite what stock TensorFlow on a CPU would refuse");
    flags.Switch("--verify", verifies_, "Run both on --feed or seeded inputs; write nothing if they differ");
    flags.Number("--rtol", tolerance_.relative, "Relative tolerance of --verify (default: 1e-3)");
    flags.Number("--atol", tolerance_.absolute, "Absolute tolerance of --verify (default: 1e-4)");
    flags.Switch("--force", output_.replaces, "Replace an existing folder");
    export_.Declare(flags);
    model_flags_.Declare(flags);
    session_flags_.Declare(flags);
    session_flags_.DeclarePasses(flags);
  }

  ExitStatus Run() override {
    const ModelWriter& writer = FindWriter(output_);
    export_.Check(writer.exports, output_);
    if (!verifies_ && !export_.quantizes() && !tensors_.feeds.empty())
      Fail(ErrorKind::kUsage, "--feed is for --verify; --set bakes a value in");
    for (const std::string& text : renames_) conversion_.renames.push_back(ParseRename(text));
    // Whoever asks for a model from Keras weights is better told that its architecture is missing.
    if (std::optional<std::vector<NamedTensor>> tensors = ReadIfTensors(path_, !writer.holds_graph()))
      return WriteTensorFile(*tensors);
    if (writer.check != nullptr) writer.check(output_);

    Bytes wire;
    const Model model = model_flags_.Load(path_, &wire);
    const Names names = At(path_, [&] { return Names(model, model_flags_.signature); });
    Describe(names, writer);
    if (!writer.holds_graph()) return WriteWeights(names);
    if (writer.exports != ExportFormat::kNone) return WriteExport(names, writer.exports);
    const bool only_encodes = wire.owner && !model.checkpoint && conversion_.ChangesNothing();
    const Model result = only_encodes ? model : At(path_, [&] { return Convert(names, conversion_); });
    if (verifies_ && !AgreesWithOriginal(names, result)) return kCheckFailed;

    if (only_encodes) output_.graph_def = wire;
    const WrittenModel written = writer.write(result, output_);
    for (const std::string& loss : written.losses) PrintWarning(fmt::format("{} cannot carry {}", output_.path, loss));
    for (const std::string& note : written.notes) PrintNote(note);
    PrintNote(fmt::format("{}: {} -> {}, {}{}", output_.path, model.graph.nodes.size(),
                          Counted(std::ssize(result.graph.nodes), "node"), ByteSizeText(written.bytes),
                          verifies_ ? ", same outputs" : ""));
    return kDone;
  }

 private:
  void Describe(const Names& names, const ModelWriter& writer) {
    if (!tensors_.fetches.empty()) conversion_.outputs = At(path_, [&] { return names.Outputs(tensors_.fetches); });
    for (const std::string& setting : settings_) {
      if (setting.find('=') == std::string::npos) Fail(ErrorKind::kUsage, "--set {} is not NAME=VALUE", setting);
    }
    conversion_.constants = OpenFeeds(names, conversion_.outputs, settings_, {}, tensors_.preprocessing.Options());
    conversion_.inputs = OpenFeeds(names, conversion_.outputs, {}, tensors_.shapes);
    for (const std::string& name : inputs_) {
      const Endpoint input = At(path_, [&] { return names.Input(name); });
      const auto shaped =
          std::ranges::find(conversion_.inputs, input.tensor, [](const Feed& feed) { return feed.input.tensor; });
      if (shaped == conversion_.inputs.end()) {
        conversion_.inputs.push_back({input});
      } else if (writer.exports != ExportFormat::kNone) {
        shaped->input = input;
      }
    }
    if (writer.holds_graph() && !tensors_.feeds.empty()) {
      const std::vector<Endpoint> outputs = At(path_, [&] { return names.Outputs(tensors_.fetches); });
      feeds_ = OpenFeeds(names, outputs, tensors_.feeds, {}, tensors_.preprocessing.Options());
    }
    if (writer.exports != ExportFormat::kNone) TakeRanksFromFeeds(names);
    conversion_.session = session_flags_.Options(names);
    conversion_.keeps_one_signature =
        !model_flags_.signature.empty() || (writer.exports != ExportFormat::kNone && names.signature() != nullptr);
    conversion_.freezes = conversion_.freezes || writer.needs_frozen || !session_flags_.init.empty();
    conversion_.warn = PrintWarning;
  }

  // An export must state each input's rank, which an old graph may not.
  void TakeRanksFromFeeds(const Names& names) {
    for (const Feed& feed : feeds_) {
      const TensorInfo declared = InferTensors(names.model().graph, std::vector{feed.input.tensor})[0];
      if (declared.shape.has_rank()) continue;
      auto input = std::ranges::find(conversion_.inputs, feed.input.tensor,
                                     [](const Feed& named) { return named.input.tensor; });
      if (input == conversion_.inputs.end()) input = conversion_.inputs.insert(input, {feed.input});
      if (!input->shape) input->shape = Shape::OfRank(feed.read(declared).rank());
    }
  }

  bool AgreesWithOriginal(const Names& names, const Model& result) const {
    const auto differences = At("--verify", [&] { return Verify(names, result, conversion_, feeds_, tolerance_); });
    for (const std::string& difference : differences) PrintNote(difference);
    if (!differences.empty()) PrintError("the result's outputs differ from the original's, so it was not written");
    return differences.empty();
  }

  // Quantization changes the outputs, so it is verified only to a tolerance that the user has chosen.
  ExitStatus WriteExport(const Names& names, ExportFormat format) const {
    const Model frozen = At(path_, [&] { return exporter::FreezeForExport(names, conversion_); });
    const bool has_own_tolerance =
        tolerance_.relative != kUsualTolerance.relative || tolerance_.absolute != kUsualTolerance.absolute;
    std::function<bool(const exporter::Export&)> verify = [&](const exporter::Export& result) {
      return AgreesWithOriginal(
          names, At("--verify", [&] { return has_own_tolerance ? result.ReadWritten() : result.ReadUnquantized(); }));
    };
    if (!verifies_) verify = nullptr;
    return export_.Run({names, frozen, conversion_, tensors_, feeds_}, format, output_, verify) ? kDone : kCheckFailed;
  }

  // With nothing but renames they keep the checkpoint's keys; otherwise they are the converted graph's constants.
  ExitStatus WriteWeights(const Names& names) {
    Conversion others = conversion_;
    others.renames.clear();
    return WriteTensorFile(At(
        path_, [&] { return others.ChangesNothing() ? WeightsOf(names.model()) : WeightsOf(Convert(names, others)); }));
  }

  ExitStatus WriteTensorFile(std::vector<NamedTensor> tensors) const {
    for (NamedTensor& named : tensors) named.name = conversion_.Renamed(named.name.empty() ? "arr_0" : named.name);
    WriteTensorSet(tensors, output_);
    PrintNote(fmt::format("{}: {}", output_.path, Counted(std::ssize(tensors), "tensor")));
    return kDone;
  }

  std::string path_;
  WriteOptions output_;
  std::vector<std::string> inputs_;
  std::vector<std::string> settings_;
  std::vector<std::string> renames_;
  bool verifies_ = false;
  Tolerance tolerance_ = kUsualTolerance;
  ExportFlags export_;
  Conversion conversion_;
  ModelFlags model_flags_;
  TensorFlags tensors_;
  std::vector<Feed> feeds_;  // Opened once, since one may be a pipe.
  SessionFlags session_flags_;
};

}  // namespace

CommandInfo ConvertCommand() {
  return {"convert",
          "Write a model as ONNX or TFLite, quantize, freeze, cut or re-encode it, or convert a file of tensors",
          "  tensorctl convert model.keras model.onnx --verify\n"
          "  tensorctl convert saved_model/ int8.tflite --quantize int8 --calibrate photos/ --resize 224x224\n"
          "  tensorctl convert model.pb model.pbtxt\n"
          "  tensorctl convert model.ckpt.meta frozen.pb --fetch logits --set keep_prob=1 --optimize --verify\n"
          "  tensorctl convert web/model.json serving/1/ --repair\n"
          "  tensorctl convert model.pb head.pb --input backbone/pool --shape 'backbone/pool=?x2048'\n"
          "  tensorctl convert saved_model/ weights.npz",
          Make<Limited<ConvertModel>>};
}

}  // namespace tensorctl::cli
