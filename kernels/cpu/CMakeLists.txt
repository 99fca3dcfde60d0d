tensorctl_library(tensorctl_kernels_cpu PUBLIC tensorctl_kernels_common PRIVATE Eigen3::Eigen)
tensorctl_opens(tensorctl_kernels_cpu LAPACKE lapacke.h NAMES lapacke)
# What is inlined into a tuned loop should not depend on its neighbours.
set_target_properties(tensorctl_kernels_cpu PROPERTIES UNITY_BUILD OFF)
# AVX-512, AVX2 and NEON cover the machines that matter; every further target is one more copy to compile.
set(unused_targets "HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
if(hwy_VERSION VERSION_GREATER_EQUAL 1.0.4)
  # Later versions keep adding variants of AVX-512, each with a lower bit than HWY_AVX3.
  string(APPEND unused_targets "|(HWY_AVX3-1)")
endif()
target_compile_definitions(tensorctl_kernels_cpu PRIVATE "HWY_DISABLED_TARGETS=(${unused_targets})")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # NEON is the baseline here, so Highway would leave out the plain target.
  target_compile_definitions(tensorctl_kernels_cpu PRIVATE HWY_COMPILE_ALL_ATTAINABLE)
endif()
# -O2 doubles the time that Eigen's decompositions take to compile, and under a sanitizer even -O1 takes minutes.
set_source_files_properties(linalg.cc PROPERTIES COMPILE_OPTIONS $<IF:$<CONFIG:Release>,-O1,$<$<CONFIG:None>:-O0>>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Otherwise every complex product checks for NaN, and none is vectorized.
  set_source_files_properties(fft.cc PROPERTIES COMPILE_OPTIONS -fcx-limited-range)
  # Otherwise independent chains of steps are left one after the other.
  set_source_files_properties(simd/functions.cc PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
endif()
# These have options of their own, or change the instruction set as they go.
file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cc)
set_source_files_properties(fft.cc linalg.cc ${simd_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
# Only the headers; simd/targets.h says why.
target_include_directories(tensorctl_kernels_cpu SYSTEM PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
# Except for its assertions, which a debug or sanitizer build keeps.
target_link_libraries(tensorctl_kernels_cpu PRIVATE $<$<NOT:$<CONFIG:Release>>:$<TARGET_LINKER_FILE:hwy::hwy>>)
