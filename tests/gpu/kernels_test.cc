// Each GPU kernel against the CPU's, on seeded random shapes.
#include "tests/gpu/on_device.h"

namespace tensorctl {
namespace {

TEST(GpuDivisor, AgreesWithDivision) {
  RandomTensors random;
  for (int i = 0; i < 20'000; ++i) {
    const int64_t value =
        random.OneOf({1, 2, 3, 1 << 30, INT32_MAX, random.Between(1, 300), random.Between(1, INT32_MAX)});
    const auto number = static_cast<int>(random.OneOf({0, value - 1, value, INT32_MAX, random.Between(0, INT32_MAX)}));
    int quotient = number;
    ASSERT_EQ(gpu::Divisor(value).Split(quotient), number % value);
    ASSERT_EQ(quotient, number / value);
  }
}

TEST(GpuSine, IsWithinTwoUnitsInTheLastPlaceAtAnySize) {
  RandomTensors random;
  for (int i = 0; i < 50'000; ++i) {
    // Half lie as near as floats do to a zero of the sine or the cosine.
    const float x = i % 2 == 0 ? std::bit_cast<float>(static_cast<uint32_t>(random.Between(1 << 23, 0x7f7fffff)))
                               : static_cast<float>(static_cast<double>(random.Between(-100'000, 100'000)) * M_PI_2);
    for (const int quarters : {0, 1}) {
      const double want = quarters == 0 ? std::sin(double{x}) : std::cos(double{x});
      ASSERT_NEAR(gpu::Sine(x, quarters), want, 0x1p-22 * std::abs(want)) << x;
    }
  }
  EXPECT_TRUE(std::signbit(gpu::Sine(-0.0F, 0)));
  EXPECT_TRUE(std::isnan(gpu::Sine(INFINITY, 1)));
}

class GpuKernels : public OnDevice {
 protected:
  // Both sides of the vector width, and an odd count, for which the emulator turns a fusion down.
  int64_t Channels() { return random_.OneOf({1, 2, 3, 4, 6, 8, 12}); }
  const char* Padding() { return random_.Between(0, 1) == 0 ? "SAME" : "VALID"; }

  Shape AnyShape(int64_t rank) {
    Shape shape;
    while (shape.rank() < rank) shape.Append(random_.OneOf({1, 2, 3, 4, 8}));
    return shape;
  }

  std::string AnyEpilogue(std::string sums, const Shape& shape) {
    if (random_.Between(0, 1) == 0) sums = Op("Mul", {sums, Weights({shape[-1]})});
    if (random_.Between(0, 2) > 0) sums = Op("BiasAdd", {sums, Weights({shape[-1]})});
    if (random_.Between(0, 2) == 0) sums = Op("AddV2", {sums, Fed(shape)});
    const char* activations[] = {"Identity", "Relu", "Relu", "Relu6", "Tanh", "LeakyRelu"};
    return Op(activations[random_.Between(0, 5)], {sums});
  }

