// Runs the cases that record.py and differential.py record from TensorFlow. recording.py describes the files.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <filesystem>

#include "lib/analysis/propagate.h"
#include "lib/base/cast.h"
#include "lib/export/export.h"
#include "lib/formats/load_model.h"
#include "lib/runtime/session.h"
#include "tests/gpu/on_device.h"

namespace tensorctl {
namespace {

struct RecordedCase {
  std::string name;
  Model model;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Tensor> feeds;
  std::vector<Tensor> expected;
  double tolerance = 0;
  bool is_refused = false;
};

std::vector<RecordedCase> SplitIntoCases(const Graph& graph) {
  std::vector<RecordedCase> cases(1);
  for (const Node& node : graph.nodes) {
    RecordedCase& current = cases.back();
    if (node.attrs.Find("_version") != nullptr) {
      EXPECT_EQ(node.attrs.Int("_version"), 1);
      current.name = node.name;
      current.tolerance = node.attrs.Float("_tolerance");
      current.is_refused = node.attrs.Bool("_refused");
      current.model.graph.functions = graph.functions;
      current.model.graph.producer_version = graph.producer_version;
      cases.emplace_back();
      continue;
    }
    const std::string role = node.name.substr(node.name.find('/') + 1);
    if (role.starts_with("input_")) current.inputs.push_back(node.name + ":0");
    if (role.starts_with("output_")) current.outputs.push_back(node.name + ":0");
    if (role.starts_with("feed_") || role.starts_with("expected_")) {
      (role[0] == 'f' ? current.feeds : current.expected)
          .push_back(node.attrs.ConstantValue("value").ToTensor().Aligned());
    }
    current.model.graph.nodes.push_back(node);
  }
  cases.pop_back();
  return cases;
}

bool IsNear(std::complex<double> got, std::complex<double> wanted, double tolerance) {
  const auto is_nan = [](std::complex<double> x) { return std::isnan(x.real()) || std::isnan(x.imag()); };
  if (got == wanted || (is_nan(got) && is_nan(wanted))) return true;
  return std::isfinite(std::abs(wanted)) && std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted));
}

// Empty if there is none.
std::string Difference(const Tensor& got, const Tensor& wanted, double tolerance) {
  if (got.dtype() != wanted.dtype() || got.shape() != wanted.shape()) {
    return fmt::format("{} {}, expected {} {}", got.dtype(), got.shape(), wanted.dtype(), wanted.shape());
  }
  if (Identical(got, wanted)) return "";
  if (got.dtype() == DType::kString) return "the strings differ";
  const bool is_inexact = (kFloats | kHalves | kComplexes).contains(got.dtype());
  const Tensor a = Cast(got, DType::kComplex128);
  const Tensor b = Cast(wanted, DType::kComplex128);
  for (int64_t i = 0; i < got.size(); ++i) {
    const std::complex<double> x = a.data<std::complex<double>>()[i];
    const std::complex<double> y = b.data<std::complex<double>>()[i];
    if (!IsNear(x, y, is_inexact ? tolerance : 0)) {
      return fmt::format("element {} is ({}, {}), expected ({}, {})", i, x.real(), x.imag(), y.real(), y.imag());
    }
  }
  return is_inexact ? "" : "the integers differ in their low bits";
}

// The inputs that are not fed become constants, so that planning sees their values.
void ExpectResults(const RecordedCase& recorded, size_t fed_inputs, const char* device = "cpu") {
  SCOPED_TRACE(fmt::format("{}, with {} inputs fed", recorded.name, fed_inputs));
  Model model = recorded.model;
  size_t input = 0;
  for (Node& node : model.graph.nodes) {
    if (input == recorded.inputs.size() || node.name + ":0" != recorded.inputs[input] || input++ < fed_inputs) continue;
    node.op = "Const";
    node.attrs.Set("value", Constant::Of(recorded.feeds[input - 1]));
  }
  SessionOptions options{.device = device};
  options.inputs.assign(recorded.inputs.begin(), recorded.inputs.begin() + fed_inputs);
  options.outputs = recorded.outputs;
  try {
    const std::vector<Tensor> results = Session(model, options).Run(std::span(recorded.feeds).first(fed_inputs));
    ASSERT_FALSE(recorded.is_refused) << "it ran, but TensorFlow refuses it";
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_EQ(Difference(results[i], recorded.expected[i], recorded.tolerance), "") << "output " << i;
  } catch (const Error& error) {
    EXPECT_TRUE(recorded.is_refused && error.kind() == ErrorKind::kBadInput) << error.what();
  }
}

