// The Parquet module shares the system's libstdc++ with Arrow. This is all that it needs and manylinux_2_28's lacks.
#include <new>

namespace std {

void __throw_bad_array_new_length() { throw bad_array_new_length(); }

}  // namespace std
