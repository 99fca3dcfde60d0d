#include "lib/convert/convert.h"

#include <algorithm>

#include "cli/console.h"
#include "cli/limits.h"
#include "cli/shared_flags.h"
#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/convert/saved_model.h"
#include "lib/convert/tensor_set.h"
#include "lib/formats/write_graph.h"

namespace tensorctl::cli {
namespace {

enum class Target { kBinary, kText, kJson, kSavedModel, kNpz, kNpy };

struct TargetName {
  std::string_view name;       // For --to.
  std::string_view extension;  // Of OUT.
  Target target;
};
constexpr TargetName kTargets[] = {
    {"pb", ".pb", Target::kBinary},   {"pbtxt", ".pbtxt", Target::kText},        {"pbtxt", ".prototxt", Target::kText},
    {"json", ".json", Target::kJson}, {"saved-model", "/", Target::kSavedModel}, {"npz", ".npz", Target::kNpz},
    {"npy", ".npy", Target::kNpy},
};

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
    flags.Argument("OUT", out_, "A .pb, .pbtxt, .json or .npz file, or a folder ending in / for a SavedModel");
    flags.Text("--to", "pb|pbtxt|json|saved-model|npz|npy", format_,
               "The format to write (default: by OUT's extension)");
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
    flags.Switch("--force", replaces_, "Replace an existing folder");
    model_flags_.Declare(flags);
    session_flags_.Declare(flags);
  }

  ExitStatus Run() override {
    const Target target = FindTarget();
    if (!verifies_ && !tensors_.feeds.empty())
      Fail(ErrorKind::kUsage, "--feed is for --verify; --set bakes a value in");
    for (const std::string& text : renames_) conversion_.renames.push_back(ParseRename(text));
    if (std::optional<std::vector<NamedTensor>> tensors = ReadIfTensors(path_))
      return WriteTensorFile(*tensors, target);
    if (target == Target::kNpy)
      Fail(ErrorKind::kUsage, "{}: an .npy file holds one tensor; write a model's weights as .npz", out_);
    if (target == Target::kSavedModel) CheckFolder();

    Bytes wire;
    const Model model = model_flags_.Load(path_, &wire);
    const Names names = At(path_, [&] { return Names(model, model_flags_.signature); });
    Describe(names, target);
    if (target == Target::kNpz) return WriteWeights(names);
    const bool only_encodes = wire.owner && !model.checkpoint && conversion_.ChangesNothing();
    const Model result = only_encodes ? model : At(path_, [&] { return Convert(names, conversion_); });
    if (verifies_ && !AgreesWithOriginal(names, result)) return kCheckFailed;

    uint64_t bytes = 0;
    if (target == Target::kSavedModel) {
      bytes = At(path_, [&] { return WriteSavedModel(result, out_); });
    } else {
      // The original message has every bit, even those that a Graph has no place for.
      bytes = WriteGraph(only_encodes ? wire : Bytes::Of(At(path_, [&] { return EncodeGraphDef(result); })), target);
      if (!result.init_ops.empty())
        PrintNote(fmt::format("in TensorFlow, run {} once before the first inference", JoinNames(result.init_ops)));
    }
    PrintNote(fmt::format("{}: {} -> {}, {}{}", out_, model.graph.nodes.size(),
                          Counted(std::ssize(result.graph.nodes), "node"), ByteSizeText(bytes),
                          verifies_ ? ", same outputs" : ""));
    return kDone;
  }

 private:
  Target FindTarget() const {
    for (const TargetName& known : kTargets) {
      if (format_.empty() ? out_.ends_with(known.extension) : format_ == known.name) return known.target;
    }
    if (!format_.empty())
      Fail(ErrorKind::kUsage, "--to takes pb, pbtxt, json, saved-model, npz or npy, not {}", format_);
    Fail(ErrorKind::kUsage, "{} names no format; end it in .pb, .pbtxt, .json, .npz or, for a SavedModel, /", out_);
  }

  // Even --force does not delete a folder that is something other than a model.
  void CheckFolder() const {
    if (out_ == "-") Fail(ErrorKind::kUsage, "a SavedModel is a folder, which cannot go to standard output");
    if (!PathExists(out_) || (IsFolder(out_) && ListFolder(out_).empty())) return;
    Require(PathExists(out_ + "/saved_model.pb") || PathExists(out_ + "/saved_model.pbtxt"),
            "{} exists and is not a SavedModel, so it is left alone; name another folder", out_);
    Require(replaces_, "{} exists; --force replaces it", out_);
  }