// Only the first input is fed. The file is run by our own reader.
void ExpectResultsOnceExported(const RecordedCase& recorded, ExportFormat format) {
  SCOPED_TRACE(fmt::format("{}, as {}", recorded.name, format == ExportFormat::kOnnx ? "ONNX" : "TFLite"));
  Model model = recorded.model;
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
  for (Node& node : model.graph.nodes) {
    const auto input = std::ranges::find(recorded.inputs, node.name + ":0");
    if (input == recorded.inputs.end()) continue;
    const Tensor& feed = recorded.feeds[input - recorded.inputs.begin()];
    if (input == recorded.inputs.begin()) {
      node.attrs.Set("shape", feed.shape());
      inputs.push_back({"x", *input});
    } else {
      node.op = "Const";
      node.attrs.Set("value", Constant::Of(feed));
    }
  }
  outputs.reserve(recorded.outputs.size());
  for (const std::string& output : recorded.outputs) outputs.push_back({fmt::format("y{}", outputs.size()), output});
  std::optional<exporter::Export> exported;
  try {
    exported.emplace(model, inputs, outputs, exporter::ExportOptions{.format = format});
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kUnsupported) << error.what();
    return;
  }
  try {
    const Model written = exported->ReadWritten();
    const Names names(written);
    SessionOptions options;
    for (const Endpoint& input : inputs) options.inputs.push_back(names.Input(input.name).tensor);
    for (const Endpoint& output : outputs) options.outputs.push_back(names.Output(output.name).tensor);
    const std::vector<Tensor> results = Session(written, options).Run(std::span(recorded.feeds).first(inputs.size()));
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_EQ(Difference(results[i], recorded.expected[i], std::max(recorded.tolerance, 1e-4)), "") << "output " << i;
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
  }
}

enum class Knowledge { kValue, kShape, kRank, kNothing };

// However little is known of the first input and of the others, what is inferred must be true.
void ExpectTrueShapes(const RecordedCase& recorded, Knowledge of_first, Knowledge of_others) {
  SCOPED_TRACE(fmt::format("{}, with knowledge {} and {}", recorded.name, static_cast<int>(of_first),
                           static_cast<int>(of_others)));
  std::vector<TensorInfo> inputs;
  for (const Tensor& feed : recorded.feeds) {
    const Knowledge known = inputs.empty() ? of_first : of_others;
    TensorInfo& info =
        inputs.emplace_back(known == Knowledge::kValue ? TensorInfo::OfValue(feed) : TensorInfo::OfShape(feed));
    if (known >= Knowledge::kRank)
      info.shape = known == Knowledge::kRank ? Shape::OfRank(feed.rank()) : Shape::Unknown();
  }
  Findings findings;
  Flow flow = BuildFlow(recorded.model.graph, {recorded.inputs, recorded.outputs}, findings);
  PropagateShapes(flow, inputs, Environment(), findings);
  ASSERT_NO_THROW(ThrowIfErrors(findings));
  for (size_t i = 0; i < recorded.expected.size(); ++i) {
    const Shape& inferred = flow.info(flow.outputs[i]).shape;
    EXPECT_TRUE(Compatible(inferred, recorded.expected[i].shape()))
        << "inferred " << ToString(inferred) << ", but output " << i << " is "
        << ToString(recorded.expected[i].shape());
  }
}

std::vector<std::filesystem::path> CaseFiles() {
  const char* folder = std::getenv("TENSORCTL_OP_CASES");
  std::error_code missing;
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder != nullptr ? folder : "testdata/ops", missing))
    files.push_back(entry.path());
  std::ranges::sort(files);
  return files;
}

class RecordedCases : public testing::TestWithParam<std::filesystem::path> {
 protected:
  const Model file_ = LoadModel(GetParam());
  const std::vector<RecordedCase> cases_ = SplitIntoCases(file_.graph);
};

TEST_P(RecordedCases, GiveTensorFlowsResults) {
  ASSERT_FALSE(cases_.empty());
  for (const RecordedCase& recorded : cases_) {
    ExpectResults(recorded, 0);
    if (!recorded.inputs.empty()) ExpectResults(recorded, 1);
    if (recorded.inputs.size() > 1) ExpectResults(recorded, recorded.inputs.size());
  }
}

TEST_P(RecordedCases, GiveThemOnEmulatedGpu) {
  for (const RecordedCase& recorded : cases_)
    ExpectResults(recorded, std::min<size_t>(recorded.inputs.size(), 1), "emulated");
}

TEST_P(RecordedCases, GiveThemOnCuda) {
  TENSORCTL_SKIP_WITHOUT_CARD();
  for (const RecordedCase& recorded : cases_)
    ExpectResults(recorded, std::min<size_t>(recorded.inputs.size(), 1), "cuda");
}

TEST_P(RecordedCases, GiveThemOnceExportedOrAreRefused) {
  for (const RecordedCase& recorded : cases_) {
    if (recorded.is_refused) continue;
    for (const ExportFormat format : {ExportFormat::kOnnx, ExportFormat::kTflite})
      ExpectResultsOnceExported(recorded, format);
  }
}

TEST_P(RecordedCases, InferOnlyTrueShapes) {
  using enum Knowledge;
  for (const RecordedCase& recorded : cases_) {
    if (recorded.is_refused) continue;
    for (Knowledge of_first : {kShape, kRank, kNothing}) {
      for (Knowledge of_others : {kValue, kShape, kRank, kNothing}) ExpectTrueShapes(recorded, of_first, of_others);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, RecordedCases, testing::ValuesIn(CaseFiles()),
                         [](const auto& info) { return info.param.stem().string(); });

}  // namespace
}  // namespace tensorctl
