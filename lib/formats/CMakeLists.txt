tensorctl_library(tensorctl_formats PUBLIC tensorctl_base tensorctl_codecs tensorctl_graph tensorctl_ops nlohmann_json::nlohmann_json
                  PRIVATE tensorctl_analysis protobuf::libprotobuf flatbuffers::flatbuffers)
tensorctl_opens(tensorctl_formats ARCHIVE archive.h NAMES archive)
tensorctl_opens(tensorctl_formats HDF5 hdf5.h NAMES hdf5_serial hdf5 PATH_SUFFIXES hdf5/serial)
tensorctl_opens(tensorctl_formats ISAL isa-l.h NAMES isal)
tensorctl_opens(tensorctl_formats SNAPPY snappy-c.h NAMES snappy)
# Messages have fields of the same names.
set_source_files_properties(proto/attr_proto.cc proto/graph_proto.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The schemas, compiled to descriptors, as the bytes of an array.
file(GLOB schemas CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/schemas/*.proto)
add_custom_command(
  OUTPUT schemas.inc
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/schemas --include_imports
          --descriptor_set_out=schemas.bin ${schemas}
  COMMAND ${CMAKE_COMMAND} -DINPUT=schemas.bin -DOUTPUT=schemas.inc -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${schemas} embed.cmake)
target_sources(tensorctl_formats PRIVATE schemas.inc)
target_include_directories(tensorctl_formats PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_custom_command(
  OUTPUT generated/tflite_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums --no-warnings -o generated ${PROJECT_SOURCE_DIR}/schemas/tflite.fbs
  DEPENDS ${PROJECT_SOURCE_DIR}/schemas/tflite.fbs)
target_sources(tensorctl_formats PRIVATE generated/tflite_generated.h)
target_include_directories(tensorctl_formats SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
