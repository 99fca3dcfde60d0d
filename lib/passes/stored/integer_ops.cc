// What does not match stays as it is spelt, and runs on floats.
//
//   @Quantize(Relu(BiasAdd(Conv2D(@Dequantize(x), Transpose(@Dequantize(w))), bias)))   =>   @IntegerConv(x, w)
//   @Quantize(AddV2(@Dequantize(x), @Dequantize(y)))                                    =>   @IntegerBinary(x, y)
//   @Quantize(Tanh(@Dequantize(x)))                                                     =>   @Lookup(x, table)
#include <cmath>
#include <numeric>
#include <set>

#include "lib/passes/stored/integer_nodes.h"

namespace tensorctl {
namespace {

constexpr DTypeSet kByteTypes{DType::kInt8, DType::kUInt8};

// Works back from one result, gathering the operation that can compute it.
class IntegerMatcher {
 public:
  // The node is a @Quantize, or a float matmul or convolution whose weights may be quantized.
  IntegerMatcher(Editor& editor, int index)
      : editor_(editor), index_(index), dtype_(editor.node(index).outputs[0].dtype) {
    const FlowNode& node = editor.node(index);
    const bool is_quantize = node.Is(ops::kQuantize);
    parameters_ = is_quantize ? *node.ParametersAs<IntegerParameters>() : IntegerParameters();
    at_ = is_quantize ? node.inputs[0] : Port{index, 0};
  }

  void Fuse() {
    if (parameters_.output.is_per_channel() || !Match()) return;
    operation_.attrs.Erase("T");
    operation_.attrs.Set("out_type", dtype_);
    operation_.parameters = std::make_shared<IntegerParameters>(std::move(parameters_));
    FuseStored(editor_, index_, std::move(operation_));
  }

 private:
  using enum Arithmetic;

  const FlowNode& here() const { return editor_.producer(at_); }
  template <class... Kinds>
  bool IsAt(Kinds... kinds) const {
    return editor_.IsSound(at_.node, kinds...);
  }
  DType OperandType(int i) const { return editor_.info(operation_.inputs[i]).dtype; }

  bool Match() {
    if (dtype_ == DType::kFloat32) return TakeProducts();
    if (parameters_.arithmetic == kFloat ||
        (!kIntegerActivations.contains(dtype_) && parameters_.arithmetic != kMatMul))
      return false;
    if (IsFunctionOfOneValue(parameters_.arithmetic)) return TakeFunction();
    TakeClamps();
    switch (parameters_.arithmetic) {
      case kConvolution:
      case kDense:
      case kMatMul:
        return TakeBias() && TakeProducts();
      case kAdd:
        parameters_.factor = IsAt(ops::kSub) ? -1 : 1;
        return IsAt(ops::kAddV2, ops::kSub) && TakeBinary(here().inputs[0], here().inputs[1]);
      case kMul:
      case kSquaredDifference:
        return IsAt(parameters_.arithmetic == kMul ? ops::kMul : ops::kSquaredDifference) &&
               TakeBinary(here().inputs[0], here().inputs[1]);
      case kPrelu:
        return TakePrelu();
      case kSoftmax:
        return TakeSoftmax();
      case kL2Normalization:
        operation_.op = ops::kIntegerRows;
        return TakeOnlySource() && kByteTypes.contains(dtype_) && OperandType(0) == dtype_;
      case kMean:
      case kSum:
        return IsAt(parameters_.arithmetic == kMean ? ops::kMean : ops::kSum) && TakeWithOptions(ops::kIntegerSum);
      case kAveragePool:
        return IsAt(ops::kAvgPool) && here().attrs.String("data_format") == "NHWC" &&
               TakeWithOptions(ops::kIntegerAvgPool) && parameters_.inputs[0] == parameters_.output;
      case kResizeBilinear:
        return IsAt(ops::kResizeBilinear) && TakeWithOptions(ops::kIntegerResize) &&
               parameters_.inputs[0] == parameters_.output && parameters_.range == IntegerRangeOf(dtype_);
      default:
        return false;
    }
  }

  // With a `channel_axis`, it may have a scale for each index of that.
  bool TakeOperand(Port real, DTypeSet dtypes = kIntegerActivations, std::optional<int> channel_axis = {}) {
    if (!editor_.IsSound(real.node, ops::kDequantize)) return false;
    const FlowNode& node = editor_.producer(real);
    const Quantization& quantization = node.ParametersAs<IntegerParameters>()->inputs[0];
    operation_.inputs.push_back(node.inputs[0]);
    parameters_.inputs.push_back(quantization);
    return dtypes.contains(editor_.info(node.inputs[0]).dtype) &&
           (!quantization.is_per_channel() || quantization.axis == channel_axis);
  }

