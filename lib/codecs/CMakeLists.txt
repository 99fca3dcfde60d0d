find_package(GIF REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(PkgConfig REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
# Debian's CMake files for libzip insist on its command-line tools.
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(sentencepiece REQUIRED sentencepiece>=0.1.97)

tensorctl_library(tensorctl_codecs PUBLIC tensorctl_graph nlohmann_json::nlohmann_json PRIVATE PkgConfig::libzip PkgConfig::isal
                  GIF::GIF JPEG::JPEG PNG::PNG ICU::uc PkgConfig::re2 protobuf::libprotobuf)
# Only its header: the library is opened on first use.
target_include_directories(tensorctl_codecs SYSTEM PRIVATE ${sentencepiece_INCLUDE_DIRS})
# Each uses the same private names as a sibling.
set_source_files_properties(farm_hash.cc png.cc zip.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
