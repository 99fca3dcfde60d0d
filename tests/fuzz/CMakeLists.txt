add_library(tensorctl_fuzz_targets STATIC agreement.cc chance.cc document_mutators.cc graph_mutator.cc graph_target.cc
            lowering_targets.cc model_uses.cc reader_targets.cc small_runs.cc targets.cc)
target_link_libraries(tensorctl_fuzz_targets PUBLIC tensorctl_batch tensorctl_convert tensorctl_export tensorctl_formats tensorctl_inspect
                      tensorctl_runtime nlohmann_json::nlohmann_json)
target_link_options(tensorctl_fuzz_targets INTERFACE LINKER:--wrap=posix_memalign)

# Compiled in every build, so that it is linted and cannot rot, but linked only where there is libFuzzer.
add_library(tensorctl_fuzz_entry OBJECT libfuzzer.cc)
target_link_libraries(tensorctl_fuzz_entry PUBLIC tensorctl_fuzz_targets)
if(TENSORCTL_FUZZER)
  # Coverage of the mutator would only mislead the search.
  target_compile_options(tensorctl_fuzz_targets PRIVATE -fno-sanitize=fuzzer-no-link)
  target_compile_options(tensorctl_fuzz_entry PRIVATE -fno-sanitize=fuzzer-no-link)
  add_executable(tensorctl_fuzz)
  target_link_libraries(tensorctl_fuzz PRIVATE tensorctl_fuzz_entry -fsanitize=fuzzer)
else()
  target_compile_options(tensorctl_fuzz_targets PRIVATE -O0)
endif()
