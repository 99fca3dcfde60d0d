#include "lib/gpu/layer.h"

#include <algorithm>

#include "lib/base/cast.h"
#include "lib/ops/fused/epilogue.h"

namespace tensorctl {

gpu::Epilogue EpiloguePlan::At(const Addresses& at) const {
  return {low, high, activation, at(bias), at(slope), at(residual), at(out)};
}

GpuLayer::GpuLayer(Builder& builder, int64_t columns, Buffer out) : builder_(builder), columns_(columns) {
  const cpu::Epilogue epilogue = EpilogueOf(builder, columns);
  const auto used = [&](const std::vector<float>& values) { return std::span(values).first(columns); };
  if (std::ranges::count(used(epilogue.scale), 1.0F) < columns)
    scale_.assign(epilogue.scale.begin(), epilogue.scale.begin() + columns);
  epilogue_ = {.low = epilogue.low, .high = epilogue.high, .activation = epilogue.activation, .out = out};
  const bool has_relu = epilogue.low == 0;
  // cuDNN has no ReLU without a bias.
  if (has_relu || std::ranges::count(used(epilogue.bias), 0.0F) < columns) {
    const Tensor bias = Tensor::View(DType::kFloat32, {columns}, epilogue.bias.data(), nullptr);
    epilogue_.bias = builder.Keep(builder.gpu().Upload(Stored(bias)), out);
  }
  if (!epilogue.slope.empty()) epilogue_.slope = builder.Table(used(epilogue.slope));
  if (const int residual = ResidualInput(builder); residual >= 0) epilogue_.residual = builder.FloatInput(residual);
  if (epilogue.high != INFINITY) return;
  // cuBLASLt's GELU is the tanh form, but promises no accuracy, so it is for precisions that round anyway.
  const bool is_gelu =
      epilogue.activation == FloatFunction::kGeluTanh && builder.gpu().precision() != gpu::Precision::kFloat32;
  const bool is_linear = epilogue.activation == FloatFunction::kIdentity;
  if (epilogue.low == -INFINITY ? is_linear || is_gelu : has_relu && is_linear && !builder.gpu().keeps_nans)
    fusion_ = {!!epilogue_.bias, !!epilogue_.residual, has_relu ? FloatFunction::kRelu : epilogue.activation};
}

Tensor GpuLayer::Stored(const Tensor& floats) const {
  return epilogue_.out.holds_halves() ? Cast(floats, DType::kFloat16) : floats;
}

Buffer GpuLayer::Weights(const Shape& block, const std::vector<int64_t>& strides, int column_axis) const {
  DeclineUnless(builder_.dtype(1) == DType::kFloat32 && Narrow(block.size()) > 0);
  const cpu::StridedCopy copy(block, {0, strides}, cpu::Layout::Dense(block));
  const Tensor& constant = builder_.input(1).value;
  if (!constant) {  // Then it is not fused, and has no scale.
    const Buffer arranged = builder_.ScratchLike(block.size(), epilogue_.out);
    builder_.Copy(copy, builder_.Input(1), arranged);
    return arranged;
  }
  std::string form = fmt::format("{} {} {} {} ", block, ListText(strides), column_axis, epilogue_.out.element_size);
  if (!scale_.empty()) form.append(reinterpret_cast<const char*>(scale_.data()), scale_.size() * sizeof(float));
  const auto arrange = [&] {
    Tensor weights(DType::kFloat32, block);
    copy.Run(constant.Aligned(), weights);
    const int64_t inner = block.size(column_axis + 1, block.rank());
    for (int64_t run = 0; !scale_.empty() && run < block.size() / inner; ++run) {
      for (float& weight : weights.mutable_values<float>().subspan(run * inner, inner))
        weight *= scale_[run % columns_];
    }
    return Stored(weights);
  };
  return builder_.Keep(builder_.gpu().Resident(constant, std::move(form), arrange), epilogue_.out);
}

GpuCommand GpuLayer::Finish() const {
  GpuCommand finish;
  if (fusion_ == gpu::Fusion()) return finish;
  WithWidthFor(columns_, [&]<int kWidth>() {
    finish =
        Builder::Bound(gpu::Finish<kWidth>{Narrow(builder_.output(0).shape.size() / kWidth), gpu::Divisor(columns_)},
                       [epilogue = epilogue_](auto& k, const Addresses& at) { k.epilogue = epilogue.At(at); });
  });
  return finish;
}

gpu::Gemm DenseGemm(int64_t rows, int64_t depth, int64_t columns) {
  return {.first = {depth, columns, depth, 0, true}, .second = {depth, rows, depth}, .out = {columns, rows, columns}};
}

}  // namespace tensorctl
