find_package(PkgConfig REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
find_package(Snappy REQUIRED)
find_package(LibArchive REQUIRED)
# FindHDF5 needs a C compiler. The library's file has another name in each distribution and release.
find_path(HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_library(HDF5_LIBRARY NAMES hdf5_serial hdf5 REQUIRED)
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${HDF5_LIBRARY} OUTPUT_VARIABLE hdf5_headers COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "SONAME +([^\n]+)" hdf5_soname "${hdf5_headers}")
set(HDF5_SONAME ${CMAKE_MATCH_1} CACHE INTERNAL "")

tensorctl_library(tensorctl_formats PUBLIC tensorctl_base tensorctl_codecs tensorctl_graph tensorctl_ops nlohmann_json::nlohmann_json
                  PRIVATE tensorctl_analysis protobuf::libprotobuf PkgConfig::isal Snappy::snappy)
# Only their headers: the libraries are opened on first use.
target_include_directories(tensorctl_formats SYSTEM PRIVATE ${LibArchive_INCLUDE_DIRS} ${HDF5_INCLUDE_DIR})
target_compile_definitions(tensorctl_formats PRIVATE TENSORCTL_HDF5_LIBRARY="${HDF5_SONAME}")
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
