#include <algorithm>
#include <limits>

#include "cli/console.h"
#include "cli/each.h"
#include "cli/limits.h"
#include "cli/shared_flags.h"
#include "lib/base/compare.h"
#include "lib/base/elements.h"
#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/feeds/quantized.h"
#include "lib/runtime/numeric_check.h"

namespace tensorctl::cli {
namespace {

class RunModel : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Argument("MODEL", path_, "A GraphDef, SavedModel, MetaGraph, Keras, TFLite, ONNX or TensorFlow.js model");
    tensors_.Declare(flags);
    flags.Text("-o,--output", "PATH", output_,
               "Where to write: .npz, .npy or a folder ending in /; .json, .png or .jpg; with --each, .jsonl, .csv or "
               ".parquet");
    flags.Switch("--json", json_, "Print JSON, even to a terminal");
    flags.Text("--expect", "FILE", expect_, "Compare with these tensors, and exit with 1 if they differ");
    flags.Number("--rtol", tolerance_.relative, "Relative tolerance of --expect (default: 1e-4)");
    flags.Number("--atol", tolerance_.absolute, "Absolute tolerance of --expect (default: 1e-5)");
    flags.Integer("--steps", steps_, 1, std::numeric_limits<int64_t>::max(),
                  "Run this many times, carrying variables on, and give the last results");
    flags.Switch("--check-numerics", session_flags_.checks_numerics,
                 "Exit with 1 at the first node that makes a NaN or an infinity");
    model_flags_.Declare(flags);
    session_flags_.Declare(flags);
    session_flags_.DeclareTuning(flags);
    results_.Declare(flags);
    each_.Declare(flags);
  }

  ExitStatus Run() override {
    try {
      return Compute();
    } catch (const NonFiniteResult& error) {
      PrintError(error);
      return kCheckFailed;
    }
  }

 private:
  ExitStatus Compute() {
    const bool is_job = each_.IsWanted(!expect_.empty());
    if (is_job && steps_ > 1)
      Fail(ErrorKind::kUsage, "--steps does not work with --each; --keep-state carries variables from item to item");
    results_.Check(!expect_.empty());
    pictures_ = results_.PicturesFor(output_);
    if (!is_job) CheckOutput(1);
    if (!expect_.empty()) OpenExpected();
    tensors_.preprocessing.pads_as_tokenizer = !results_.pools();
    OpenModel& open = open_.emplace(path_, model_flags_, tensors_);
    const Readout readout = results_.ReadoutFor(open, !tensors_.fetches.empty());
    if (pictures_) OnlyOutput(open, "a picture");
    std::set<FileIdentity> inputs = open.model.files;
    std::vector<std::string> paths = {results_.labels_path(), tensors_.preprocessing.tokenizer_path()};
    for (const auto& [tensor, asset] : open.model.assets) paths.push_back(asset);
    for (const std::string& path : paths) {
      if (const std::optional<FileStamp> stamp = StampOf(path)) inputs.insert(stamp->identity);
    }
    if (!is_job) return RunOnce(open, readout, inputs);
    return each_.Run(open, session_flags_, tensors_.preprocessing, results_, readout,
                     {.output = output_.empty() ? "-" : output_, .pictures = pictures_, .inputs = inputs});
  }

  void CheckOutput(size_t result_count) const {
    if (pictures_ && output_.ends_with('/'))
      Fail(ErrorKind::kUsage, "--to needs --each; name one picture as in --output out.png");
    if (!output_.empty() && !pictures_) CheckTensorPath(output_, result_count);
  }

  ExitStatus RunOnce(const OpenModel& open, const Readout& readout, const std::set<FileIdentity>& inputs) {
    const SessionOptions options = session_flags_.Options(open.names, open.feeds, open.outputs);
    std::vector<std::string> names(open.outputs.size());
    std::ranges::transform(open.outputs, names.begin(), &Endpoint::name);
    names = readout.Names(names);
    CheckOutput(names.size());
    for (const std::string& name : names)
      RequireNoInput(output_.ends_with('/') ? output_ + FileNameOf(name) + ".npy" : output_, inputs);

    Session& session = At(path_, [&]() -> Session& { return session_.emplace(open.model, options); });
    const std::vector<Tensor> values = FeedValues(open.feeds, session.inputs(), options.seed);
    std::vector<Tensor> tensors;
    for (int64_t step = 0; step < steps_; ++step) tensors = At(path_, [&] { return session.Run(values); });
    RequireMappedFilesUnchanged();
    for (size_t i = 0; results_.dequantizes() && i < tensors.size(); ++i)
      tensors[i] = RealValues(open.model, open.outputs[i].tensor, tensors[i]);
    if (readout.is_active()) {
      const std::optional<size_t> mask = MaskAmong(open.feeds);
      tensors =
          readout.Apply(tensors[0].Reshaped(Shape{1} + tensors[0].shape()), mask ? values[*mask] : Tensor(), false);
      for (Tensor& tensor : tensors) tensor = tensor.Reshaped(tensor.shape().Slice(1));
    }
    std::vector<NamedTensor> results(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) results[i] = {names[i], tensors[i]};

    Report(results);
    return expect_.empty() || MeetsExpectation(open, results) ? kDone : kCheckFailed;
  }

