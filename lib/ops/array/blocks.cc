// Ops that move blocks of space into the batch or the channels, and back.
#include "lib/ops/array/copying.h"

namespace tensorctl {
namespace {

// The older two ops have a square block as an attribute. Either way the margins are the last input.
bool HasBlockAttr(const NodeContext& c) { return c.num_inputs() == 2; }
bool GoesToBatch(const NodeContext& c) { return c.op().name.starts_with("SpaceToBatch"); }

void InferBatchBlocks(InferContext& c) {
  const int margins_input = c.num_inputs() - 1;
  const Shape margins_shape = c.ShapeOfRank(margins_input, 2);
  const int64_t count = HasBlockAttr(c) ? 2 : c.ShapeOfRank(1, 1)[0];
  Require(Compatible(margins_shape, {count, 2}), "{} has shape {}, but must have a pair for each of {} axes",
          c.InputName(margins_input), margins_shape, count);
  if (count == kUnknownDim) return;
  Require(count < kMaxRank, "block_shape has {} elements, more than any tensor has axes", count);
  Shape shape = HasBlockAttr(c) ? c.ShapeOfRank(0, 4) : c.ShapeOfRankBetween(0, static_cast<int>(count) + 1);
  const PartialInts blocks =
      HasBlockAttr(c) ? PartialInts(2, c.attrs().Int("block_size")) : c.Elements(1).value_or(PartialInts(count));
  const PartialInts margins = c.Elements(margins_input).value_or(PartialInts(2 * count));
  int64_t block_size = 1;
  for (int i = 0; i < count; ++i) {
    Require(blocks[i].value_or(1) > 0, "block_shape holds {}, but must be positive", blocks[i].value_or(1));
    for (int side : {2 * i, 2 * i + 1}) {
      Require(margins[side].value_or(0) >= 0, "{} holds {}, but cannot be negative", c.InputName(margins_input),
              margins[side].value_or(0));
    }
    const int64_t block = blocks[i].value_or(kUnknownDim);
    const int64_t margin = AddDims(margins[2 * i].value_or(kUnknownDim), margins[2 * i + 1].value_or(kUnknownDim));
    const int64_t dim = shape[i + 1];
    block_size = MultiplyDims(block_size, block);
    if (dim == kUnknownDim || block == kUnknownDim || margin == kUnknownDim) {
      shape.Set(i + 1, kUnknownDim);
    } else if (GoesToBatch(c)) {
      Require(AddDims(dim, margin) % block == 0, "axis {} of {}, padded by {}, does not divide into blocks of {}",
              i + 1, c.shape(0), margin, block);
      shape.Set(i + 1, (dim + margin) / block);
    } else {
      Require(MultiplyDims(dim, block) >= margin, "cannot crop {} from axis {}, which has {}", margin, i + 1,
              dim * block);
      shape.Set(i + 1, dim * block - margin);
    }
  }
  if (GoesToBatch(c) || shape[0] == kUnknownDim || block_size == kUnknownDim) {
    shape.Set(0, GoesToBatch(c) ? MultiplyDims(shape[0], block_size) : kUnknownDim);
  } else {
    Require(shape[0] % block_size == 0, "the batch of {} does not divide by the block's {} elements", c.shape(0),
            block_size);
    shape.Set(0, shape[0] / block_size);
  }
  c.set_shape(0, shape);
}

// One copy per position within a block, between a strided slice of space and a run of the batch.
Kernel BatchBlocksCpu(const PrepareContext& c) {
  const bool to_batch = GoesToBatch(c);
  const Shape& space = to_batch ? c.shape(0) : c.output(0).shape;
  const Shape& batched = to_batch ? c.output(0).shape : c.shape(0);
  const std::vector<int64_t> blocks =
      HasBlockAttr(c) ? std::vector<int64_t>(2, c.attrs().Int("block_size")) : c.Ints(1);
  const std::vector<int64_t> margins = c.Ints(c.num_inputs() - 1);
  Moves kernel;
  if (to_batch && space.size() != batched.size())
    kernel.moves.push_back({Moves::kZero, 0, {batched, Layout::Repeated(batched.rank()), Layout::Dense(batched)}});
  for (int64_t position = 0; position < batched[0] / space[0]; ++position) {
    Shape part = space;
    Layout in_space = Layout::Dense(space);
    Layout in_batch = Layout::Dense(batched);
    in_batch.offset = position * space[0] * in_batch.strides[0];
    for (int64_t axis = std::ssize(blocks), rest = position; axis > 0; rest /= blocks[--axis]) {
      const int64_t block = blocks[axis - 1];
      const int64_t shift = margins[2 * (axis - 1)] - rest % block;  // Space index = batch index * block - shift.
      const int64_t first = CeilDiv(shift, block);
      part.Set(axis, CeilDiv(space[axis] + shift, block) - first);
      in_batch.offset += first * in_batch.strides[axis];
      in_space.offset += (first * block - shift) * in_space.strides[axis];
      in_space.strides[axis] *= block;
    }
    kernel.moves.push_back({0, 0, {part, to_batch ? in_space : in_batch, to_batch ? in_batch : in_space}});
  }
  return kernel;
}

bool ChannelsFirst(const NodeContext& c) {
  const std::string& format = c.attrs().String("data_format");
  if (format == "NCHW_VECT_C") FailUnsupported("data_format NCHW_VECT_C is not supported");
  return format == "NCHW";
}

void InferDepthBlocks(InferContext& c) {
  const int channel_axis = ChannelsFirst(c) ? 1 : 3;
  Shape shape = c.ShapeOfRank(0, 4);
  const int64_t block = c.attrs().Int("block_size");
  for (int axis = 1; axis < 4; ++axis) {
    const int64_t factor = axis == channel_axis ? MultiplyDims(block, block) : block;
    if ((axis == channel_axis) == (c.op().name == "SpaceToDepth")) {
      shape.Set(axis, MultiplyDims(shape[axis], factor));
    } else if (shape[axis] != kUnknownDim) {
      Require(shape[axis] % factor == 0, "axis {} of {} does not divide by {}, as block_size {} needs", axis,
              c.shape(0), factor, block);
      shape.Set(axis, shape[axis] / factor);
    }
  }
  c.set_shape(0, shape);
}

Kernel DepthBlocksCpu(const PrepareContext& c) {
  const int64_t b = c.attrs().Int("block_size");
  const Shape& s = c.shape(0);
  const bool to_depth = c.op().name == "SpaceToDepth";
  if (ChannelsFirst(c)) {
    return CopyKernel(to_depth ? cpu::PlanTranspose({s[0], s[1], s[2] / b, b, s[3] / b, b}, {0, 3, 5, 1, 2, 4})
                               : cpu::PlanTranspose({s[0], b, b, s[1] / b / b, s[2], s[3]}, {0, 3, 4, 1, 5, 2}));
  }
  const Shape split = to_depth ? Shape{s[0] * s[1] / b, b, s[2] / b, b * s[3]} : Shape{s[0] * s[1], s[2], b, s[3] / b};
  return CopyKernel(cpu::PlanTranspose(split, {0, 2, 1, 3}));
}

constexpr OpDef kOps[] = {
    {"SpaceToBatch", "input: T; paddings: Tpaddings", "output: T",
     "T: type; Tpaddings: {index} = int32; block_size: int >= 2", InferBatchBlocks, BatchBlocksCpu},
    {"SpaceToBatchND", "input: T; block_shape: Tblock_shape; paddings: Tpaddings", "output: T",
     "T: type; Tblock_shape: {index} = int32; Tpaddings: {index} = int32", InferBatchBlocks, BatchBlocksCpu},
    {"BatchToSpace", "input: T; crops: Tidx", "output: T", "T: type; block_size: int >= 2; Tidx: {index} = int32",
     InferBatchBlocks, BatchBlocksCpu},
    {"BatchToSpaceND", "input: T; block_shape: Tblock_shape; crops: Tcrops", "output: T",
     "T: type; Tblock_shape: {index} = int32; Tcrops: {index} = int32", InferBatchBlocks, BatchBlocksCpu},
    {"SpaceToDepth", "input: T", "output: T",
     "T: type; block_size: int >= 2; data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'", InferDepthBlocks,
     DepthBlocksCpu},
    {"DepthToSpace", "input: T", "output: T",
     "T: type; block_size: int >= 2; data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'", InferDepthBlocks,
     DepthBlocksCpu},
};

}  // namespace

std::span<const OpDef> BlockOps() { return kOps; }

}  // namespace tensorctl
