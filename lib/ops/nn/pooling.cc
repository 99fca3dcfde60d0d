// Max and average pooling in two and three dimensions.
#include "kernels/cpu/pooling.h"

#include "lib/base/cast.h"
#include "lib/ops/geometry.h"

namespace tensorctl {
namespace {

bool IsMax(const NodeContext& c) { return c.op().name.starts_with("Max"); }

// A maximum may instead be taken over groups of channels, each pixel by itself. Returns their size, or 1.
int64_t ChannelWindow(const NodeContext& c, std::vector<int64_t>& sizes, std::vector<int64_t>& strides) {
  const int axis = PoolFormat(c).channel_axis();
  if (!IsMax(c) || sizes.size() != 4 || strides.size() != 4 || sizes[axis] <= 1) return 1;
  Require(strides[axis] == sizes[axis], "a window over {} channels needs that stride, not {}", sizes[axis],
          strides[axis]);
  const int64_t size = std::exchange(sizes[axis], 1);
  strides[axis] = 1;
  Require(std::ranges::count(sizes, 1) == 4, "it cannot pool over both channels and pixels");
  const int64_t channels = c.shape(0)[axis];
  Require(channels == kUnknownDim || channels % size == 0, "{} channels cannot be pooled in groups of {}", channels,
          size);
  strides.assign(4, 1);
  return size;
}

Window WindowOf(const NodeContext& c, const std::vector<int64_t>& sizes, const std::vector<int64_t>& strides) {
  const ImageFormat format = PoolFormat(c);
  return SlideWindow(c.attrs(), format, c.shape(0).has_rank() ? c.shape(0) : Shape::OfRank(format.rank),
                     format.Spatial(sizes, "ksize"), format.Spatial(strides, "strides"));
}

void InferPool(InferContext& c) {
  const ImageFormat format = PoolFormat(c);
  c.ShapeOfRank(0, format.rank);
  auto sizes = c.num_inputs() > 1 ? c.Ints(1) : c.attrs().Ints("ksize");
  auto strides = c.num_inputs() > 1 ? c.Ints(2) : c.attrs().Ints("strides");
  Shape shape = Shape::OfRank(format.rank);
  if (sizes && strides) {
    if (c.num_outputs() > 1 && sizes->back() > 1) FailUnsupported("an argmax over channels is not supported");
    const int64_t group = ChannelWindow(c, *sizes, *strides);
    const Window window = WindowOf(c, *sizes, *strides);
    shape = format.OutputShape(window, window.channels == kUnknownDim ? kUnknownDim : window.channels / group);
  }
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, shape);
}

Kernel PoolCpu(const PrepareContext& c) {
  return WithChannelsLast(c, PoolFormat(c), 0,
                          [window = PoolWindow(c), pool = IsMax(c) ? cpu::MaxPool : cpu::AveragePool](
                              RunContext&, const Tensor& image, Tensor& out) { pool(window, image, out); });
}

Kernel ArgmaxCpu(const PrepareContext& c) {
  const int64_t wrap = c.attrs().Bool("include_batch_in_index") ? c.shape(0).size() : c.shape(0).size(1, 4);
  return [window = WindowOf(c, c.attrs().Ints("ksize"), c.attrs().Ints("strides")), wrap](RunContext& r) {
    Tensor indexes(DType::kInt64, r.output(0).shape());
    cpu::MaxPoolWithIndexes(window, r.input(0), r.output(0), indexes.mutable_data<int64_t>());
    for (int64_t& index : indexes.mutable_values<int64_t>()) index %= wrap;
    CastElements(indexes, r.output(1));
  };
}

constexpr OpDef Pool(std::string_view name, int rank, std::string_view attrs, std::string_view inputs = "input: T") {
  return {name, inputs, "output: T", attrs, InferPool, PoolCpu, kWidensHalves, rank};
}

constexpr OpDef kOps[] = {
    Pool("MaxPool", 4,
         "T: {real, qint8} = float32; ksize: list(int) >= 4; strides: list(int) >= 4; padding: {'SAME', 'VALID', "
         "'EXPLICIT'}; "
         "explicit_paddings: list(int) = []; data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'"),
    Pool(
        "MaxPoolV2", 4,
        "T: {real, qint8} = float32; padding: {'SAME', 'VALID'}; data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'",
        "input: T; ksize: int32; strides: int32"),
    Pool("AvgPool", 4,
         "ksize: list(int) >= 4; strides: list(int) >= 4; padding: {'SAME', 'VALID'}; data_format: {'NHWC', 'NCHW'} = "
         "'NHWC'; T: {floats}",
         "value: T"),
    Pool("MaxPool3D", 5,
         "ksize: list(int) >= 5; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; data_format: {'NDHWC', 'NCDHW'} "
         "= 'NDHWC'; T: {floats}"),
    Pool("AvgPool3D", 5,
         "ksize: list(int) >= 5; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; data_format: {'NDHWC', 'NCDHW'} "
         "= 'NDHWC'; T: {floats}"),
    {"MaxPoolWithArgmax", "input: T", "output: T; argmax: Targmax",
     "ksize: list(int) >= 4; strides: list(int) >= 4; Targmax: {index} = int64; padding: {'SAME', 'VALID'}; "
     "include_batch_in_index: bool = false; T: {real}",
     InferPool, ArgmaxCpu, kWidensHalves, 4},
};

}  // namespace

ImageFormat PoolFormat(const NodeContext& c) { return {c.attrs(), c.op().variant}; }

Window PoolWindow(const PrepareContext& c) {
  std::vector<int64_t> sizes = c.num_inputs() > 1 ? c.Ints(1) : c.attrs().Ints("ksize");
  std::vector<int64_t> strides = c.num_inputs() > 1 ? c.Ints(2) : c.attrs().Ints("strides");
  const int64_t group = ChannelWindow(c, sizes, strides);
  Window window = WindowOf(c, sizes, strides);
  if (group > 1) {
    window = {.batch = c.shape(0).size() / group};
    window.axes[2] = {.input = group, .taps = group};
  }
  return window;
}

std::span<const OpDef> PoolingOps() { return kOps; }

}  // namespace tensorctl
