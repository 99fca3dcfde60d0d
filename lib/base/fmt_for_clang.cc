// GCC and Clang mangle the name of one function of fmt 9 differently, so Clang does not find it in a library from GCC.
#include <fmt/core.h>

#if defined(__clang__) && FMT_VERSION / 10000 == 9
#include <fmt/format.h>

template void fmt::detail::vformat_to(buffer<char>&, string_view, basic_format_args<FMT_BUFFER_CONTEXT(char)>,
                                      locale_ref);
#endif
