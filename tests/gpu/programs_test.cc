// The kernels that run a program, and the precisions below float32, against the CPU.
#include "tests/gpu/on_device.h"

namespace tensorctl {
namespace {

std::vector<std::string> Only(const std::string& op) { return {"@CopyIn", op, "@CopyOut"}; }

class GpuPrograms : public OnDevice {
 protected:
  struct Extents {
    int64_t queries, keys, depth, value_depth;
  };

  // On tensors of [batch, position, head, depth]. `change` is given the scores.
  std::string Attend(Extents n, FunctionRef<std::string(const std::string&)> change) {
    const auto heads = [&](int64_t rows, int64_t depth) {
      return Op("Transpose", {Fed({2, rows, 2, depth}), Vector({0, 2, 1, 3})});
    };
    const std::string scores =
        Op("BatchMatMulV2", {heads(n.queries, n.depth), heads(n.keys, n.depth)}, {{"adj_y", true}});
    const std::string mixed = Op("BatchMatMulV2", {Op("Softmax", {change(scores)}), heads(n.keys, n.value_depth)});
    return Op("Transpose", {mixed, Vector({0, 2, 1, 3})});
  }

  // Hides so many keys at the start.
  std::string Mask(int64_t keys, int64_t hidden, float value) {
    Tensor mask = Tensor::Zeros(DType::kFloat32, {keys});
    std::fill_n(mask.mutable_data<float>(), hidden, value);
    return Const(mask);
  }

  // Each step may read any value before it, and all are read in the end.
  std::string AnyProgram(const Shape& shape, bool reduces) {
    Names values = {Fed(shape), Fed({shape[-1]}), Fed({shape[0], 1})};
    Names unread = {values[0]};
    const auto pick = [&] {
      std::string value = values[random_.Between(0, std::ssize(values) - 1)];
      std::erase(unread, value);
      return value;
    };
    for (int64_t steps = random_.Between(2, 14); steps > 0; --steps) {
      const char* const kinds[] = {"AddV2", "Sub", "Mul", "Maximum", "Tanh", "Mean", "Max"};
      const int64_t kind = random_.Between(0, reduces ? 6 : 4);
      const std::string first = pick();
      values.push_back(kind < 4    ? Op(kinds[kind], {first, pick()})
                       : kind == 4 ? Op(kinds[kind], {first})
                                   : Op(kinds[kind], {first, Int(-1)}, {{"keep_dims", true}}));
      unread.push_back(values.back());
    }
    std::string result = unread[0];
    for (size_t k = 1; k < unread.size(); ++k) result = Op("Sub", {unread[k], result});
    return result;
  }

