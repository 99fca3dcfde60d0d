find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(tensorctl ${sources})
target_link_libraries(tensorctl PRIVATE tensorctl_analysis tensorctl_base tensorctl_batch tensorctl_bench tensorctl_codecs tensorctl_convert
                      tensorctl_feeds tensorctl_formats tensorctl_inspect tensorctl_kernels_cpu tensorctl_kernels_cuda tensorctl_ops
                      tensorctl_runtime tensorctl_validate CLI11::CLI11)
target_precompile_headers(tensorctl REUSE_FROM tensorctl_common_headers)
tensorctl_compile_by_folder(tensorctl)
set_source_files_properties(help.cc PROPERTIES COMPILE_DEFINITIONS TENSORCTL_VERSION="${PROJECT_VERSION}")
# Optimizing CLI11 triples its build time, for a parse that takes microseconds.
set_source_files_properties(parse.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(install)
