tensorctl_library(tensorctl_kernels_cpu PUBLIC tensorctl_kernels_common PRIVATE hwy::hwy Eigen3::Eigen)