  // Needs all of six values twice, in opposite orders.
  std::string Tangle(FunctionRef<std::string(const std::string&)> last) {
    const std::string x = Fed({3, 8});
    Names parts;
    for (const char* op : {"Tanh", "Sigmoid", "Exp", "Sin", "Cos", "Erf"}) parts.push_back(Op(op, {x}));
    std::string result = parts[0];
    for (size_t k = 1; k < parts.size(); ++k) result = Op("AddV2", {result, parts[k]});
    result = last(result);
    for (size_t k = parts.size(); k-- > 0;) result = Op("Sub", {result, parts[k]});
    return result;
  }
};

TEST_P(GpuPrograms, RandomChainsAndRows) {
  Names results;
  for (int i = 0; i < 120; ++i)
    results.push_back(AnyProgram({random_.Between(1, 5), random_.OneOf({8, 13, 64, 130})}, i % 3 > 0));
  CompareAllOnDevice(results);
}

TEST_P(GpuPrograms, OneThatNeedsTooManyRegistersIsTakenApart) {
  EXPECT_EQ(Compare({Tangle([](const std::string& sum) { return sum; })}), Only("@Elementwise"));
  EXPECT_EQ(Compare({Tangle([&](const std::string& sum) {
              return Op("Mul", {sum, Op("Mean", {sum, Int(-1)}, {{"keep_dims", true}})});
            })}).size(),
            3);
}

TEST_P(GpuPrograms, ALayerNormOfAnyLengthIsOneStep) {
  for (const int64_t columns : {8, 27, 32, 768, 1001, 16'384}) {
    const std::string sum = Op("AddV2", {Fed({2, 3, columns}), Fed({2, 3, columns})});
    EXPECT_EQ(Compare({LayerNorm(sum, columns)}), Only("@Rows"));
  }
}

TEST_P(GpuPrograms, ASoftmaxTakesMaskedAndHugeScores) {
  Names results;
  for (const int64_t length : {3, 8, 130, 2052}) {
    const std::string scores =
        Op("AddV2", {Op("Mul", {Fed({2, length}), Const(500)}), Mask(length, length - 2, -INFINITY)});
    results.push_back(Op("Softmax", {scores}));
  }
  CompareAllOnDevice(results);
}

TEST_P(GpuPrograms, AttentionOfEveryShapeIsOneStep) {
  for (const Extents n : {Extents{1, 9, 1, 1},
                          {5, 7, 3, 6},
                          {32, 64, 16, 16},
                          {33, 65, 20, 8},
                          {70, 150, 64, 64},
                          {9, 130, 128, 127},
                          {3, 70, 128, 128}}) {
    SCOPED_TRACE(fmt::format("{} queries, {} keys", n.queries, n.keys));
    tolerance_ = 2e-5F;
    EXPECT_EQ(Compare({Attend(n, [](const std::string& scores) { return scores; })}), Only("@Attention"));
    // A whole tile of keys may be hidden.
    const std::string masked = Attend(n, [&](const std::string& scores) {
      const std::string biased = Op("AddV2", {Op("Mul", {scores, Const(0.5)}), Fed({2, 1, n.queries, n.keys})});
      return Op("AddV2", {biased, Mask(n.keys, n.keys / 2, -INFINITY)});
    });
    EXPECT_EQ(Compare({masked}), Only("@Attention"));
    tolerance_ = 5e-3F;
    for (const char* precision : {"tf32", "fp16"}) Compare({masked}, {.precision = precision});
  }
}

TEST_P(GpuPrograms, AttentionTooDeepForATileStaysOnTheDevice) {
  CompareAllOnDevice({Attend({4, 6, 130, 8}, [](const std::string& scores) { return scores; })});
}

TEST_P(GpuPrograms, LowerPrecisionsStayClose) {
  const std::string stem = BiasAndRelu(Conv(Fed({2, 8, 8, 3}), {3, 3, 3, 8}, 2), 8);
  const AttrMap window{{"ksize", Ints({1, 2, 2, 1})}, {"strides", Ints({1, 1, 1, 1})}, {"padding", Text("SAME")}};
  const std::string spread = Op("DepthwiseConv2dNative", {stem, Weights({3, 3, 8, 1})},
                                {{"strides", Ints({1, 1, 1, 1})}, {"padding", Text("SAME")}});
  const std::string joined = Op("ConcatV2", {Op("MaxPool", {spread}, window), Op("Sigmoid", {stem}), stem, Int(3)});
  const std::string rows =
      Op("Reshape", {Op("Transpose", {Conv(joined, {1, 1, 24, 16}), Vector({0, 3, 1, 2})}), Vector({-1, 16})});
  const std::string table = Op("GatherV2", {Weights({9, 16}), Fed(Tensor::Vector<int32_t>({8, 0, 3})), Int(0)});
  const std::string bytes = Cast(Fed(Tensor::Vector<uint8_t>({1, 2, 0, 3}).Reshaped({2, 2})), DType::kFloat32);
  const Names results = {Gelu(Op("MatMul", {LayerNorm(rows, 16), Weights({16, 12})})),
                         Op("Softmax", {Op("MatMul", {table, Fed({16, 5})})}),
                         Op("MatMul", {bytes, Weights({2, 3})}),
                         Op("ConcatV2", {rows, Fed({1, 16}), Int(0)}),
                         Op("Mean", {Op("ResizeBilinear", {spread, Vector({5, 7})}), Vector({1, 2})}),
                         Op("SelectV2", {Op("Greater", {Op("Neg", {Fed({32, 16})}), Const(0)}), rows, Const(-1)}),
                         stem};
  tolerance_ = 5e-3F;
  for (const char* precision : {"tf32", "fp16"}) {
    for (const bool rewrites : {true, false}) Compare(results, {.precision = precision, .rewrite = rewrites});
  }
}

TEST_P(GpuPrograms, WhatNoProductTouchesKeepsTheRangeOfFloat32) {
  const std::string sums = Op("MatMul", {Fed({4, 8}), Weights({8, 8})});
  const std::string large = Op("Mul", {sums, Const(1e6)});
  tolerance_ = 5e-3F;
  Compare({large, Op("Mean", {Op("Square", {large}), Int(0)}), Op("ConcatV2", {sums, large, Int(0)}),
           Op("Softmax", {Op("SelectV2", {Const(Tensor::Scalar(false)), sums, Const(-1e9F)})})},
          {.precision = "fp16"});
}

TENSORCTL_ON_EVERY_GPU(GpuPrograms);

using GpuProgramLaunches = GpuPrograms;

TEST_P(GpuProgramLaunches, EachFusedOpIsOneKernel) {
  const std::string x = Fed({6, 64});
  for (const std::string& result : {LayerNorm(Op("AddV2", {x, Fed({6, 64})}), 64), Op("Softmax", {x}),
                                    Attend({40, 70, 8, 8}, [&](const std::string& s) {
                                      return Op("Mul", {s, Const(2)});
                                    })})
    EXPECT_EQ(CountsOfRun({result}).launches, 1);
  EXPECT_GT(CountsOfRun({Tangle([](const std::string& sum) { return sum; })}).launches, 1);
}

TEST_P(GpuProgramLaunches, HalvesTakeHalfTheMemory) {
  std::string x = Fed({512, 1});
  for (const Shape& weights : {Shape{1, 128}, {128, 128}, {128, 128}, {128, 1}})
    x = BiasAndRelu(Op("MatMul", {x, Weights(weights)}), weights[1]);
  const gpu::EmulatorCounts whole = CountsOfRun({x});
  const gpu::EmulatorCounts half = CountsOfRun({x}, "fp16");
  EXPECT_LT(half.bytes_allocated, whole.bytes_allocated * 52 / 100);
  EXPECT_LT(half.bytes_to_device, whole.bytes_to_device * 52 / 100);
  EXPECT_EQ(LaunchesOf<gpu::Convert>(half), 2);  // On the way in and on the way out.
}

TENSORCTL_ON_THE_EMULATOR(GpuProgramLaunches);

}  // namespace
}  // namespace tensorctl
