// Debian has no static {fmt}. With TENSORCTL_STATIC, this file keeps the header-only form's functions in its place.
#ifdef TENSORCTL_STATIC
#define FMT_HEADER_ONLY
#include <fmt/format.h>
#endif
