find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(tensorctl ${sources})
target_link_libraries(tensorctl PRIVATE tensorctl_analysis tensorctl_base tensorctl_batch tensorctl_bench tensorctl_codecs tensorctl_convert
                      tensorctl_export tensorctl_feeds tensorctl_formats tensorctl_inspect tensorctl_kernels_cpu tensorctl_kernels_cuda tensorctl_ops
                      tensorctl_runtime tensorctl_sources tensorctl_validate CLI11::CLI11)
if(TARGET tensorctl_parquet)
  add_dependencies(tensorctl tensorctl_parquet)
endif()
target_precompile_headers(tensorctl REUSE_FROM tensorctl_common_headers)
tensorctl_compile_by_folder(tensorctl)
set_source_files_properties(help.cc PROPERTIES COMPILE_DEFINITIONS TENSORCTL_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimize. But with -O0 the linker would take this file's copies of std::string's functions for all.
set_source_files_properties(parse.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1> SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(install)
