#include <algorithm>
#include <limits>

#include "cli/console.h"
#include "cli/each.h"
#include "cli/limits.h"
#include "cli/shared_flags.h"
#include "lib/base/compare.h"
#include "lib/base/elements.h"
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
    flags.Text("-o,--output", "PATH", output_, "Where to write: .npz, .npy, .json or a folder ending in /");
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
    each_.Declare(flags);
  }

  ExitStatus Run() override {
    try {
      return Compute();
    } catch (const NonFiniteResult& error) {
      PrintError(error.what());
      return kCheckFailed;
    }
  }

 private:
  ExitStatus Compute() {
    const bool is_job = each_.IsWanted(!expect_.empty());
    if (is_job && steps_ > 1)
      Fail(ErrorKind::kUsage, "--steps does not work with --each; --keep-state carries variables from item to item");
    if (!output_.empty() && !is_job) CheckTensorPath(output_, 1);
    if (!expect_.empty()) OpenExpected();
    OpenModel& open = open_.emplace(path_, model_flags_, tensors_);
    if (is_job) return each_.Run(open, session_flags_, tensors_.pixels, output_);
    const SessionOptions options = session_flags_.Options(open.names, open.feeds, open.outputs);
    const TopClasses top = each_.Top(open);
    if (!output_.empty()) CheckTensorPath(output_, top.count > 0 ? top.Names().size() : open.outputs.size());

    At(path_, [&] { session_.emplace(open.model, options); });
    const std::vector<Tensor> values = FeedValues(open.feeds, session_->inputs(), options.seed);
    std::vector<Tensor> tensors;
    for (int64_t step = 0; step < steps_; ++step) tensors = At(path_, [&] { return session_->Run(values); });
    for (size_t i = 0; each_.dequantizes() && i < tensors.size(); ++i)
      tensors[i] = RealValues(open.model, open.outputs[i].tensor, tensors[i]);
    std::vector<NamedTensor> results;
    results.reserve(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) results.push_back({open.outputs[i].name, tensors[i]});
    if (top.count > 0) results = top.Of(tensors[0]);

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
    if (!output_.empty()) WriteTensors(output_, results);
    if (!json_ && (!output_.empty() || !expect_.empty())) return;
    if (json_ || !ResultsGoToTerminal()) return PrintResult(EncodeJsonTensors(results));
    for (const auto& [name, tensor] : results) PrintResult(fmt::format("{}  {}\n", Printable(name), Summary(tensor)));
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
  EachFlags each_;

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
          "  tensorctl run model.pb --feed image=@cat.jpg --expect golden.npz --atol 1e-3",
          Make<Limited<RunModel>>};
}

}  // namespace tensorctl::cli
