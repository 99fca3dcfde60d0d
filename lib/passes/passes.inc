// Every pass, in the order in which they run: its name, function, stage, uses and summary.

// Weights as TFLite stores them.
TENSORCTL_PASS("stored-filters", KeepFiltersStored, kStored, kCpuRuns,
               "Leaves a float filter in the file's layout, for the convolution to pack from there")
TENSORCTL_PASS("quantized-tensors", TypeQuantizedTensors, kStored, kRuns,
               "Gives each scale and zero point of a TFLite model to the node that applies it")
TENSORCTL_PASS("integer-ops", FuseIntegerOps, kStored, kRuns,
               "Runs an op between quantized tensors on their integers, with LiteRT's rounding")
TENSORCTL_PASS("integer-padding", AbsorbIntegerPadding, kStored, kRuns,
               "Moves padding with the zero point into an integer convolution")
TENSORCTL_PASS("lookups", JoinLookups, kStored, kRuns,
               "Makes one table of all that is computed from a single byte, such as swish")

// Simplification.
TENSORCTL_PASS("constant-branches", InlineConstantBranches, kPortable, kRuns | kOptimizing | kSetting | kExporting,
               "Puts in the place of an If or Case the branch that a constant picks")
TENSORCTL_PASS("dead-branches", RemoveDeadBranches, kPortable, kRuns | kOptimizing | kSetting | kExporting,
               "Removes the side of a Switch that a constant rules out")
TENSORCTL_PASS("check-numerics", DropNumericChecks, kPortable, kOptimizing | kExporting,
               "Drops CheckNumerics")
TENSORCTL_PASS("constants", FoldConstants, kPortable, kRuns | kOptimizing | kExporting,
               "Makes constants of known values, and drops assertions that pass")
TENSORCTL_PASS("identities", BypassIdentities, kPortable, kRuns | kOptimizing | kExporting,
               "Bypasses identities, and control inputs that order nothing")
TENSORCTL_PASS("idle-dropout", DropIdleDropout, kPortable, kExporting,
               "Drops the random numbers of a dropout that keeps everything")

// Canonical forms.
TENSORCTL_PASS("channels-last", PutChannelsLast, kPortable, kRuns | kRepairing | kExporting,
               "Runs NCHW convolutions and pools as NHWC, between transposes")
TENSORCTL_PASS("batch-norm", DecomposeBatchNorms, kPortable, kRuns | kPlainGpuRuns | kOptimizing | kExporting,
               "Makes an inference batch norm a Mul and a BiasAdd")
TENSORCTL_PASS("layer-norm", CanonicalizeLayerNorms, kPortable, kRuns | kExporting,
               "Spells with means the layer norm that Keras 2 spells as a batch norm")
TENSORCTL_PASS("arithmetic", CanonicalizeArithmetic, kPortable, kRuns | kPlainGpuRuns | kExporting,
               "Spells squares, cubes, clips and sums of two with binary ops")
TENSORCTL_PASS("activations", RecognizeActivations, kPortable, kRuns | kExporting,
               "Makes one op of swish, hard swish, mish, GELU or PReLU, however it is spelt")
TENSORCTL_PASS("einsum", CanonicalizeEinsums, kPortable, kRuns | kExporting,
               "Makes a matmul of an Einsum that is one")
TENSORCTL_PASS("transposes", SinkTransposes, kPortable, kRuns | kExporting,
               "Moves transposes down until they cancel, and drops those that move no data")
TENSORCTL_PASS("reshapes", MergeReshapes, kPortable, kRuns | kExporting,
               "Makes one Reshape, or none, of several, and a matrix of a batch of one")
TENSORCTL_PASS("slices", CancelSlices, kPortable, kRuns | kExporting,
               "Takes a piece of a concatenation from where it was before")
TENSORCTL_PASS("windows", AbsorbIntoWindows, kPortable, kRuns | kExporting,
               "Moves Pad, and the SpaceToBatchND pair that spells dilation, into a convolution")

// For a smaller file.
TENSORCTL_PASS("layer-tails", CanonicalizeLayerTails, kPortable, kExporting,
               "Spells a layer's scale and bias one way, and moves them and its ReLU ahead of a reshape")
TENSORCTL_PASS("scaled-weights", ScaleWeights, kPortable, kOptimizing | kExporting,
               "Moves a scale per channel into the weights before it")
TENSORCTL_PASS("bodies", RewriteBodies, kPortable, kOptimizing | kSetting | kRepairing | kExporting,
               "Runs the passes inside loops, branches and calls; a run does so when it plans them")
TENSORCTL_PASS("duplicates", MergeDuplicates, kPortable, kOptimizing | kExporting,
               "Merges nodes that compute the same")

// Fusion.
TENSORCTL_PASS("loop-matmuls", LiftLoopMatMuls, kDevice, kRuns,
               "Multiplies all of an RNN's inputs by their weights at once, before the loop")
TENSORCTL_PASS("float-programs", LowerToFloatPrograms, kDevice, kRuns | kPlainGpuRuns,
               "Gives float32 elementwise ops to the SIMD and GPU kernels")
TENSORCTL_PASS("selects", LowerSelects, kDevice, kCpuRuns,
               "Gives them float32 selects and comparisons too")
TENSORCTL_PASS("epilogues", FuseEpilogues, kDevice, kRuns,
               "Applies scale, bias, residual and activation while a GEMM's tile is in registers")
TENSORCTL_PASS("attention", FuseAttention, kDevice, kRuns,
               "Runs scores, masks, softmax and values a few queries at a time, with the heads in place")
TENSORCTL_PASS("rows", FuseRows, kDevice, kRuns,
               "Runs a layer norm, or any chain that reduces along the last axis, in one pass over memory")
TENSORCTL_PASS("elementwise", JoinElementwise, kDevice, kRuns,
               "Runs any other float32 chain in one pass over memory")
TENSORCTL_PASS("unread-pixels", SkipUnreadPixels, kDevice, kCpuRuns,
               "Gives a convolution the strides of the pointwise ones that are its only readers")
TENSORCTL_PASS("separable-blocks", FuseSeparables, kDevice, kCpuRuns | kOnlyFloat32,
               "Runs expansion, depthwise convolution and projection a few rows at a time")
TENSORCTL_PASS("gates", FuseGates, kDevice, kCpuRuns | kOnlyFloat32,
               "Scales channels while they are being projected, as in squeeze-and-excitation")
TENSORCTL_PASS("prologues", FusePrologues, kDevice, kCpuRuns | kOnlyFloat32,
               "Joins, scales and activates a pointwise convolution's input a few rows at a time")
TENSORCTL_PASS("concats", FuseConcats, kDevice, kCpuRuns | kOnlyFloat32,
               "Has convolutions write straight into the concatenation of their channels")
TENSORCTL_PASS("cells", FuseCells, kDevice, kCpuRuns,
               "Runs an RNN step's matmul, gates and activations as one step")
TENSORCTL_PASS("sibling-matmuls", JoinSiblingMatMuls, kDevice, kCpuRuns | kOnlyFloat32,
               "Runs the matmuls of one input, such as query, key and value, as one")
