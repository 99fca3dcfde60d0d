// Every family's table, by folder. They are listed because static registrars get dropped from static
// libraries and cost start-up time.

// array
TENSORCTL_OP_TABLE(SourceOps)
TENSORCTL_OP_TABLE(ShapeOps)
TENSORCTL_OP_TABLE(JoinOps)
TENSORCTL_OP_TABLE(SliceOps)
TENSORCTL_OP_TABLE(ReorderOps)
TENSORCTL_OP_TABLE(ExpandOps)
TENSORCTL_OP_TABLE(FillOps)
TENSORCTL_OP_TABLE(ConvertOps)
TENSORCTL_OP_TABLE(GatherOps)
TENSORCTL_OP_TABLE(BlockOps)
TENSORCTL_OP_TABLE(ScatterOps)
TENSORCTL_OP_TABLE(DiagonalOps)
TENSORCTL_OP_TABLE(UniqueOps)
TENSORCTL_OP_TABLE(DataFormatOps)

// control
TENSORCTL_OP_TABLE(FunctionalOps)
TENSORCTL_OP_TABLE(RoutingOps)

// image
TENSORCTL_OP_TABLE(CropOps)
TENSORCTL_OP_TABLE(ResizeOps)
TENSORCTL_OP_TABLE(SuppressionOps)
TENSORCTL_OP_TABLE(ImageFileOps)
TENSORCTL_OP_TABLE(ColorOps)
TENSORCTL_OP_TABLE(WarpOps)

// linalg
TENSORCTL_OP_TABLE(DecompositionOps)
TENSORCTL_OP_TABLE(SolverOps)

// math
TENSORCTL_OP_TABLE(UnaryOps)
TENSORCTL_OP_TABLE(BinaryOps)
TENSORCTL_OP_TABLE(CompareOps)
TENSORCTL_OP_TABLE(ReduceOps)
TENSORCTL_OP_TABLE(OrderOps)
TENSORCTL_OP_TABLE(SegmentOps)
TENSORCTL_OP_TABLE(BincountOps)
TENSORCTL_OP_TABLE(CrossEntropyOps)
TENSORCTL_OP_TABLE(SpecialOps)

// nn
TENSORCTL_OP_TABLE(CtcOps)
TENSORCTL_OP_TABLE(RecurrentCellOps)

// parsing

// quantized
TENSORCTL_OP_TABLE(QuantizationOps)

// random
TENSORCTL_OP_TABLE(RandomOps)

// signal
TENSORCTL_OP_TABLE(AudioOps)
TENSORCTL_OP_TABLE(FourierOps)

// sparse
TENSORCTL_OP_TABLE(SparseArithmeticOps)
TENSORCTL_OP_TABLE(CrossOps)
TENSORCTL_OP_TABLE(RaggedOps)
TENSORCTL_OP_TABLE(SparseRearrangingOps)
TENSORCTL_OP_TABLE(SetOps)

// state
TENSORCTL_OP_TABLE(VariableOps)
TENSORCTL_OP_TABLE(TensorArrayOps)
TENSORCTL_OP_TABLE(TensorListOps)
TENSORCTL_OP_TABLE(LookupOps)
TENSORCTL_OP_TABLE(LookupV1Ops)
TENSORCTL_OP_TABLE(LookupV2Ops)

// strings
TENSORCTL_OP_TABLE(PrintingOps)
TENSORCTL_OP_TABLE(StringEditingOps)
TENSORCTL_OP_TABLE(HashingOps)
TENSORCTL_OP_TABLE(JoiningOps)
TENSORCTL_OP_TABLE(UnicodeOps)

// fused
