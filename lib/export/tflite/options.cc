#include "lib/export/tflite/options.h"

#include <algorithm>

#include "lib/formats/tflite/flat_model.h"

namespace tensorctl::exporter::to_tflite {
namespace {

struct OptionSource {
  flatbuffers::FlatBufferBuilder& builder;
  const TargetModel& model;
  const TargetNode& node;

  template <class Table, class... Parameters, class... Arguments>
  OperatorOptions Make(flatbuffers::Offset<Table> (*create)(flatbuffers::FlatBufferBuilder&, Parameters...),
                       Arguments... arguments) const {
    return {schema::OptionsTraits<Table>::enum_value, create(builder, static_cast<Parameters>(arguments)...).Union()};
  }

  int64_t Int(const char* name) const { return node.attrs.Int(name); }
  bool Bool(const char* name) const { return node.attrs.Bool(name); }
  float Float(const char* name) const { return node.attrs.Float(name); }
  // Of a window, counted from its last axis.
  int64_t Along(const char* name, int axis) const { return node.attrs.Ints(name).rbegin()[axis]; }
  schema::Padding padding() const { return Bool("is_same") ? schema::Padding::SAME : schema::Padding::VALID; }
  schema::TensorType result_type() const { return TensorTypeOf(model.tensors[node.outputs[0]].dtype); }
  bool is_hybrid() const {
    return model.tensors[node.inputs[1]].quantization && !model.tensors[node.inputs[0]].quantization;
  }