  void TakeClamps() {
    const auto limit = [&](float real) {
      return QuantizeValue(real, parameters_.output.scale(), parameters_.output.zero_point(), parameters_.range);
    };
    for (; IsAt(ops::kRelu, ops::kRelu6, ops::kMinimum, ops::kMaximum); at_ = here().inputs[0]) {
      float bound = 0;
      if (IsAt(ops::kMinimum, ops::kMaximum)) {
        const Tensor* constant = editor_.ConstantAt(here().inputs[1]);
        if (constant == nullptr || constant->rank() > 0) return;
        bound = constant->scalar<float>();
      }
      const float high = IsAt(ops::kMinimum) ? bound : IsAt(ops::kRelu6) ? 6 : HUGE_VALF;
      parameters_.range = {limit(IsAt(ops::kMinimum) ? -HUGE_VALF : bound), limit(high)};
    }
  }

  // It is in units of the sums. One of 64 bits is spelt Mul(Cast(bias), scales).
  bool TakeBias() {
    if (!IsAt(ops::kBiasAdd)) return true;
    Port bias = here().inputs[1];
    at_ = here().inputs[0];
    while (editor_.IsSound(bias.node, ops::kDequantize, ops::kMul, ops::kCast)) bias = editor_.producer(bias).inputs[0];
    const Tensor& values = editor_.info(bias).value;
    if (!values || !kIndexTypes.contains(values.dtype())) return false;
    parameters_.bias = values.ToInts();
    return true;
  }

  // A matmul's or convolution's two operands.
  bool TakeFactors(Port x, Port weights, int channel_axis) {
    if (dtype_ != DType::kFloat32) {
      return TakeOperand(x) && TakeOperand(weights, kByteTypes, channel_axis) &&
             (OperandType(0) != DType::kInt16 || parameters_.inputs[0].zero_point() == 0);
    }
    operation_.inputs = {x};
    parameters_.inputs = {Quantization()};
    if (!TakeOperand(weights, {DType::kInt8}, channel_axis)) return false;
    parameters_.arithmetic = editor_.producer(weights).ParametersAs<IntegerParameters>()->arithmetic;
    return parameters_.arithmetic == kDynamicSymmetric || parameters_.arithmetic == kDynamicAsymmetric;
  }

  bool TakeProducts() { return IsAt(ops::kMatMul, ops::kBatchMatMulV2) ? TakeMatMul() : TakeConvolution(); }

  bool TakeMatMul() {
    const FlowNode node = here();
    const bool is_batched = node.Is(ops::kBatchMatMulV2);
    const bool is_transposed = node.attrs.Bool(is_batched ? "adj_y" : "transpose_b");
    const int rank = editor_.info(node.inputs[1]).shape.rank();
    if (!TakeFactors(node.inputs[0], node.inputs[1], rank - (is_transposed ? 2 : 1))) return false;
    operation_.op = ops::kIntegerMatMul;
    operation_.attrs = {{"transposed", is_transposed}};
    if (!node.attrs.Bool(is_batched ? "adj_x" : "transpose_a")) return true;
    std::vector<int32_t> axes(std::max(editor_.info(node.inputs[0]).shape.rank(), 0));
    if (axes.size() < 2) return false;
    std::iota(axes.begin(), axes.end(), 0);
    std::swap(axes.back(), axes[axes.size() - 2]);
    const Port order = editor_.AddConstant(index_, Tensor::Vector(std::move(axes)));
    operation_.inputs[0] = editor_.Add(index_, {ops::kTranspose, {operation_.inputs[0], order}});
    return true;
  }

  // The filter is rearranged from TFLite's layout to TensorFlow's.
  bool TakeConvolution() {
    if (!IsAt(ops::kConv2D, ops::kDepthwiseConv2dNative, ops::kConv2DBackpropInput)) return false;
    const FlowNode& node = here();
    const bool is_depthwise = node.Is(ops::kDepthwiseConv2dNative);
    const bool is_transposed = node.Is(ops::kConv2DBackpropInput);
    if (node.attrs.String("data_format") != "NHWC" ||
        !editor_.IsSound(node.inputs[1].node, is_depthwise ? ops::kReshape : ops::kTranspose))
      return false;
    const FlowNode& filter = editor_.producer(node.inputs[1]);
    const Shape& stored = editor_.info(filter.inputs[0]).shape;
    const Tensor* order = editor_.ConstantAt(filter.inputs[1]);
    if (order == nullptr || stored.rank() != 4 || stored.size() <= 0) return false;
    const std::vector<int64_t> needed =
        is_transposed ? std::vector<int64_t>{1, 2, 0, 3} : std::vector<int64_t>{1, 2, 3, 0};
    if (is_depthwise ? stored.Slice(0, 3) != Shape{1} + filter.outputs[0].shape.Slice(0, 2) : order->ToInts() != needed)
      return false;
    if (!TakeFactors(node.inputs[is_transposed ? 2 : 0], filter.inputs[0], is_depthwise ? 3 : 0)) return false;
    operation_.op = is_depthwise    ? ops::kIntegerDepthwiseConv
                    : is_transposed ? ops::kIntegerTransposedConv
                                    : ops::kIntegerConv;
    operation_.attrs = node.attrs;
    if (is_transposed) operation_.inputs.push_back(node.inputs[0]);
    return !is_transposed ||
           (editor_.info(node.inputs[0]).shape == Shape{4} && std::ranges::max(node.attrs.Ints("dilations")) == 1);
  }

