#include "tests/gpu/on_device.h"

#include "kernels/cuda/cuda.h"
#include "lib/base/cast.h"

namespace tensorctl {

std::string MissingCard() {
  try {
    cuda::Open(0);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

gpu::EmulatorCounts CountsDuring(FunctionRef<void()> work) {
  using Counts = gpu::EmulatorCounts;
  const Counts before = gpu::CountsOfEmulator();
  work();
  Counts counts = gpu::CountsOfEmulator();
  for (const auto member : {&Counts::bytes_to_device, &Counts::bytes_to_host, &Counts::launches, &Counts::replays,
                            &Counts::timings, &Counts::library_time, &Counts::bytes_allocated})
    counts.*member -= before.*member;
  for (size_t k = 0; k < counts.kernels.size(); ++k) counts.kernels[k] -= before.kernels[k];
  return counts;
}

void OnDevice::SetUp() {
  if (GetParam() == std::string("cuda")) TENSORCTL_SKIP_WITHOUT_CARD();
}

std::string OnDevice::Fed(const Tensor& value) {
  std::string name = Input(fmt::format("x{}", feeds_.size()), value.dtype());
  feeds_[name] = value;
  return name;
}

std::string OnDevice::Vector(const std::vector<int64_t>& values) {
  return Const(tensorctl::Cast(Tensor::Vector(values), DType::kInt32));
}

std::string OnDevice::LayerNorm(const std::string& x, int64_t columns) {
  const auto mean = [&](const std::string& of) { return Op("Mean", {of, Int(-1)}, {{"keep_dims", true}}); };
  const std::string center = mean(x);
  const std::string variance = mean(Op("SquaredDifference", {x, center}));
  const std::string factor = Op("Mul", {Op("Rsqrt", {Op("AddV2", {variance, Const(1e-3F)})}), Weights({columns})});
  return Op("AddV2", {Op("Mul", {x, factor}), Op("Sub", {Weights({columns}), Op("Mul", {center, factor})})});
}

std::string OnDevice::Gelu(const std::string& x) {
  const std::string cubic = Op("AddV2", {x, Op("Mul", {Const(0.044715), Op("Pow", {x, Const(3)})})});
  return Op("Mul",
            {Op("Mul", {Const(0.5), x}), Op("AddV2", {Const(1), Op("Tanh", {Op("Mul", {Const(0.79788456), cubic})})})});
}

SessionOptions OnDevice::Options(std::vector<std::string> fetches) const {
  SessionOptions options{.outputs = std::move(fetches), .device = GetParam()};
  for (const auto& [name, value] : feeds_) options.inputs.push_back(name);
  return options;
}

std::vector<Tensor> OnDevice::FeedValues() const {
  std::vector<Tensor> values;
  for (const auto& [name, value] : feeds_) values.push_back(value);
  return values;
}

std::vector<std::string> OnDevice::Compare(const std::vector<std::string>& fetches, SessionOptions options) {
  constexpr int kRuns = 5;
  options.inputs = Options({}).inputs;
  options.outputs = fetches;
  Session reference(model, {options.inputs, fetches});
  options.device = GetParam();
  options.passes.verifies = true;
  Session session(model, options);
  options.separates_tensors = true;
  Session separated(model, options);
  std::vector<Tensor> values = FeedValues();
  std::vector<StepProfile> profile;
  for (int run = 0; run < kRuns; ++run) {
    const std::vector<Tensor> want = reference.Run(values);
    const std::vector<Tensor> got = (run == 0 ? separated : session).Run(values, run + 1 == kRuns ? &profile : nullptr);
    for (size_t i = 0; i < want.size(); ++i) {
      if (Identical(got[i], want[i])) continue;
      EXPECT_TRUE(want[i].dtype() == DType::kFloat32 ? Close(got[i], want[i], tolerance_) : testing::AssertionFailure())
          << fetches[i] << ", " << ToString(want[i].shape()) << ", differs in run " << run;
    }
    for (Tensor& value : values) {
      if (value.dtype() == DType::kFloat32) value = random_.Floats(value.shape());
    }
  }
  std::vector<std::string> ops(profile.size());
  std::ranges::transform(profile, ops.begin(),
                         [](const StepProfile& step) { return (step.device == "cpu" ? "cpu:" : "") + step.op; });
  return ops;
}

gpu::EmulatorCounts OnDevice::CountsOfRun(const std::vector<std::string>& fetches, const char* precision) {
  SessionOptions options = Options(fetches);
  options.precision = precision;
  return CountsDuring([&] { Session(model, options).Run(FeedValues()); });
}

void OnDevice::CompareAllOnDevice(const std::vector<std::string>& fetches) {
  EXPECT_THAT(Compare(fetches), testing::Each(testing::Not(testing::StartsWith("cpu:"))));
}

}  // namespace tensorctl
