// A first run multiplies every value, and later ones may leave out the zeros.
#include "kernels/cpu/sparsity.h"

#include <limits>

#include "kernels/cpu/direct.h"
#include "tests/kernels/on_each_target.h"

namespace tensorctl::cpu {
namespace {

class SimdSparsity : public OnEachTarget {
 protected:
  Tensor Rectified(Shape shape, float density) {
    Tensor values = random_.Floats(std::move(shape), density - 1, density);
    for (float& value : values.mutable_values<float>()) value = std::max(value, 0.0F);
    return values;
  }

  static Tensor Run(const DirectConvolution& convolution, const Tensor& input, const Epilogue& epilogue,
                    const Tensor& residual) {
    Tensor out(DType::kFloat32, residual.shape());
    convolution(input.data<float>(), {out.mutable_data<float>(), out.dim(1), &epilogue, residual.data<float>()});
    return out;
  }
};

TEST_P(SimdSparsity, LeavingOutZerosChangesNoBit) {
  int sparse_rounds = 0;
  for (int round = 0; round < 40; ++round) {
    ConvShape shape{{1, {}, random_.OneOf({40, 64, 100, 200, 700})}, random_.OneOf({64, 70, 96, 128, 200, 330})};
    const int64_t taps = shape.channels < 200 ? random_.OneOf({1, 3}) : 1;
    for (int axis = 1; axis < 3; ++axis) {
      const int64_t side = random_.Between(4, 15);
      shape.axes[axis] = {.input = side, .output = side, .taps = taps, .pad_before = taps / 2};
    }
    const float density = round % 2 == 0 ? 0.02F : 0.3F;
    const Segment line{0, taps * shape.channels};
    sparse_rounds += density < BreakEvenDensity(shape.output_pixels() / 2, {&line, 1}, shape.filters) ? 1 : 0;
    Epilogue epilogue(shape.filters);
    std::ranges::copy(random_.Floats({shape.filters}).values<float>(), epilogue.scale.begin());
    std::ranges::copy(random_.Floats({shape.filters}).values<float>(), epilogue.bias.begin());
    epilogue.low = -1;
    epilogue.activation = round % 3 == 0 ? FloatFunction::kTanh : FloatFunction::kIdentity;
    epilogue.has_late_residual = round % 6 == 0;
    Tensor input = Rectified({shape.input_pixels(), shape.channels}, density);
    if (round % 5 == 0) input.mutable_data<float>()[77] = std::numeric_limits<float>::infinity();
    const Tensor residual = random_.Floats({shape.output_pixels(), shape.filters});
    const DirectConvolution convolution(shape, {random_.Floats({shape.taps(), shape.channels, shape.filters})});
    const Tensor first = Run(convolution, input, epilogue, residual);
    ASSERT_TRUE(Identical(Run(convolution, input, epilogue, residual), first)) << "round " << round;
  }
  EXPECT_GT(sparse_rounds, 15);
}

TEST_P(SimdSparsity, ZeroTimesAnInfiniteWeightIsStillNan) {
  const ConvShape shape{{96, {}, 128}, 128};
  Tensor filter = random_.Floats({1, 128, 128});
  filter.mutable_data<float>()[5 * 128 + 9] = std::numeric_limits<float>::infinity();
  const DirectConvolution convolution(shape, {filter});
  const Tensor zeros = Tensor::Zeros(DType::kFloat32, {96, 128});
  for (int run = 0; run < 2; ++run) {
    const Tensor out = Run(convolution, zeros, Epilogue(128), zeros);
    for (int64_t i = 0; i < out.size(); ++i) ASSERT_EQ(std::isnan(out.data<float>()[i]), i % 128 == 9) << i;
  }
}

TEST_P(SimdSparsity, NoShapeTakesADenseOperandForASparseOne) {
  for (const int64_t rows : {1, 11, 12, 50, 192}) {
    for (const int64_t depth : {1, 8, 64, 100, 4096}) {
      for (const int64_t columns : {1, 16, 64, 1000}) {
        const Segment whole{0, depth};
        const double limit = BreakEvenDensity(rows, {&whole, 1}, columns);
        EXPECT_LT(limit, 0.75);
        EXPECT_TRUE(limit <= 0 || (rows >= kTileRows && depth > 8 && columns > 1))
            << rows << "x" << depth << "x" << columns;
      }
    }
  }
}

TENSORCTL_TEST_ON_EACH_TARGET(SimdSparsity);

}  // namespace
}  // namespace tensorctl::cpu
