// Every family's table, by folder. They are listed because static registrars get dropped from static
// libraries and cost start-up time.

// array
TENSORCTL_OP_TABLE(SourceOps)
TENSORCTL_OP_TABLE(ShapeOps)

// control

// image
TENSORCTL_OP_TABLE(CropOps)
TENSORCTL_OP_TABLE(ResizeOps)
TENSORCTL_OP_TABLE(SuppressionOps)

// linalg

// math

// nn

// parsing

// quantized
TENSORCTL_OP_TABLE(QuantizationOps)

// random
TENSORCTL_OP_TABLE(RandomOps)

// signal

// sparse

// state

// strings
TENSORCTL_OP_TABLE(PrintingOps)

// fused