  bool TakeBinary(Port a, Port b) {
    operation_.op = ops::kIntegerBinary;
    return TakeOperand(a, {dtype_}) && TakeOperand(b, {dtype_});
  }

  // It is spelt Relu(x) + Minimum(x, 0) * alpha.
  bool TakePrelu() {
    if (!IsAt(ops::kAddV2) || !editor_.IsSound(here().inputs[0].node, ops::kRelu) ||
        !editor_.IsSound(here().inputs[1].node, ops::kMul))
      return false;
    return TakeBinary(editor_.producer(here().inputs[0]).inputs[0], editor_.producer(here().inputs[1]).inputs[1]);
  }

  // The integer kernels give results from 0 to 1 over the dtype's values, or over the positive ones from int16.
  bool TakeSoftmax() {
    if (!IsAt(ops::kSoftmax)) return false;
    at_ = here().inputs[0];
    if (const std::optional<float> beta = IsAt(ops::kMul) ? editor_.ScalarAt(here().inputs[1]) : std::nullopt) {
      parameters_.factor = *beta;
      at_ = here().inputs[0];
    }
    operation_.op = ops::kIntegerRows;
    if (!TakeOperand(at_) || !(parameters_.factor > 0)) return false;
    const IntegerRange values = IntegerRangeOf(dtype_);
    const int32_t zero_point = OperandType(0) == DType::kInt16 ? 0 : values.lowest;
    return parameters_.output.zero_point() == zero_point &&
           (OperandType(0) != DType::kInt16 || dtype_ == DType::kInt16) &&
           std::abs(parameters_.output.scale() * static_cast<float>(values.highest + 1 - zero_point) - 1) < 0.01F;
  }

  // For an op whose further inputs and attributes carry over.
  bool TakeWithOptions(OpHandle op) {
    operation_.op = op;
    operation_.attrs = here().attrs;
    if (!TakeOperand(here().inputs[0], {dtype_})) return false;
    operation_.inputs.insert(operation_.inputs.end(), here().inputs.begin() + 1, here().inputs.end());
    return true;
  }

  // The arithmetic says what the few nodes after it compute.
  bool TakeOnlySource() {
    constexpr size_t kMostNodes = 24;
    std::set<int> seen;
    std::optional<Port> source;
    for (std::vector<Port> pending = {at_}; !pending.empty();) {
      const Port port = pending.back();
      pending.pop_back();
      const FlowNode& node = editor_.producer(port);
      if (!seen.insert(port.node).second || node.Is(ops::kConst)) continue;
      if (!editor_.IsSound(port.node) || node.inputs.empty() || seen.size() > kMostNodes) return false;
      if (!node.Is(ops::kDequantize)) {
        pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      } else if (std::exchange(source, port)) {
        return false;
      }
    }
    return source && TakeOperand(*source);
  }

  bool TakeFunction() {
    if (parameters_.arithmetic == kClamp) TakeClamps();
    if (IsAt(ops::kLeakyRelu)) parameters_.factor = here().attrs.Float("alpha");
    if ((parameters_.arithmetic == kLeakyRelu && !IsAt(ops::kLeakyRelu)) || !TakeOnlySource()) return false;
    operation_.op = ops::kLookup;
    operation_.inputs.push_back(editor_.AddConstant(index_, IntegerTable(parameters_, OperandType(0), dtype_)));
    return true;
  }

  Editor& editor_;
  const int index_;
  const DType dtype_;
  IntegerParameters parameters_;
  Port at_;  // What is still to be accounted for.
  Operation operation_;
};

}  // namespace

void FuseIntegerOps(Editor& editor) {
  for (int i = editor.size() - 1; i >= 0; --i) {
    const bool is_product = editor.IsSound(i, ops::kMatMul, ops::kBatchMatMulV2, ops::kConv2D,
                                           ops::kDepthwiseConv2dNative, ops::kConv2DBackpropInput);
    if (editor.IsSound(i, ops::kQuantize) || (is_product && editor.node(i).outputs[0].dtype == DType::kFloat32))
      IntegerMatcher(editor, i).Fuse();
  }
}

}  // namespace tensorctl
