find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(tensorctl ${sources})
target_link_libraries(tensorctl PRIVATE tensorctl_analysis tensorctl_base tensorctl_batch tensorctl_bench tensorctl_codecs tensorctl_convert
                      tensorctl_export tensorctl_feeds tensorctl_formats tensorctl_inspect tensorctl_kernels_cpu tensorctl_kernels_cuda tensorctl_ops
                      tensorctl_runtime tensorctl_sources tensorctl_validate CLI11::CLI11)

# For a first `./dev run`: the program without its other subcommands, and so without the folders that only they need.
list(FILTER sources EXCLUDE REGEX "/(bench|completion|convert|devices|diff|eval|export_flags|generate|inspect|ops|passes|validate)\\.cc$")
add_executable(tensorctl_run EXCLUDE_FROM_ALL ${sources})
target_link_libraries(tensorctl_run PRIVATE tensorctl_batch tensorctl_formats tensorctl_kernels_cuda CLI11::CLI11)
target_compile_definitions(tensorctl_run PRIVATE TENSORCTL_ONLY_RUN)
set_target_properties(tensorctl_run PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # Or tools would see each file twice.

foreach(program tensorctl tensorctl_run)
  if(TARGET tensorctl_parquet)
    add_dependencies(${program} tensorctl_parquet)
  endif()
  target_precompile_headers(${program} REUSE_FROM tensorctl_common_headers)
  tensorctl_compile_by_folder(${program})
endforeach()
set_source_files_properties(help.cc PROPERTIES COMPILE_DEFINITIONS TENSORCTL_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimize. But with -O0 the linker would take this file's copies of std::string's functions for all.
set_source_files_properties(parse.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1> SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(install)
