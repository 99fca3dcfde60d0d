// Functions of tf.nn and keras.ops.nn that have windows, and the layer that holds any one TensorFlow op.
#include "lib/formats/keras/functions/operands.h"
#include "lib/formats/keras/layers/windows.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/formats/proto/transcode.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl::keras {
namespace {

Expr ChannelsLastOperand(LayerCall& call) {
  call.Choice("data_format", {"channels_last", "nhwc", "nwc", "ndhwc"});
  return FirstOperand(call);
}

// TensorFlow also takes them with the batch's and the channels' axes.
Ints SpatialSizes(LayerCall& call, std::string_view key, int rank) {
  if (!call.Has(key) || std::ssize(call.IntList(key)) != rank + 2) return call.Sizes(key, rank);
  const Ints all = call.Sizes(key, rank + 2);
  if (all.front() != 1 || all.back() != 1) call.RefuseOption(key);
  return {all.begin() + 1, all.end() - 1};
}

int SpatialRank(const Expr& x) {
  Require(3 <= x.rank() && x.rank() <= 5, "its input is {}, but must have one to three spatial axes", x.shape());
  return x.rank() - 2;
}

KerasTensors LowerPoolFunction(LayerCall& call) {
  const Expr x = ChannelsLastOperand(call);
  const int rank = SpatialRank(x);
  const Ints size = SpatialSizes(call, "ksize", rank);
  return Pool(call.row().op, x,
              {size, call.Has("strides") ? SpatialSizes(call, "strides", rank) : size, Ints(rank, 1), PaddingOf(call)});
}

KerasTensors LowerConvFunction(LayerCall& call) {
  call.Ignore({"use_cudnn_on_gpu"});
  const Expr x = ChannelsLastOperand(call);
  const int rank = SpatialRank(x);
  const Expr kernel = WithRank(call.Operand(call.Required("kernel"), x.dtype()), x.rank());
  const Window window{kernel.shape().Slice(0, rank).dims(), SpatialSizes(call, "strides", rank),
                      SpatialSizes(call, "dilations", rank), PaddingOf(call)};
  return call.row().op == "Depthwise" && rank < 3 ? ConvolveDepthwise(x, kernel, window) : Convolve(x, kernel, window);
}

KerasTensors LowerBlocks(LayerCall& call) {
  return Apply(call.row().op, {ChannelsLastOperand(call)}, {{"block_size", call.Size("block_size")}});
}

KerasTensors LowerPatches(LayerCall& call) {
  const auto padded = [&](std::string_view key) {
    const Ints sizes = SpatialSizes(call, key, 2);
    return Attr::ListOf<int64_t>({1, sizes[0], sizes[1], 1});
  };
  return Apply("ExtractImagePatches", {ChannelsLastOperand(call)},
               {{"ksizes", padded("sizes")},
                {"strides", padded(call.Has("strides") ? "strides" : "sizes")},
                {"rates", padded("rates")},
                {"padding", std::string(call.Choice("padding", {"valid", "same"}) == 0 ? "VALID" : "SAME")}});
}

KerasTensors LowerBiasAdd(LayerCall& call) {
  const Expr x = ChannelsLastOperand(call);
  return x + call.Operand(call.Required("bias"), x.dtype());
}

KerasTensors LowerLocalResponseNormalization(LayerCall& call) {
  const auto number = [&](const char* key, double otherwise) {
    return static_cast<float>(call.Number(key, otherwise));
  };
  return Apply("LRN", {FirstOperand(call)},
               {{"depth_radius", call.Int("depth_radius", 5)},
                {"bias", number("bias", 1)},
                {"alpha", number("alpha", 1)},
                {"beta", number("beta", 0.5)}});
}

// Up to TensorFlow 2.3: a NodeDef, and the values of those of its inputs that are constant, by position.
KerasTensors LowerTensorFlowOp(LayerCall& call) {
  const Json graph = {{"node", Json::array({call.Required("node_def")})}};
  const Bytes wire = Bytes::Of(JsonToWire("GraphDef", graph.dump(), UnknownFields::kSkip));
  const Node node = DecodeGraph(wire.view, wire).nodes.at(0);
  const OpDef* op = OpOf(node);
  if (op == nullptr || op->has(kStateful) || op->role != OpRole::kNone)
    FailUnsupported("the op {} is not supported", node.op);
  const KerasTensors tensors = call.Inputs();
  const Json& constants = call.Option("constants");
  Exprs inputs;
  for (size_t taken = 0; inputs.size() < tensors.size() + constants.size();) {
    const Json& constant = MemberOf(constants, std::to_string(inputs.size()));
    Require(!constant.is_null() || taken < tensors.size(), "its constants do not fit its inputs");
    const DType dtype = DeclaredType(SignatureOf(*op).inputs, node.attrs, static_cast<int>(inputs.size()));
    inputs.push_back(constant.is_null() ? Expr(tensors[taken++]) : call.Operand(constant, dtype));
  }
  return ApplyAll(node.op, inputs, node.attrs);
}

constexpr std::string_view kPooling = "inputs|input|value ksize|pool_size";
constexpr std::string_view kConvolving =
    "inputs|input|value kernel|filter|filters strides|stride dilations|dilation_rate";

constexpr LayerDef kNeuralFunctions[] = {
    FunctionRow("tf.max_pool tf.max_pool_v2 tf.max_pool1d tf.max_pool2d tf.max_pool3d ops.MaxPool", LowerPoolFunction,
                "MaxPool", kPooling),
    FunctionRow("tf.avg_pool tf.avg_pool_v2 tf.avg_pool1d tf.avg_pool2d tf.avg_pool3d ops.AveragePool",
                LowerPoolFunction, "AvgPool", kPooling),
    FunctionRow("tf.conv1d tf.conv2d tf.conv3d tf.convolution ops.Conv", LowerConvFunction, "", kConvolving),
    FunctionRow("tf.depthwise_conv2d ops.DepthwiseConv", LowerConvFunction, "Depthwise", kConvolving),
    FunctionRow("tf.space_to_depth ops.SpaceToDepth", LowerBlocks, "SpaceToDepth"),
    FunctionRow("tf.depth_to_space ops.DepthToSpace", LowerBlocks, "DepthToSpace"),
    FunctionRow("tf.image.extract_patches ops.ExtractPatches", LowerPatches, "",
                "inputs|images sizes|size strides rates|dilation_rate"),
    FunctionRow("tf.bias_add", LowerBiasAdd),
    FunctionRow("tf.local_response_normalization", LowerLocalResponseNormalization),
    {"TensorFlowOpLayer", LowerTensorFlowOp, kRawInputs},
};

}  // namespace

std::span<const LayerDef> NeuralFunctions() { return kNeuralFunctions; }

}  // namespace tensorctl::keras