  schema::Activation activation() const {
    const std::string* name = node.attrs.FindAs<std::string>("activation");
    return name == nullptr   ? schema::Activation::NONE
           : *name == "RELU" ? schema::Activation::RELU
                             : schema::Activation::RELU6;
  }
};

enum WindowAxis { kWidth, kHeight, kDepth };

OperatorOptions WindowOptionsOf(schema::Builtin builtin, const OptionSource& s) {
  using enum schema::Builtin;
  const auto stride = [&](int axis) { return s.Along("strides", axis); };
  const auto dilation = [&](int axis) { return s.Along("dilations", axis); };
  switch (builtin) {
    case CONV_2D:
      return s.Make(schema::CreateConv2DOptions, s.padding(), stride(kWidth), stride(kHeight), s.activation(),
                    dilation(kWidth), dilation(kHeight));
    case DEPTHWISE_CONV_2D:
      return s.Make(schema::CreateDepthwiseConv2DOptions, s.padding(), stride(kWidth), stride(kHeight),
                    s.Int("multiplier"), s.activation(), dilation(kWidth), dilation(kHeight));
    case CONV_3D:
    case CONV_3D_TRANSPOSE:
      return s.Make(schema::CreateConv3DOptions, s.padding(), stride(kDepth), stride(kWidth), stride(kHeight),
                    s.activation(), dilation(kDepth), dilation(kWidth), dilation(kHeight));
    case TRANSPOSE_CONV:
      return s.Make(schema::CreateTransposeConvOptions, s.padding(), stride(kWidth), stride(kHeight), s.activation());
    default:
      return s.Make(schema::CreatePool2DOptions, s.padding(), stride(kWidth), stride(kHeight), s.Along("sizes", kWidth),
                    s.Along("sizes", kHeight), s.activation());
  }
}

OperatorOptions OptionsOf(schema::Builtin builtin, const OptionSource& s) {
  using enum schema::Builtin;
  const TargetNode& node = s.node;
  if (node.attrs.Find("strides") != nullptr) return WindowOptionsOf(builtin, s);
  // clang-format off
  switch (builtin) {
    case ADD: return s.Make(schema::CreateAddOptions, s.activation());
    case SUB: return s.Make(schema::CreateSubOptions, s.activation());
    case MUL: return s.Make(schema::CreateMulOptions, s.activation());
    case DIV: return s.Make(schema::CreateDivOptions, s.activation());
    case LEAKY_RELU: return s.Make(schema::CreateLeakyReluOptions, s.Float("alpha"));
    case GELU: return s.Make(schema::CreateGeluOptions, s.Bool("is_approximate"));
    case SOFTMAX: return s.Make(schema::CreateSoftmaxOptions, 1);
    case SUM: case MEAN: case REDUCE_PROD: case REDUCE_MAX: case REDUCE_MIN: case REDUCE_ANY: case REDUCE_ALL:
      return s.Make(schema::CreateReducerOptions, s.Bool("keeps_axes"));
    case ARG_MAX: return s.Make(schema::CreateArgMaxOptions, s.result_type());
    case ARG_MIN: return s.Make(schema::CreateArgMinOptions, s.result_type());
    case CUMSUM: return s.Make(schema::CreateCumsumOptions, s.Bool("is_exclusive"), s.Bool("is_reversed"));
    case RANDOM_UNIFORM: case RANDOM_STANDARD_NORMAL: return s.Make(schema::CreateRandomOptions, 0, 0);

    case SHAPE: return s.Make(schema::CreateShapeOptions, s.result_type());
    case SQUEEZE: {
      const std::vector<int64_t> axes = node.attrs.Ints("axes");
      return s.Make(schema::CreateSqueezeOptions, s.builder.CreateVector(std::vector<int32_t>(axes.begin(), axes.end())));
    }
    case CONCATENATION: return s.Make(schema::CreateConcatenationOptions, s.Int("axis"), s.activation());
    case PACK: return s.Make(schema::CreatePackOptions, node.inputs.size(), s.Int("axis"));
    case UNPACK: return s.Make(schema::CreateUnpackOptions, node.outputs.size(), s.Int("axis"));
    case SPLIT: return s.Make(schema::CreateSplitOptions, node.outputs.size());
    case SPLIT_V: return s.Make(schema::CreateSplitVOptions, node.outputs.size());
    case STRIDED_SLICE:
      return s.Make(schema::CreateStridedSliceOptions, s.Int("begin_mask"), s.Int("end_mask"), 0, 0,
                    s.Int("shrink_axis_mask"), false);
    case MIRROR_PAD: return s.Make(schema::CreateMirrorPadOptions, s.Bool("is_symmetric"));
    case GATHER: return s.Make(schema::CreateGatherOptions, s.Int("axis"), 0);
    case REVERSE_SEQUENCE:
      return s.Make(schema::CreateReverseSequenceOptions, s.Int("sequence_axis"), s.Int("batch_axis"));
    case DEPTH_TO_SPACE: return s.Make(schema::CreateDepthToSpaceOptions, s.Int("block_size"));
    case SPACE_TO_DEPTH: return s.Make(schema::CreateSpaceToDepthOptions, s.Int("block_size"));

    case FULLY_CONNECTED:
      return s.Make(schema::CreateFullyConnectedOptions, s.activation(), 0, s.Bool("keeps_axes"), s.is_hybrid(),
                    schema::TensorType::FLOAT32, 0U);
    case BATCH_MATMUL:
      return s.Make(schema::CreateBatchMatMulOptions, s.Bool("transposes_x"), s.Bool("transposes_y"), false);
    case LOCAL_RESPONSE_NORMALIZATION:
      return s.Make(schema::CreateLocalResponseNormalizationOptions, s.Int("depth_radius"), s.Float("bias"),
                    s.Float("alpha"), s.Float("beta"));
    case RESIZE_BILINEAR:
      return s.Make(schema::CreateResizeBilinearOptions, s.Bool("align_corners"), s.Bool("half_pixel_centers"));
    case RESIZE_NEAREST_NEIGHBOR:
      return s.Make(schema::CreateResizeNearestNeighborOptions, s.Bool("align_corners"), s.Bool("half_pixel_centers"));
    case UNIDIRECTIONAL_SEQUENCE_LSTM:
      return s.Make(schema::CreateUnidirectionalSequenceLSTMOptions, schema::Activation::TANH, 0, 0, true,
                    s.is_hybrid(), false);

    case IF: return s.Make(schema::CreateIfOptions, node.bodies[0], node.bodies[1]);
    case WHILE: return s.Make(schema::CreateWhileOptions, node.bodies[0], node.bodies[1]);
    case CALL_ONCE: return s.Make(schema::CreateCallOnceOptions, node.bodies[0]);
    case HASHTABLE:
      return s.Make(schema::CreateHashtableOptions, s.Int("id"), TensorTypeOf(node.attrs.Type("key_type")),
                    TensorTypeOf(node.attrs.Type("value_type")));
    default: return {};
  }
  // clang-format on
}

}  // namespace

schema::Builtin BuiltinNamed(std::string_view op) {
  const auto& all = schema::EnumValuesBuiltin();
  return *std::ranges::find(all, op,
                            [](schema::Builtin builtin) { return std::string_view(schema::EnumNameBuiltin(builtin)); });
}

OperatorOptions AddOptions(flatbuffers::FlatBufferBuilder& builder, const TargetModel& model, const TargetNode& node) {
  return OptionsOf(BuiltinNamed(node.op), {builder, model, node});
}

schema::TensorType TensorTypeOf(DType dtype) {
  using enum schema::TensorType;
  for (const schema::TensorType type : {FLOAT32, FLOAT16, INT32, UINT8, INT64, STRING, BOOL, INT16, INT8, RESOURCE}) {
    if (tflite::DTypeOf(type) == dtype) return type;
  }
  FailUnsupported("TFLite has no tensors of {}", dtype);
}

}  // namespace tensorctl::exporter::to_tflite