  // With no --fetch, the file's keys say what to fetch.
  void OpenExpected() {
    expected_ = OpenTensors(expect_);
    Require(!expected_.empty(), "{}: it holds no tensors to compare with", expect_);
    if (!tensors_.fetches.empty() || expected_[0].name.empty()) return;
    for (const TensorSource& source : expected_) tensors_.fetches.push_back(source.name);
  }

  void Report(std::span<const NamedTensor> results) const {
    if (pictures_) {
      WriteFile(output_, At(output_, [&] { return EncodeResultPicture(results[0].tensor, *pictures_); }));
    } else if (!output_.empty()) {
      WriteTensors(output_, results);
      if (output_.ends_with('/')) WarnOfOtherResults(results.size());
    }
    if (!json_ && (!output_.empty() || !expect_.empty())) return;
    if (json_ || !ResultsGoToTerminal()) return PrintResult(EncodeJsonTensors(results));
    for (const auto& [name, tensor] : results) PrintResult(fmt::format("{}  {}\n", Printable(name), Summary(tensor)));
  }

  // --feed, --expect and diff take all of a folder's arrays.
  void WarnOfOtherResults(size_t own) const {
    const auto count =
        std::ranges::count_if(ListFolder(output_), [](const std::string& name) { return name.ends_with(".npy"); });
    const int64_t others = count - static_cast<int64_t>(own);
    if (others > 0) PrintWarning(fmt::format("{} also holds {} from elsewhere", output_, Counted(others, ".npy file")));
  }

  const TensorSource& ExpectedFor(const Endpoint& output, size_t output_count) const {
    if (expected_[0].name.empty()) {
      Require(output_count == 1, "{}: it holds one tensor, but there are {} results; pick one with --fetch", expect_,
              output_count);
      return expected_[0];
    }
    auto found = std::ranges::find(expected_, output.name, &TensorSource::name);
    if (found == expected_.end()) {
      found = std::ranges::find(expected_, output.tensor,
                                [](const TensorSource& source) { return ToString(TensorName::Parse(source.name)); });
    }
    Require(found != expected_.end(), "{}: it has no entry {}", expect_, output.name);
    return *found;
  }

  bool MeetsExpectation(const OpenModel& open, std::span<const NamedTensor> results) const {
    bool all_same = true;
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name = results[i].name;
      const Tensor& actual = results[i].tensor;
      const TensorSource& source = ExpectedFor(open.outputs[i], results.size());
      // JSON spells a float32 in just enough digits to find it again, and a string may look like "NaN".
      const bool takes_dtype = source.json && (kInexactTypes | kStrings).contains(actual.dtype());
      Tensor expected = At(expect_, [&] { return source.read(takes_dtype ? actual.dtype() : DType::kUnknown); });
      if (source.json && expected.size() == 0 && actual.size() == 0) expected = actual;  // [] hides later dimensions.
      Tolerance tolerance = tolerance_;
      if (open.model.QuantizationOf(open.outputs[i].tensor) != nullptr) tolerance.steps = tolerance.absolute;
      const Comparison comparison = Compare(actual, expected, tolerance);
      if (!comparison.same) PrintNote(fmt::format("{} is not as expected: {}", name, comparison.description));
      if (comparison.both_nan > 0) PrintWarning(fmt::format("{}: {}", name, BothNanText(comparison)));
      all_same = all_same && comparison.same;
    }
    if (all_same) PrintNote(fmt::format("{} as expected", Counted(static_cast<int64_t>(results.size()), "result")));
    return all_same;
  }

  std::string path_;
  std::string output_;
  std::string expect_;
  bool json_ = false;
  int64_t steps_ = 1;
  Tolerance tolerance_{.relative = 1e-4, .absolute = 1e-5};
  ModelFlags model_flags_;
  TensorFlags tensors_;
  SessionFlags session_flags_;
  ResultFlags results_;
  EachFlags each_;

  std::optional<PictureEncoding> pictures_;
  std::vector<TensorSource> expected_;
  // Members, so that the process can end without taking them apart.
  std::optional<OpenModel> open_;
  std::optional<Session> session_;
};

}  // namespace

CommandInfo RunCommand() {
  return {"run", "Compute a model's outputs from some inputs",
          "  tensorctl run model.pb --feed x=input.npy\n"
          "  tensorctl run saved_model/ --feed inputs.npz --fetch scores --output results.npz\n"
          "  tensorctl run model.ckpt.meta --feed 'x=[[1, 2]]' --feed keep_prob=1 --fetch logits\n"
          "  tensorctl run model.pb --each photos/ --resize 224x224 --scale 1/255 --top-k 5 --output classes.csv\n"
          "  tensorctl run model.keras --each rows.parquet --keep customer --output scores.parquet\n"
          "  tensorctl run bert/ --each texts.txt --lines --tokenizer tokenizer.json --pool mean --pad -o vectors.npy\n"
          "  tensorctl run model.pb --feed image=@cat.jpg --expect golden.npz --atol 1e-3",
          Make<Limited<RunModel>>};
}

}  // namespace tensorctl::cli
