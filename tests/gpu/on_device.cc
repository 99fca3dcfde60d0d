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
  constexpr int kRuns = 4;
  options.inputs = Options({}).inputs;
  options.outputs = fetches;
  Session reference(model, {options.inputs, fetches});
  options.device = GetParam();
  options.passes.verifies = true;
  Session session(model, options);
  std::vector<Tensor> values = FeedValues();
  std::vector<StepProfile> profile;
  for (int run = 0; run < kRuns; ++run) {
    const std::vector<Tensor> want = reference.Run(values);
    const std::vector<Tensor> got = session.Run(values, run + 1 == kRuns ? &profile : nullptr);
    for (size_t i = 0; i < want.size(); ++i) {
      const bool is_close =
          Identical(got[i], want[i]) || (want[i].dtype() == DType::kFloat32 && Close(got[i], want[i], tolerance_));
      EXPECT_TRUE(is_close) << fetches[i] << ", " << ToString(want[i].shape()) << ", differs in run " << run;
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

void OnDevice::CompareAllOnDevice(const std::vector<std::string>& fetches) {
  EXPECT_THAT(Compare(fetches), testing::Each(testing::Not(testing::StartsWith("cpu:"))));
}

}  // namespace tensorctl
