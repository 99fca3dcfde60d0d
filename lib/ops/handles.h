// The ops that code outside lib/ops matches or builds. A test checks that each has a row, and that none is an alias.
#pragma once

#include "lib/ops/registry.h"

namespace tensorctl::ops {

inline constexpr OpHandle kAddN{"AddN"};
inline constexpr OpHandle kAddV2{"AddV2"};
inline constexpr OpHandle kAssert{"Assert"};
inline constexpr OpHandle kAssign{"Assign"};
inline constexpr OpHandle kAssignAdd{"AssignAdd"};
inline constexpr OpHandle kAssignAddVariableOp{"AssignAddVariableOp"};
inline constexpr OpHandle kAssignSub{"AssignSub"};
inline constexpr OpHandle kAssignSubVariableOp{"AssignSubVariableOp"};
inline constexpr OpHandle kAssignVariableOp{"AssignVariableOp"};
inline constexpr OpHandle kAvgPool{"AvgPool"};
inline constexpr OpHandle kAvgPool3D{"AvgPool3D"};
inline constexpr OpHandle kBatchMatMulV2{"BatchMatMulV2"};
inline constexpr OpHandle kBatchToSpaceND{"BatchToSpaceND"};
inline constexpr OpHandle kBiasAdd{"BiasAdd"};
inline constexpr OpHandle kCase{"Case"};
inline constexpr OpHandle kCheckNumerics{"CheckNumerics"};
inline constexpr OpHandle kClipByValue{"ClipByValue"};
inline constexpr OpHandle kConcatV2{"ConcatV2"};
inline constexpr OpHandle kConst{"Const"};
inline constexpr OpHandle kControlTrigger{"ControlTrigger"};
inline constexpr OpHandle kConv2D{"Conv2D"};
inline constexpr OpHandle kConv2DBackpropInput{"Conv2DBackpropInput"};
inline constexpr OpHandle kConv3D{"Conv3D"};
inline constexpr OpHandle kConv3DBackpropInputV2{"Conv3DBackpropInputV2"};
inline constexpr OpHandle kDepthToSpace{"DepthToSpace"};
inline constexpr OpHandle kDepthwiseConv2dNative{"DepthwiseConv2dNative"};
inline constexpr OpHandle kDepthwiseConv2dNativeBackpropInput{"DepthwiseConv2dNativeBackpropInput"};
inline constexpr OpHandle kEinsum{"Einsum"};
inline constexpr OpHandle kEnter{"Enter"};
inline constexpr OpHandle kErfc{"Erfc"};
inline constexpr OpHandle kExit{"Exit"};
inline constexpr OpHandle kFusedBatchNormV3{"FusedBatchNormV3"};
inline constexpr OpHandle kGather{"Gather"};
inline constexpr OpHandle kGatherNd{"GatherNd"};
inline constexpr OpHandle kGatherV2{"GatherV2"};
inline constexpr OpHandle kIdentity{"Identity"};
inline constexpr OpHandle kIdentityN{"IdentityN"};
inline constexpr OpHandle kIf{"If"};
inline constexpr OpHandle kLeakyRelu{"LeakyRelu"};
inline constexpr OpHandle kLookupTableExportV2{"LookupTableExportV2"};
inline constexpr OpHandle kLookupTableImportV2{"LookupTableImportV2"};
inline constexpr OpHandle kLoopCond{"LoopCond"};
inline constexpr OpHandle kMatMul{"MatMul"};
inline constexpr OpHandle kMaxPool{"MaxPool"};
inline constexpr OpHandle kMaxPool3D{"MaxPool3D"};
inline constexpr OpHandle kMaximum{"Maximum"};
inline constexpr OpHandle kMean{"Mean"};
inline constexpr OpHandle kMerge{"Merge"};
inline constexpr OpHandle kMinimum{"Minimum"};
inline constexpr OpHandle kMul{"Mul"};
inline constexpr OpHandle kNeg{"Neg"};
inline constexpr OpHandle kNextIteration{"NextIteration"};
inline constexpr OpHandle kNoOp{"NoOp"};
inline constexpr OpHandle kPack{"Pack"};
inline constexpr OpHandle kPad{"Pad"};
inline constexpr OpHandle kPlaceholder{"Placeholder"};
inline constexpr OpHandle kPlaceholderWithDefault{"PlaceholderWithDefault"};
inline constexpr OpHandle kPow{"Pow"};
inline constexpr OpHandle kPrelu{"Prelu"};
inline constexpr OpHandle kReadFile{"ReadFile"};
inline constexpr OpHandle kReadVariableOp{"ReadVariableOp"};
inline constexpr OpHandle kRelu{"Relu"};
inline constexpr OpHandle kReshape{"Reshape"};
inline constexpr OpHandle kResourceGather{"ResourceGather"};
inline constexpr OpHandle kResourceGatherNd{"ResourceGatherNd"};
inline constexpr OpHandle kRestore{"Restore"};
inline constexpr OpHandle kShape{"Shape"};
inline constexpr OpHandle kSlice{"Slice"};
inline constexpr OpHandle kSpaceToBatchND{"SpaceToBatchND"};
inline constexpr OpHandle kSpaceToDepth{"SpaceToDepth"};
inline constexpr OpHandle kSplit{"Split"};
inline constexpr OpHandle kSquare{"Square"};
inline constexpr OpHandle kStatefulPartitionedCall{"StatefulPartitionedCall"};
inline constexpr OpHandle kSub{"Sub"};
inline constexpr OpHandle kSwitch{"Switch"};
inline constexpr OpHandle kTensorListFromTensor{"TensorListFromTensor"};
inline constexpr OpHandle kTensorListGetItem{"TensorListGetItem"};
inline constexpr OpHandle kTensorListReserve{"TensorListReserve"};
inline constexpr OpHandle kTopK{"TopK"};
inline constexpr OpHandle kTopKV2{"TopKV2"};
inline constexpr OpHandle kTranspose{"Transpose"};
inline constexpr OpHandle kVarHandleOp{"VarHandleOp"};
inline constexpr OpHandle kVariableShape{"VariableShape"};
inline constexpr OpHandle kWhile{"While"};

// Our own.
inline constexpr OpHandle kCell{"@Cell"};
inline constexpr OpHandle kFusedConv{"@Conv"};
inline constexpr OpHandle kDense{"@Dense"};
inline constexpr OpHandle kDepthwiseConv{"@DepthwiseConv"};
inline constexpr OpHandle kElementwise{"@Elementwise"};
inline constexpr OpHandle kGatedConv{"@GatedConv"};
inline constexpr OpHandle kInput{"@Input"};
inline constexpr OpHandle kRow{"@Row"};
inline constexpr OpHandle kSeparable{"@Separable"};
inline constexpr OpHandle kTransposedConv{"@TransposedConv"};

}  // namespace tensorctl::ops
