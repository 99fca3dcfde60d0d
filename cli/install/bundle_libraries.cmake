# Run by CPack on the staged files. Gives the tarball every shared library but glibc's own, and both packages Debian's notice
# of the licence of each library in them.
set(stage ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
file(MAKE_DIRECTORY ${stage}/lib/tensorctl/licenses)
# These may be part of the program itself.
foreach(package libcli11-dev libeigen3-dev libflatbuffers-dev libfmt-dev libhwy-dev libicu-dev libprotobuf-dev libre2-dev nlohmann-json3-dev)
  file(COPY_FILE /usr/share/doc/${package}/copyright ${stage}/lib/tensorctl/licenses/${package})
endforeach()
if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()

# The notices refer to these.
file(COPY /usr/share/common-licenses DESTINATION ${stage}/lib/tensorctl/licenses)
list(TRANSFORM CPACK_OPENED_LIBRARIES PREPEND /usr/lib/${CPACK_LIBRARY_ARCHITECTURE}/ OUTPUT_VARIABLE opened)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${stage}/bin/tensorctl MODULES ${opened} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread|resolv)\\.so")
foreach(library IN LISTS libraries opened)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${stage}/lib/tensorctl/${name})
  # BLAS is a link to one of several providers. Debian lists some files without the /usr.
  file(REAL_PATH ${library} real)
  string(REGEX REPLACE "^/usr" "" real ${real})
  execute_process(COMMAND dpkg-query --search "*${real}" OUTPUT_VARIABLE owner COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "^[^:]+" package ${owner})
  file(COPY_FILE /usr/share/doc/${package}/copyright ${stage}/lib/tensorctl/licenses/${package})
endforeach()
