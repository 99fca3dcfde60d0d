cmake_minimum_required(VERSION 3.22)
project(tensorctl VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# -O3 only lengthens the build: the hot loops are written in SIMD by hand.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Where an installed copy has its own libraries. `pip install --target` drops whatever a wheel puts in lib/.
set(private_libraries lib/tensorctl)
if(SKBUILD)
  set(private_libraries libexec/tensorctl)
endif()

option(TENSORCTL_TESTS "Build the tests" ON)
option(TENSORCTL_FUZZER "Link the fuzz targets with libFuzzer" OFF)
option(TENSORCTL_WERROR "Treat compiler warnings as errors" OFF)
include(CMakeDependentOption)
# Loading them would be a third of a small model's whole run.
cmake_dependent_option(TENSORCTL_STATIC "Link the C++ libraries statically, where they have archives" ON
                       "CMAKE_BUILD_TYPE STREQUAL Release;CMAKE_CXX_COMPILER_ID STREQUAL GNU" OFF)

find_package(fmt REQUIRED)
# From version 22 on, only protobuf's own package file knows the Abseil libraries that it needs. Debian's 3.21 has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  # The shared library alone takes longer to load than a small model takes to run.
  set(Protobuf_USE_STATIC_LIBS ON)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(nlohmann_json REQUIRED)
find_package(FlatBuffers REQUIRED NAMES FlatBuffers flatbuffers Flatbuffers)
find_package(hwy REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)  # 3.4 or later. Asking for 3.4 would refuse version 5.

# Table rows name only the fields that they need. Integers wrap, as they do in TensorFlow's kernels.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fwrapv -fno-math-errno
                    $<$<BOOL:${TENSORCTL_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC's -O2 vectorizes only loops whose length it knows. GCC 12 sees overlap in every `"text" + string`.
  add_compile_options(-fvect-cost-model=cheap -Wno-restrict)
  # It takes a source file that is part of a larger unit for a header.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # As on x86, whose results are the reference: char has a sign, and a * b + c is rounded twice unless a kernel fuses it.
  add_compile_options(-fsigned-char -ffp-contract=off)
  # GCC notes each place where its versions before 10 passed a small struct differently.
  add_compile_options(-Wno-psabi)
endif()
include_directories(${PROJECT_SOURCE_DIR})

# Half of a typical file's compile time went to these headers. Ours are left out, so that no edit rebuilds everything.
set(common_headers <algorithm> <array> <atomic> <bit> <cmath> <complex> <cstring> <functional> <limits> <map> <memory> <mutex>
                   <numeric> <optional> <set> <span> <string> <string_view> <tuple> <unordered_map> <utility> <variant> <vector>
                   <fmt/core.h>)
# A precompiled header serves only files with its own flags, and some libraries ask for -pthread.
add_compile_options(-pthread -Wno-error=invalid-pch)
if(CMAKE_CXX_COMPILER_LAUNCHER MATCHES "ccache$")
  # Without these, ccache keeps nothing that uses a precompiled header.
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros)
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess> "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(tensorctl_common_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(tensorctl_common_headers PRIVATE fmt::fmt)
target_precompile_headers(tensorctl_common_headers PRIVATE ${common_headers})

# Compiles the files of each of a target's folders as one unit, which instantiates their common templates once. Private
# names must then differ within a folder, except for kOps, which CMake renames in each file.
function(tensorctl_compile_by_folder name)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_UNIQUE_ID kOps)
  get_target_property(sources ${name} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Makes the calling folder's sources a library. The arguments are those of target_link_libraries.
function(tensorctl_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} ${ARGN})
  target_precompile_headers(${name} REUSE_FROM tensorctl_common_headers)
  tensorctl_compile_by_folder(${name})
endfunction()

# Gives a target the headers of a library that it opens on first use, and the library's file name as the macro
# TENSORCTL_<NAME>_LIBRARY: that differs between distributions and releases.
function(tensorctl_opens target name header)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "NAMES;PATH_SUFFIXES")
  find_path(TENSORCTL_${name}_HEADERS ${header} PATH_SUFFIXES ${arg_PATH_SUFFIXES} REQUIRED)
  find_library(TENSORCTL_${name}_FILE NAMES ${arg_NAMES} REQUIRED)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${TENSORCTL_${name}_FILE} OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "SONAME +([^\n]+)" soname "${headers}")
  target_include_directories(${target} SYSTEM PRIVATE ${TENSORCTL_${name}_HEADERS})
  target_compile_definitions(${target} PRIVATE TENSORCTL_${name}_LIBRARY="${CMAKE_MATCH_1}")
  set_property(GLOBAL APPEND PROPERTY TENSORCTL_OPENED_LIBRARIES ${CMAKE_MATCH_1})
endfunction()

# Each folder may use only those before it.
add_subdirectory(lib/base)
add_subdirectory(kernels/common)
add_subdirectory(kernels/cpu)
add_subdirectory(kernels/gpu)
add_subdirectory(kernels/cuda)
add_subdirectory(lib/graph)
add_subdirectory(lib/arrow)
add_subdirectory(lib/codecs)
add_subdirectory(lib/ops)
add_subdirectory(lib/analysis)
add_subdirectory(lib/formats)
add_subdirectory(lib/passes)
add_subdirectory(lib/gpu)
add_subdirectory(lib/runtime)
add_subdirectory(lib/feeds)
add_subdirectory(lib/sources)
add_subdirectory(lib/validate)
add_subdirectory(lib/inspect)
add_subdirectory(lib/bench)
add_subdirectory(lib/batch)
add_subdirectory(lib/convert)
add_subdirectory(lib/export)
add_subdirectory(cli)

if(TENSORCTL_TESTS OR TENSORCTL_FUZZER)
  add_subdirectory(tests/fuzz)
endif()
if(TENSORCTL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