  void Describe(const Names& names, Target target) {
    if (!tensors_.fetches.empty()) conversion_.outputs = At(path_, [&] { return names.Outputs(tensors_.fetches); });
    for (const std::string& setting : settings_) {
      if (setting.find('=') == std::string::npos) Fail(ErrorKind::kUsage, "--set {} is not NAME=VALUE", setting);
    }
    conversion_.constants = OpenFeeds(names, conversion_.outputs, settings_, {}, tensors_.pixels.Options());
    conversion_.inputs = OpenFeeds(names, conversion_.outputs, {}, tensors_.shapes);
    for (const std::string& name : inputs_) {
      const Endpoint input = At(path_, [&] { return names.Input(name); });
      if (std::ranges::count(TensorsOf(InputsOf(conversion_.inputs)), input.tensor) == 0)
        conversion_.inputs.push_back({input});
    }
    conversion_.session = session_flags_.Options(names);
    conversion_.keeps_one_signature = !model_flags_.signature.empty();
    conversion_.freezes = conversion_.freezes || target == Target::kSavedModel || !session_flags_.init.empty();
    conversion_.warn = PrintWarning;
  }

  bool AgreesWithOriginal(const Names& names, const Model& result) const {
    const std::vector<Endpoint> outputs = At(path_, [&] { return names.Outputs(tensors_.fetches); });
    std::vector<Feed> feeds = OpenFeeds(names, outputs, tensors_.feeds, {}, tensors_.pixels.Options());
    const auto differences =
        At("--verify", [&] { return Verify(names, result, conversion_, std::move(feeds), tolerance_); });
    for (const std::string& difference : differences) PrintNote(difference);
    if (!differences.empty()) PrintError("the result's outputs differ from the original's, so it was not written");
    return differences.empty();
  }

  uint64_t WriteGraph(const Bytes& wire, Target target) const {
    const Encoding encoding = target == Target::kBinary ? Encoding::kBinary
                              : target == Target::kText ? Encoding::kText
                                                        : Encoding::kJson;
    const WrittenGraph written = WriteGraphDef(wire.view, encoding, out_);
    for (const std::string& loss : written.losses) PrintWarning(fmt::format("{} cannot carry {}", out_, loss));
    return written.bytes;
  }

  // With nothing but renames they keep the checkpoint's keys; otherwise they are the converted graph's constants.
  ExitStatus WriteWeights(const Names& names) {
    Conversion others = conversion_;
    others.renames.clear();
    return WriteTensorFile(At(path_,
                              [&] {
                                if (others.ChangesNothing()) return WeightsOf(names.model());
                                return WeightsOf(Convert(names, others));
                              }),
                           Target::kNpz);
  }

  ExitStatus WriteTensorFile(std::vector<NamedTensor> tensors, Target target) const {
    for (NamedTensor& named : tensors) named.name = conversion_.Renamed(named.name.empty() ? "arr_0" : named.name);
    if (format_.empty()) {
      WriteTensors(out_, tensors);
    } else if (target == Target::kNpz || target == Target::kJson || (target == Target::kNpy && tensors.size() == 1)) {
      WriteFile(out_, target == Target::kNpz    ? EncodeNpz(tensors)
                      : target == Target::kJson ? EncodeJsonTensors(tensors)
                                                : EncodeNpy(tensors[0].tensor));
    } else {
      Fail(ErrorKind::kUsage, "{} cannot be written as {}", Counted(std::ssize(tensors), "tensor"), format_);
    }
    PrintNote(fmt::format("{}: {}", out_, Counted(std::ssize(tensors), "tensor")));
    return kDone;
  }

  std::string path_;
  std::string out_;
  std::string format_;
  std::vector<std::string> inputs_;
  std::vector<std::string> settings_;
  std::vector<std::string> renames_;
  bool verifies_ = false;
  bool replaces_ = false;
  Tolerance tolerance_{.relative = 1e-3, .absolute = 1e-4};  // Folding changes the order of roundings.
  Conversion conversion_;
  ModelFlags model_flags_;
  TensorFlags tensors_;
  SessionFlags session_flags_;
};

}  // namespace

CommandInfo ConvertCommand() {
  return {"convert", "Re-encode, freeze, cut or rewrite a model, or convert a file of tensors",
          "  tensorctl convert model.pb model.pbtxt\n"
          "  tensorctl convert model.ckpt.meta frozen.pb --fetch logits --set keep_prob=1 --optimize --verify\n"
          "  tensorctl convert web/model.json serving/1/ --repair\n"
          "  tensorctl convert model.pb head.pb --input backbone/pool --shape 'backbone/pool=?x2048'\n"
          "  tensorctl convert saved_model/ weights.npz",
          Make<Limited<ConvertModel>>};
}

}  // namespace tensorctl::cli
