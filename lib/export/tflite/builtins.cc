// What LiteRT's kernels take, and from which version of each operator on.
#include <algorithm>
#include <map>

#include "lib/base/text.h"
#include "lib/export/tflite/tflite_target.h"

namespace tensorctl::exporter::to_tflite {
namespace {

constexpr int kAnyRank = 8;

struct Builtin {
  std::string_view ops;
  // Each dtype that it takes, with the version that added it if that is not 1. "q8" is int8 that has a scale.
  std::string_view dtypes;
  int highest_rank = kAnyRank;
  int version_past_rank_4 = 1;
  int input = 0;                  // That has the dtype.
  bool limits_broadcast = false;  // The two limits on the rank hold only where it broadcasts.
};

constexpr Builtin Broadcasting(std::string_view ops, std::string_view dtypes, int highest_rank, int version = 1,
                               int input = 0) {
  return {ops, dtypes, highest_rank, version, input, true};
}

constexpr Builtin kBuiltins[] = {
    {"ADD", "float32 int32 int64:4 q8:2", 6},
    {"SUB", "float32 int32 int64:4 q8:2", 6, 3},
    {"MUL", "float32 int32 int64:5 q8:2", 6},
    Broadcasting("DIV", "float32", 5, 2),
    Broadcasting("POW PRELU", "float32", 4),
    Broadcasting("FLOOR_DIV", "int32 float32:2", 4),
    Broadcasting("FLOOR_MOD", "float32 int32 int64", 4),
    Broadcasting("MAXIMUM MINIMUM", "float32 int32 int64 uint8 q8:2", 5, 3),
    {"SQUARED_DIFFERENCE", "float32 int32", 6},
    Broadcasting("EQUAL NOT_EQUAL", "float32 int32 int64 bool string:3", 4),
    Broadcasting("LESS LESS_EQUAL GREATER GREATER_EQUAL", "float32 int32 int64", 4),
    Broadcasting("LOGICAL_AND LOGICAL_OR LOGICAL_NOT", "bool", 4),
    Broadcasting("SELECT_V2", "float32 int32 int64 bool uint8", 5, 1, 1),
    {"CAST", "float32 int32 int64 bool uint8 int16 int8:3"},
    {"ABS", "float32 int32:5"},
    {"NEG", "float32 int32 int64"},
    {"SIGN", "float32 int32:2"},
    {"FLOOR CEIL ROUND SQRT RSQRT EXP LOG SIN COS ATAN2 ELU LOG_SOFTMAX LOCAL_RESPONSE_NORMALIZATION CONV_3D "
     "NON_MAX_SUPPRESSION_V4 "
     "UNIDIRECTIONAL_SEQUENCE_LSTM",
     "float32"},
    {"LEAKY_RELU HARD_SWISH", "float32 q8"},
    {"RELU RELU6 LOGISTIC TANH GELU SOFTMAX MEAN MAX_POOL_2D AVERAGE_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR "
     "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND",
     "float32 q8:2"},
    {"SUM REDUCE_MAX REDUCE_MIN", "float32 int32 int64 q8:2"},
    {"REDUCE_PROD CUMSUM TOPK_V2", "float32 int32 int64"},
    {"REDUCE_ANY REDUCE_ALL WHERE IF", "bool"},
    {"ARG_MAX ARG_MIN", "float32 int32 uint8"},
    {"RANDOM_UNIFORM RANDOM_STANDARD_NORMAL", "int32"},

    {"RESHAPE SHAPE EXPAND_DIMS", "float32 int32 int64 bool uint8 int8 int16 string q8"},
    {"SQUEEZE", "float32 int32 int64 bool uint8 int8 int16 string:2 q8"},
    {"TRANSPOSE", "float32 int32 int64 uint8 int8:2 q8:2 bool:3", 6, 4},
    {"CONCATENATION", "float32 int32 int64 bool q8:2"},
    {"PACK", "float32 int32 int64 q8:2"},
    {"UNPACK", "float32 int32 uint8:2 q8:2 bool:3"},
    {"SPLIT", "float32 uint8 q8:2 int32:3", kAnyRank, 1, 1},
    {"SPLIT_V", "float32 int32 int64 uint8 q8:2"},
    {"SLICE", "float32 int32 int64 bool uint8 int8:2 q8:2 string:3", 5, 5},
    {"STRIDED_SLICE", "float32 int32 int64 uint8 int8:2 q8:2 bool:3 string:5", 5, 4},
    {"PAD PADV2", "float32 int32 int64 q8:2", 5, 4},
    {"MIRROR_PAD DEPTH_TO_SPACE SPACE_TO_DEPTH", "float32 int32 int64 uint8 q8:2"},
    {"TILE", "float32 int32 int64 bool uint8"},
    {"BROADCAST_TO", "float32:2 int32:2 int64:2 bool:2 uint8:2"},
    {"FILL", "float32 int32 int64 bool:2", kAnyRank, 1, 1},
    {"RANGE", "float32 int32 int64:2"},
    {"GATHER", "float32 int32 int64 uint8 string int8:2 q8:2 bool:3"},
    {"GATHER_ND", "float32 int32 int64 uint8 string:2"},
    {"SCATTER_ND", "float32 int32 int64", kAnyRank, 1, 1},
    {"DYNAMIC_UPDATE_SLICE", "float32 int32 int64 bool"},
    {"REVERSE_V2", "float32 int32 int64 uint8 bool:2"},
    {"REVERSE_SEQUENCE", "float32 int32 int64 uint8"},

    {"CONV_2D DEPTHWISE_CONV_2D", "float32 q8:3"},
    {"TRANSPOSE_CONV CONV_3D_TRANSPOSE", "float32 q8:2", kAnyRank, 1, 2},
    {"FULLY_CONNECTED", "float32 q8:4"},
    {"BATCH_MATMUL", "float32 q8:2", 5},
    {"QUANTIZE", "float32 q8"},
    {"DEQUANTIZE", "q8:2 float16:3"},
    {"WHILE", "float32 int32 int64 bool uint8 int8 int16"},
    {"HASHTABLE HASHTABLE_IMPORT HASHTABLE_FIND CALL_ONCE", ""},
};

const Builtin& BuiltinOf(const std::string& op) {
  static const auto by_op = [] {
    std::map<std::string_view, const Builtin*, std::less<>> all;
    for (const Builtin& builtin : kBuiltins) {
      for (const std::string_view name : SplitText(builtin.ops, ' ')) all.emplace(name, &builtin);
    }
    return all;
  }();
  const auto found = by_op.find(op);
  if (found == by_op.end()) Fail(ErrorKind::kInternal, "{} is not in the table of builtins", op);
  return *found->second;
}

// Nothing if it does not take that tensor.
std::optional<int> VersionForType(const Builtin& builtin, const TargetTensor& tensor) {
  const std::string wanted = tensor.quantization ? "q8" : ToString(tensor.dtype);
  for (const std::string_view entry : SplitText(builtin.dtypes, ' ')) {
    const std::vector<std::string_view> parts = SplitText(entry, ':');
    if (parts[0] == wanted) return parts.size() > 1 ? parts[1][0] - '0' : 1;
  }
  return std::nullopt;
}

// The rank that the builtin's limits apply to.
int LimitedRank(const TargetModel& model, const TargetNode& node, const Builtin& builtin) {
  int rank = 0;
  bool broadcasts = false;
  for (const TensorIds* ids : {&node.inputs, &node.outputs}) {
    for (const TensorId id : *ids) {
      if (id == kAbsent) continue;
      const Shape& shape = model.tensors[id].shape;
      rank = std::max(rank, shape.rank());
      broadcasts = broadcasts || !shape.is_known() || shape != model.tensors[node.inputs[0]].shape;
    }
  }
  return builtin.limits_broadcast && !broadcasts ? 0 : rank;
}

// What an option, or the kind of its weights, asks for.
int VersionForOptions(const TargetModel& model, const TargetNode& node) {
  const auto input = [&](int i) -> const TargetTensor& { return model.tensors[node.inputs[i]]; };
  const auto is_set = [&](const char* option) {
    return node.attrs.FindAs<bool>(option) != nullptr && node.attrs.Bool(option);
  };
  const auto is_hybrid = [&] { return input(1).quantization && !input(0).quantization; };
  if (node.op == "CONV_2D") return !Compatible(input(1).shape[3], input(0).shape[3]) ? 6 : is_hybrid() ? 5 : 1;
  if (node.op == "DEPTHWISE_CONV_2D")
    return is_hybrid() ? 6 : std::ranges::max(node.attrs.Ints("dilations")) > 1 ? 2 : 1;
  if (node.op == "FULLY_CONNECTED")
    return is_hybrid() ? (input(1).quantization.is_per_channel() ? 12 : 9) : is_set("keeps_axes") ? 5 : 1;
  if (node.op == "TRANSPOSE_CONV") return node.attrs.Find("activation") != nullptr ? 4 : 3;
  if (node.op == "UNIDIRECTIONAL_SEQUENCE_LSTM") return is_hybrid() ? 3 : 1;
  if (node.op == "RESIZE_BILINEAR") return is_set("half_pixel_centers") ? 3 : 1;
  if (node.op == "RESIZE_NEAREST_NEIGHBOR") return is_set("half_pixel_centers") || is_set("align_corners") ? 3 : 1;
  if (node.op == "DEQUANTIZE") return input(0).quantization.is_per_channel() ? 5 : 1;
  if (node.op == "CAST") return model.tensors[node.outputs[0]].dtype == DType::kInt8 ? 3 : 1;
  if (node.op == "MUL" && input(0).quantization)
    return input(0).quantization.scale() * input(1).quantization.scale() >=
                   model.tensors[node.outputs[0]].quantization.scale()
               ? 3
               : 1;
  return 1;
}

}  // namespace

void CheckBuiltin(const TargetModel& model, const TargetNode& node) {
  const Builtin& builtin = BuiltinOf(node.op);
  if (builtin.dtypes.empty()) return;
  for (const TensorIds* ids : {&node.inputs, &node.outputs}) {
    for (const TensorId id : *ids) {
      if (id == kAbsent) continue;
      const TargetTensor& tensor = model.tensors[id];
      if (!tensor.shape.has_rank())
        FailUnsupported("the rank of one of its tensors is not known; --shape may settle it");
      const bool is_judged = id == node.inputs[builtin.input] || node.op == "CAST" || node.op == "WHILE";
      if (is_judged && !VersionForType(builtin, tensor))
        FailUnsupported("LiteRT has no {} for {}", node.op, tensor.dtype);
      if (node.op == "IF" && !VersionForType(BuiltinOf("WHILE"), tensor))
        FailUnsupported("LiteRT has no IF for {}", tensor.dtype);
    }
  }
  if (LimitedRank(model, node, builtin) > builtin.highest_rank)
    FailUnsupported("LiteRT's {} takes at most {} axes", node.op, builtin.highest_rank);
}

int VersionOf(const TargetModel& model, const TargetNode& node) {
  const Builtin& builtin = BuiltinOf(node.op);
  if (builtin.dtypes.empty()) return 1;
  return std::max({VersionForType(builtin, model.tensors[node.inputs[builtin.input]]).value_or(1),
                   LimitedRank(model, node, builtin) > 4 ? builtin.version_past_rank_4 : 1,
                   VersionForOptions(model, node)});
}

}  // namespace tensorctl::exporter::to_tflite
