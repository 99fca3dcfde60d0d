find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/tests/fuzz/[a-z_]+\\.cc$")
add_executable(tensorctl_tests ${sources})
target_link_libraries(tensorctl_tests PRIVATE tensorctl_batch tensorctl_bench tensorctl_convert tensorctl_export tensorctl_formats tensorctl_inspect tensorctl_runtime
                      tensorctl_kernels_cpu tensorctl_kernels_cuda tensorctl_fuzz_targets flatbuffers::flatbuffers nlohmann_json::nlohmann_json
                      GTest::gmock GTest::gtest_main)
target_include_directories(tensorctl_tests SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/lib/formats/generated)
# Optimizing the tests' own code would take far longer than it saves.
target_compile_options(tensorctl_tests PRIVATE -O0)
target_precompile_headers(tensorctl_tests PRIVATE ${common_headers} <filesystem> <gmock/gmock.h>)
add_dependencies(tensorctl_tests tensorctl)  # Some tests run it.
add_test(NAME unit COMMAND tensorctl_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
