find_package(ICU REQUIRED COMPONENTS uc)
find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(sentencepiece REQUIRED sentencepiece>=0.1.97)

tensorctl_library(tensorctl_codecs PUBLIC tensorctl_graph nlohmann_json::nlohmann_json PRIVATE protobuf::libprotobuf)
# Their C++ interfaces cannot be opened on first use. Newer versions of RE2 have no archive, or one that needs Abseil's.
find_library(RE2_ARCHIVE libre2.a)
find_library(ICU_ARCHIVE libicuuc.a)
find_library(ICU_DATA_ARCHIVE libicudata.a)
if(TENSORCTL_STATIC AND RE2_ARCHIVE AND ICU_ARCHIVE AND ICU_DATA_ARCHIVE AND NOT re2_LIBRARIES MATCHES absl)
  target_link_libraries(tensorctl_codecs PRIVATE ${RE2_ARCHIVE} ${ICU_ARCHIVE} ${ICU_DATA_ARCHIVE})
  target_include_directories(tensorctl_codecs SYSTEM PRIVATE ${re2_INCLUDE_DIRS} ${ICU_INCLUDE_DIRS})
  # With a shared C++ library among the others, the shared runtime would be loaded anyway.
  target_link_options(tensorctl_codecs INTERFACE -static-libstdc++ -static-libgcc LINKER:--as-needed)
else()
  target_link_libraries(tensorctl_codecs PRIVATE ICU::uc PkgConfig::re2)
endif()
tensorctl_opens(tensorctl_codecs GIF gif_lib.h NAMES gif)
tensorctl_opens(tensorctl_codecs JPEG jpeglib.h NAMES jpeg)
tensorctl_opens(tensorctl_codecs PNG png.h NAMES png16 png)
tensorctl_opens(tensorctl_codecs ZIP zip.h NAMES zip)
tensorctl_opens(tensorctl_codecs ISAL isa-l.h NAMES isal)
# Only its header: the library is opened on first use.
target_include_directories(tensorctl_codecs SYSTEM PRIVATE ${sentencepiece_INCLUDE_DIRS})
# Each uses the same private names as a sibling.
set_source_files_properties(farm_hash.cc png.cc zip.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
