tensorctl_library(tensorctl_base PUBLIC fmt::fmt PRIVATE  ${CMAKE_DL_LIBS})
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  # Keeps fmt::format in fmt/core.h, which in older versions is much quicker to compile than fmt/format.h.
  # And error.h turns a format string into a string_view in the one way that version 9 has, which 12 warns of.
  target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE FMT_DEPRECATED=)
endif()
if(TENSORCTL_STATIC)
  set_source_files_properties(fmt_library.cc PROPERTIES COMPILE_DEFINITIONS TENSORCTL_STATIC COMPILE_OPTIONS -fkeep-inline-functions
                                                        SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
endif()
