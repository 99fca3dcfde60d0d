tensorctl_library(tensorctl_export PUBLIC tensorctl_convert PRIVATE flatbuffers::flatbuffers)
target_include_directories(tensorctl_export SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/lib/formats/generated)
