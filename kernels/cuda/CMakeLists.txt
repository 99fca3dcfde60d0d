set(TENSORCTL_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO for wherever CUDA and cuDNN are found")
if(NOT TENSORCTL_CUDA STREQUAL OFF)
  find_package(CUDAToolkit 12 QUIET)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_ROOT}/include)  # New in cuDNN 9.
endif()
if(TENSORCTL_CUDA STREQUAL OFF OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cudart_static OR NOT CUDNN_INCLUDE_DIR)
  if(TENSORCTL_CUDA STREQUAL ON)
    message(FATAL_ERROR "The CUDA back end needs the CUDA Toolkit 12 or later, and the headers of cuDNN 9 or later")
  endif()
  message(STATUS "CUDA back end: not built")
  add_library(tensorctl_kernels_cuda STATIC absent.cc)
  target_link_libraries(tensorctl_kernels_cuda PUBLIC tensorctl_kernels_gpu)
  return()
endif()
message(STATUS "CUDA back end: CUDA ${CUDAToolkit_VERSION}")

# nvcc is called directly for the one file that needs it, which keeps the host compiler's flags away from it.
# Subnormals are flushed, as on the CPU.
add_custom_command(
  OUTPUT launch.o
  COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O2 -ftz=true -Xcompiler=-fPIC
          -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90
          $<$<BOOL:${TENSORCTL_WERROR}>:-Werror=all-warnings> -I${PROJECT_SOURCE_DIR} -MD -MF launch.d
          -c ${CMAKE_CURRENT_SOURCE_DIR}/launch.cu -o launch.o
  DEPENDS launch.cu
  DEPFILE launch.d
  COMMAND_EXPAND_LISTS)
add_library(tensorctl_kernels_cuda STATIC backend.cc convolution.cc gemm.cc libraries.cc stream.cc launch.o)
target_precompile_headers(tensorctl_kernels_cuda REUSE_FROM tensorctl_common_headers)
# The static runtime opens the driver on first use, and libraries.cc does the same for cuBLASLt and cuDNN.
target_link_libraries(tensorctl_kernels_cuda PUBLIC tensorctl_kernels_gpu PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
target_include_directories(tensorctl_kernels_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
