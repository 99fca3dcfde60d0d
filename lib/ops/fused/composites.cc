// Ops that stand for other nodes. Building a flow puts those in their place, so only a signature is needed.
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

Kernel ReplacedCpu(const PrepareContext& /*c*/) { Fail(ErrorKind::kInternal, "this op is replaced before it runs"); }

constexpr OpDef Composite(std::string_view name, std::string_view inputs, std::string_view outputs,
                          std::string_view attrs) {
  return OpDef{name, inputs, outputs, attrs, InferNothing, ReplacedCpu}.As(OpRole::kComposite);
}

constexpr std::string_view kCallAttrs =
    "Tin: list(type) >= 0; Tout: list(type) >= 0; f: func; config: string = ''; config_proto: string = ''; "
    "executor_type: string = ''";

constexpr OpDef kOps[] = {
    Composite("PartitionedCall", "args: Tin", "output: Tout", kCallAttrs)
        .As(OpRole::kCall)
        .AliasOf("StatefulPartitionedCall"),
    Composite("StatefulPartitionedCall", "args: Tin", "output: Tout", kCallAttrs).As(OpRole::kCall),
    Composite("_FusedConv2D", "input: T; filter: T; args: num_args * T", "output: T",
              "T: {floats}; TArgs: list(type) = []; num_args: int >= 0; num_host_args: int = 0; strides: list(int); "
              "padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; data_format: {'NHWC', "
              "'NCHW'} = 'NHWC'; "
              "filter_format: {'HWIO'} = 'HWIO'; dilations: list(int) = [1, 1, 1, 1]; use_cudnn_on_gpu: bool = true; "
              "fused_ops: list(string) = []; epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2"),
    Composite("FusedDepthwiseConv2dNative", "input: T; filter: T; args: num_args * T", "output: T",
              "T: {floats}; num_args: int >= 0; strides: list(int); padding: {'SAME', 'VALID', 'EXPLICIT'}; "
              "explicit_paddings: list(int) = []; data_format: {'NHWC', 'NCHW'} = 'NHWC'; dilations: list(int) = [1, "
              "1, 1, 1]; "
              "fused_ops: list(string) = []; epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2"),
    Composite("_FusedMatMul", "a: T; b: T; args: num_args * T", "product: T",
              "transpose_a: bool = false; transpose_b: bool = false; T: {floats}; num_args: int >= 0; "
              "fused_ops: list(string) = []; epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2"),
    Composite("FusedPadConv2D", "input: T; paddings: int32; filter: T", "output: T",
              "T: {floats}; mode: {'REFLECT', 'SYMMETRIC'}; strides: list(int); padding: {'SAME', "
              "'VALID'}"),
    Composite("BatchNormWithGlobalNormalization", "t: T; m: T; v: T; beta: T; gamma: T", "result: T",
              "T: {number}; variance_epsilon: float; scale_after_normalization: bool"),
};

}  // namespace

std::span<const OpDef> CompositeOps() { return kOps; }

}  // namespace tensorctl
