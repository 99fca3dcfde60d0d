find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
# Debian's CMake files for libzip insist on its command-line tools.
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

tensorctl_library(tensorctl_codecs PUBLIC tensorctl_base PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip protobuf::libprotobuf)
