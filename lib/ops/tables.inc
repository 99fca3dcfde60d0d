// Every family's table, by folder. They are listed because static registrars get dropped from static
// libraries and cost start-up time.

// array
TENSORCTL_OP_TABLE(SourceOps)
TENSORCTL_OP_TABLE(ShapeOps)

// control

// image

// linalg

// math

// nn

// parsing

// quantized

// random

// signal

// sparse

// state

// strings

// fused
