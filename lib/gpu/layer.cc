#include "lib/gpu/layer.h"

#include <algorithm>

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
  if (has_relu || std::ranges::count(used(epilogue.bias), 0.0F) < columns)
    epilogue_.bias = builder.Table(used(epilogue.bias));
  if (!epilogue.slope.empty()) epilogue_.slope = builder.Table(used(epilogue.slope));
  if (const int residual = ResidualInput(builder); residual >= 0) epilogue_.residual = builder.FloatInput(residual);
  if (epilogue.activation == FloatFunction::kIdentity && epilogue.high == INFINITY &&
      (has_relu || epilogue.low == -INFINITY))
    fusion_ = {!!epilogue_.bias, !!epilogue_.residual, has_relu};
}

Buffer GpuLayer::Weights(const Shape& block, const std::vector<int64_t>& strides, int column_axis) const {
  DeclineUnless(builder_.dtype(1) == DType::kFloat32 && Narrow(block.size()) > 0);
  const cpu::StridedCopy copy(block, {0, strides}, cpu::Layout::Dense(block));
  const Tensor& constant = builder_.input(1).value;
  if (!constant) {  // Then it is not fused, and has no scale.
    const Buffer arranged = builder_.ScratchFloats(block.size());
    builder_.Copy(copy, sizeof(float), builder_.Input(1), arranged);
    return arranged;
  }
  std::string form = fmt::format("{} {} {} ", block, ListText(strides), column_axis);
  if (!scale_.empty()) form.append(reinterpret_cast<const char*>(scale_.data()), scale_.size() * sizeof(float));
  return builder_.Keep(builder_.gpu().Resident(constant, std::move(form), [&] {
    Tensor weights(DType::kFloat32, block);
    copy.Run(constant.Aligned(), weights);
    const int64_t inner = block.size(column_axis + 1, block.rank());
    for (int64_t run = 0; !scale_.empty() && run < block.size() / inner; ++run) {
      for (float& weight : weights.mutable_values<float>().subspan(run * inner, inner))
        weight *= scale_[run % columns_];
    }
    return weights;
  }));
}

void GpuLayer::Call(const std::shared_ptr<const gpu::Routine>& routine, Buffer first, Buffer second) const {
  DeclineUnless(routine != nullptr);
  const bool is_bare = fusion_ && !fusion_->has_bias && !fusion_->has_residual && !fusion_->has_relu;
  WithWidthFor(columns_, [&]<int kWidth>() {
    builder_.Add([routine, first, second, is_bare, workspace = builder_.Scratch(routine->workspace_bytes()),
                  epilogue = epilogue_, may_fuse = fusion_.has_value(), columns = gpu::Divisor(columns_),
                  count = Narrow(builder_.output(0).shape.size() / kWidth)](gpu::Stream& stream, const Addresses& at) {
      const bool has_fused = routine->Enqueue(
          stream, {at(first), at(second), at(epilogue.bias), at(epilogue.residual), at(epilogue.out), at(workspace)});
      if (!is_bare && !(may_fuse && has_fused)) stream.Enqueue(gpu::Finish<kWidth>{count, columns, epilogue.At(at)});
    });
  });
}

void Multiply(Builder& b, const gpu::Gemm& gemm, Buffer first, Buffer second, Buffer out) {
  const auto routine = b.gpu().backend().Prepare(gemm, b.gpu().precision());
  DeclineUnless(routine != nullptr);
  b.Add([=, workspace = b.Scratch(routine->workspace_bytes())](gpu::Stream& stream, const Addresses& at) {
    routine->Enqueue(stream, {at(first), at(second), nullptr, nullptr, at(out), at(workspace)});
  });
}

gpu::Gemm DenseGemm(int64_t rows, int64_t depth, int64_t columns) {
  return {.first = {depth, columns, depth, 0, true}, .second = {depth, rows, depth}, .out = {columns, rows, columns}};
}

}  // namespace tensorctl
