tensorctl_library(tensorctl_gpu PUBLIC tensorctl_base tensorctl_kernels_common tensorctl_kernels_gpu tensorctl_ops
                  PRIVATE tensorctl_kernels_cpu tensorctl_kernels_cuda)