  Shape ShapeOf(const std::string& tensor) { return Fetch(feeds_, {tensor})[0].shape(); }
};

TEST_P(GpuKernels, Convolutions) {
  Names results;
  for (int i = 0; i < 60; ++i) {
    const int64_t groups = random_.OneOf({1, 1, 2});
    const int64_t depth = Channels();
    const int64_t stride = random_.Between(1, 3);
    const int64_t dilation = stride == 1 ? random_.Between(1, 2) : 1;
    const bool is_depthwise = i % 4 == 0;
    AttrMap attrs{{"strides", Ints({1, stride, stride, 1})},
                  {"dilations", Ints({1, dilation, 1, 1})},
                  {"padding", Text(Padding())}};
    if (i % 3 == 0) {
      const auto pad = [&] { return random_.Between(0, 4); };
      attrs.Set("padding", Text("EXPLICIT"));
      attrs.Set("explicit_paddings", Ints({0, 0, pad(), pad(), pad(), pad(), 0, 0}));
    }
    const Shape image{random_.Between(1, 2), random_.Between(5, 9), random_.Between(4, 9),
                      depth * (is_depthwise ? 1 : groups)};
    const Shape filter{random_.Between(1, 3), random_.OneOf({1, 1, 3, 4}), depth,
                       groups * (is_depthwise ? 1 : Channels())};
    const std::string sums = Op(is_depthwise ? "DepthwiseConv2dNative" : "Conv2D",
                                {Fed(image), i % 5 == 0 ? Fed(filter) : Weights(filter)}, attrs);
    results.push_back(AnyEpilogue(sums, ShapeOf(sums)));
  }
  CompareAllOnDevice(results);
}

TEST_P(GpuKernels, TransposedConvolutions) {
  Names results;
  for (int i = 0; i < 20; ++i) {
    const int64_t stride = random_.Between(1, 3);
    const Shape image{2, random_.Between(4, 9), random_.Between(4, 9), Channels()};
    const std::string filter = Weights({random_.Between(1, 4), random_.Between(1, 4), image[3], Channels()});
    const AttrMap attrs{{"strides", Ints({1, stride, stride, 1})}, {"padding", Text(Padding())}};
    const Shape small = ShapeOf(Op("Conv2D", {Fed(image), filter}, attrs));
    results.push_back(AnyEpilogue(Op("Conv2DBackpropInput", {Vector(image.dims()), filter, Fed(small)}, attrs), image));
  }
  CompareAllOnDevice(results);
}

TEST_P(GpuKernels, VolumesAndChannelsFirst) {
  const AttrMap first{{"strides", Ints({1, 1, 2, 1})}, {"padding", Text("SAME")}, {"data_format", Text("NCHW")}};
  AttrMap pool = first;
  pool.Set("ksize", Ints({1, 1, 3, 2}));
  const std::string image = Fed({2, 4, 6, 5});
  CompareAllOnDevice({Op("Conv2D", {image, Weights({3, 3, 4, 6})}, first), Op("AvgPool", {image}, pool),
                      Op("Conv3D", {Fed({2, 5, 4, 6, 3}), Weights({3, 2, 3, 3, 4})},
                         {{"strides", Ints({1, 2, 1, 2, 1})}, {"padding", Text("SAME")}})});
}

TEST_P(GpuKernels, PoolsAndResizing) {
  Names results;
  for (int i = 0; i < 24; ++i) {
    const std::string image = Fed({2, random_.Between(3, 9), random_.Between(3, 9), Channels()});
    results.push_back(Op(i % 2 == 0 ? "MaxPool" : "AvgPool", {image},
                         {{"ksize", Ints({1, random_.Between(1, 3), random_.Between(1, 3), 1})},
                          {"strides", Ints({1, random_.Between(1, 3), 2, 1})},
                          {"padding", Text(Padding())}}));
    results.push_back(Op(i % 2 == 0 ? "ResizeBilinear" : "ResizeNearestNeighbor",
                         {image, Vector({random_.Between(1, 15), random_.Between(1, 15)})},
                         {{"align_corners", i % 3 == 0}, {"half_pixel_centers", i % 3 == 1}}));
  }
  CompareAllOnDevice(results);
}

TEST_P(GpuKernels, MatMuls) {
  Names results;
  for (int i = 0; i < 48; ++i) {
    const int64_t m = random_.OneOf({1, 2, 7, 16});
    const int64_t k = random_.OneOf({1, 3, 8, 33});
    const int64_t n = Channels();
    const bool transposes_a = i % 4 == 1;
    const bool transposes_b = i % 3 == 1;
    const Shape a = transposes_a ? Shape{k, m} : Shape{m, k};
    const Shape b = transposes_b ? Shape{n, k} : Shape{k, n};
    results.push_back(AnyEpilogue(Op("MatMul", {Fed(a), i % 5 == 0 ? Fed(b) : Weights(b)},
                                     {{"transpose_a", transposes_a}, {"transpose_b", transposes_b}}),
                                  {m, n}));
    results.push_back(Op("BatchMatMulV2",
                         {Fed(Shape{random_.OneOf({1, 2}), 3} + a), Fed(Shape{2, random_.OneOf({1, 3})} + b)},
                         {{"adj_x", transposes_a}, {"adj_y", transposes_b}}));
  }
  for (const int64_t batch : {1, 2}) {
    const std::string heads = Fed({batch, 5, 3, 4});
    const std::string scores = Op("Einsum", {heads, Fed({batch, 6, 3, 4})}, {{"equation", Text("aecd,abcd->acbe")}});
    results.push_back(Op("Einsum", {scores, heads}, {{"equation", Text("acbe,aecd->abcd")}}));
  }
  results.push_back(Op("Einsum", {Fed({3, 3, 2}), Fed({3, 4, 5})}, {{"equation", Text("iij,ikl->lk")}}));
  CompareAllOnDevice(results);
}

TEST_P(GpuKernels, EveryFloatFunction) {
  const std::string x = Op("Mul", {Fed({5, 8}), Const(6)});
  const std::string positive = Op("AddV2", {Op("Abs", {Fed({5, 1})}), Const(0.5)});
  Names results = {x};
  for (const char* op : {"Neg",       "Abs",    "Exp",   "Tanh", "Sigmoid", "Erf",  "Relu",     "Relu6", "Elu",
                         "LeakyRelu", "Square", "Floor", "Ceil", "Round",   "Sign", "Softsign", "Selu",  "Softplus",
                         "Erfc",      "Expm1",  "Sin",   "Cos",  "Atan",    "Sinh", "Cosh",     "Asinh"})
    results.push_back(Op(op, {x}));
  for (const char* op : {"Sqrt", "Rsqrt", "Reciprocal", "Log", "Log1p"}) results.push_back(Op(op, {positive}));
  for (const char* op : {"Tan", "Asin", "Acos", "Atanh"}) results.push_back(Op(op, {Op("Mul", {x, Const(0.15)})}));
  results.push_back(Op("Acosh", {Op("AddV2", {positive, Const(1)})}));
  results.push_back(Op("Pow", {positive, x}));
  for (const char* op : {"Sub", "RealDiv", "Maximum", "Minimum", "SquaredDifference", "Less", "GreaterEqual",
                         "NotEqual", "FloorDiv", "DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py", "Atan2"})
    results.push_back(Op(op, {x, positive}));
  results.push_back(Op("Mul", {x, Op("Sigmoid", {x})}));
  results.push_back(Op("Mul", {x, Op("Tanh", {Op("Softplus", {x})})}));
  results.push_back(Op("RealDiv", {Op("Mul", {x, Op("Relu6", {Op("AddV2", {x, Const(3)})})}), Const(6)}));
  const std::string cubic = Op("AddV2", {x, Op("Mul", {Const(0.044715), Op("Pow", {x, Const(3)})})});
  for (const std::string& curve :
       {Op("Erf", {Op("Mul", {x, Const(0.70710678)})}), Op("Tanh", {Op("Mul", {Const(0.79788456), cubic})})})
    results.push_back(Op("Mul", {Op("Mul", {Const(0.5), x}), Op("AddV2", {Const(1), curve})}));
  CompareAllOnDevice(results);
}

TEST_P(GpuKernels, AChainThatBroadcastsIsOneKernel) {
  for (int i = 0; i < 20; ++i) {
    const Shape whole = AnyShape(random_.Between(0, 5));
    const auto part = [&] {
      Shape shape = whole;
      for (int axis = 0; axis < shape.rank(); ++axis) shape.Set(axis, random_.OneOf({1, whole[axis]}));
      return Fed(shape);
    };
    const std::string chain = Op("Tanh", {Op("Sub", {part(), Op("Mul", {Fed(whole), part()})})});
    EXPECT_EQ(Compare({chain}), (Names{"@CopyIn", "@Elementwise", "@CopyOut"}));
    CompareAllOnDevice({Op("SelectV2", {Op("Greater", {Op("Neg", {part()}), part()}), part(), chain})});
  }
}

TEST_P(GpuKernels, ReductionsOfEveryTeamSize) {
  Names results;
  for (const int64_t length : {1, 5, 31, 33, 300, 9000}) {
    const std::string rows = Fed({3, length});
    for (const char* op : {"Mean", "Max", "Min"}) results.push_back(Op(op, {rows, Int(1)}));
    for (const char* op : {"Softmax", "LogSoftmax"}) results.push_back(Op(op, {rows}));
    results.push_back(Op("Sum", {Fed({2, length, 3, 2}), Vector({1, 3})}));
    const std::string none = Weights({0});
    results.push_back(Op("FusedBatchNormV3", {Fed({1, 3, length, 1}), Weights({3}), Weights({3}), none, none},
                         {{"data_format", Text("NCHW")}}));
  }
  results.push_back(Op("Prod", {Fed({20, 17'000}), Int(0)}));
  const std::string image = Fed({2, 3, 5, 4});
  results.push_back(
      Op("FusedBatchNormV3", {image, Fed({4}), Fed({4}), Fed({4}), Weights({4}, 0.5)}, {{"is_training", false}}));
  CompareAllOnDevice(results);
}

TEST_P(GpuKernels, MovesOfEveryWidth) {
  Names results;
  for (const DType dtype :
       {DType::kUInt8, DType::kInt16, DType::kFloat32, DType::kInt64, DType::kFloat64, DType::kBool}) {
    for (int i = 0; i < 6; ++i) {
      const Shape shape = AnyShape(3) + Shape{random_.OneOf({2, 4, 16})};
      const std::string x = Cast(Op("Mul", {Fed(shape), Const(300)}), dtype);
      std::vector<int64_t> order = {0, 1, 2, 3};
      std::swap(order[random_.Between(0, 3)], order[random_.Between(0, 3)]);
      const int axis = static_cast<int>(random_.Between(0, 3));
      const std::string pads = Const(Tensor::Vector<int32_t>({0, 0, 1, 0, 0, 1, i % 3, 2}).Reshaped({4, 2}));
      const Tensor picks = Tensor::Vector<int64_t>({shape[axis] - 1, 0, shape[axis] / 2});
      results.insert(results.end(),
                     {Cast(x, DType::kFloat32), Op("Transpose", {x, Vector(order)}), Op("ConcatV2", {x, x, Int(axis)}),
                      Op("Pad", {x, pads}), Op("MirrorPad", {x, pads}, {{"mode", Text("SYMMETRIC")}}),
                      Op("Tile", {x, Vector({1, 2, 1, 3})}), Op("GatherV2", {x, Fed(picks), Int(axis)}),
                      Op("Split", {Int(3), x}, {{"num_split", int64_t{2}}}) + ":1",
                      Op("StridedSlice", {x, Vector({0, -1, 0, 1}), Vector({9, -9, 9, 99}), Vector({1, -1, 2, 1})})});
    }
  }
  CompareAllOnDevice(results);
}

TEST_P(GpuKernels, TransposesOfEveryWidthAndEdge) {
  Names results;
  for (const DType dtype : {DType::kUInt8, DType::kInt16, DType::kFloat32, DType::kFloat64}) {
    for (const auto& order : {std::vector<int64_t>{0, 2, 1}, {2, 1, 0}, {1, 2, 0}}) {
      const Shape shape{random_.OneOf({1, 9, 33}), random_.OneOf({8, 32, 45}), random_.OneOf({8, 31, 64, 70})};
      results.push_back(Op("Transpose", {Cast(Op("Mul", {Fed(shape), Const(300)}), dtype), Vector(order)}));
    }
  }
  CompareAllOnDevice(results);
}

TEST_P(GpuKernels, LongReductionsAreCutIntoParts) {
  tolerance_ = 1e-4F;
  CompareAllOnDevice({Op("Mean", {Fed({70'001}), Int(0)}), Op("Max", {Fed({2, 33'333}), Int(1)}),
                      Op("Sum", {Fed({2, 2'501, 9}), Int(1)}), Op("Min", {Fed({20'000, 2}), Int(0)}),
                      Op("Mean", {Fed({1'100, 9, 40}), Vector({0, 2})})});
}

TEST_P(GpuKernels, BatchesLargerThanTheLibrariesTake) {
  CompareAllOnDevice({Op("BatchMatMulV2", {Fed({70'001, 1, 3}), Fed({70'001, 3, 1})})});
}

TEST_P(GpuKernels, AConvolutionMayAddItsOwnInput) {
  const std::string x = Fed({2, 6, 5, 8});
  const std::string sums = Op("BiasAdd", {Conv(x, {3, 3, 8, 8}), Weights({8})});
  EXPECT_EQ(Compare({Op("Relu", {Op("AddV2", {sums, x})})}), (Names{"@CopyIn", "@Conv", "@CopyOut"}));
}

TEST_P(GpuKernels, TimedAlgorithmsGiveTheSameResults) {
  const std::string image = BiasAndRelu(Conv(Fed({2, 8, 8, 16}), {3, 3, 16, 16}), 16);
  Compare({BiasAndRelu(Op("MatMul", {Op("Reshape", {image, Vector({-1, 64})}), Weights({64, 32})}), 32)},
          {.times_algorithms_after = 0});
}

TENSORCTL_ON_EVERY_GPU(GpuKernels);

using GpuLaunches = OnDevice;

TEST_P(GpuLaunches, ATransposeGoesThroughTiles) {
  EXPECT_EQ(LaunchesOf<gpu::Transpose>(CountsOfRun({Op("Transpose", {Fed({3, 40, 50}), Vector({0, 2, 1})})})), 1);
}

TEST_P(GpuLaunches, OnlyALongReductionTakesTwoKernels) {
  EXPECT_EQ(LaunchesOf<gpu::Reduce>(CountsOfRun({Op("Sum", {Fed({2, 100'000}), Int(1)})})), 2);
  EXPECT_EQ(LaunchesOf<gpu::Reduce>(CountsOfRun({Op("Sum", {Fed({200, 1'000}), Int(1)})})), 1);
}

TEST_P(GpuLaunches, NothingIsClearedBeforeItIsWritten) {
  // The stride makes the padding uneven, so the image is copied first.
  const std::string result = BiasAndRelu(Conv(Fed({1, 8, 8, 4}), {3, 3, 4, 4}, 2), 4);
  Session session(model, Options({result}));
  session.Run(FeedValues());
  const gpu::EmulatorCounts counts = CountsDuring([&] { session.Run(FeedValues()); });
  EXPECT_EQ(counts.launches, 2);
  EXPECT_EQ(LaunchesOf<gpu::Pool<4>>(counts), 1);
}

TENSORCTL_ON_THE_EMULATOR(GpuLaunches);

}  // namespace
}  // namespace tensorctl
