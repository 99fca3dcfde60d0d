# cmake --install, the wheel, and CPack's .deb and tarball.
include(GNUInstallDirs)

# The wheel and the tarball bring their shared libraries. Unlike the newer RUNPATH, an RPATH also serves their own needs.
# It is linked in from the start: the empty entries that CMake would hold its place with mean the current folder.
set_target_properties(tensorctl PROPERTIES INSTALL_RPATH "$ORIGIN/../${private_libraries}" BUILD_WITH_INSTALL_RPATH ON)
if(NOT TENSORCTL_CONDA_PREFIX)
  set_target_properties(tensorctl PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
target_link_options(tensorctl PRIVATE LINKER:--disable-new-dtags)
if(SKBUILD)
  # The program itself is the wheel's script, so no Python starts before it.
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
endif()
install(TARGETS tensorctl)

function(install_generated kind path)
  add_custom_command(OUTPUT ${kind} COMMAND tensorctl generate ${kind} > ${kind} DEPENDS tensorctl)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${kind} DESTINATION ${folder} RENAME ${name})
endfunction()
install_generated(man ${CMAKE_INSTALL_MANDIR}/man1/tensorctl.1)
install_generated(bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions/tensorctl)
install_generated(zsh ${CMAKE_INSTALL_DATADIR}/zsh/site-functions/_tensorctl)
install_generated(fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d/tensorctl.fish)
add_custom_target(tensorctl_generated ALL DEPENDS man bash zsh fish)

# Laid out as in the repository, so that the manual's links and commands hold.
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/schemas TYPE DOC)
foreach(folder data exports formats keras shapes tflite tutorial)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/testdata/${folder} DESTINATION ${CMAKE_INSTALL_DOCDIR}/testdata
          PATTERN *.py EXCLUDE PATTERN cases.tar.gz EXCLUDE PATTERN stored EXCLUDE)
endforeach()

# These are opened on first use, so no tool finds them in the program.
get_property(opened GLOBAL PROPERTY TENSORCTL_OPENED_LIBRARIES)
list(APPEND opened libsentencepiece.so.0)
list(REMOVE_DUPLICATES opened)

# Without that environment, as from a git URL, the wheel is for this machine and uses its libraries.
if(TENSORCTL_CONDA_PREFIX)
  target_sources(tensorctl_parquet PRIVATE wheel/old_libstdcxx.cc)
  install(CODE "execute_process(COMMAND [[${Python_EXECUTABLE}]] [[${CMAKE_CURRENT_SOURCE_DIR}/wheel/bundle_libraries.py]]
                [[${TENSORCTL_CONDA_PREFIX}]] \"\${CMAKE_INSTALL_PREFIX}/${private_libraries}\" ${opened} COMMAND_ERROR_IS_FATAL ANY)")
endif()
if(SKBUILD)
  return()
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "run, check, convert and benchmark TensorFlow graphs without TensorFlow")
set(CPACK_PACKAGE_DESCRIPTION "It takes a frozen GraphDef, a SavedModel, a checkpoint, a Keras file or a\nTensorFlow.js model as it was published.")
set(CPACK_PACKAGE_CONTACT "The tensorctl project")
set(CPACK_PACKAGE_FILE_NAME tensorctl-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${TENSORCTL_ARROW})
set(CPACK_OPENED_LIBRARIES ${opened})
set(CPACK_DEBIAN_PACKAGE_DEPENDS libopenblas0)
foreach(library IN LISTS opened)
  execute_process(COMMAND dpkg-query --search "*/${library}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", ${package}")
endforeach()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS graphviz)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/bundle_libraries.cmake)
set(CPACK_LIBRARY_ARCHITECTURE ${CMAKE_LIBRARY_ARCHITECTURE})  # For that script.
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
