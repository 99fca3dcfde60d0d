tensorctl_library(tensorctl_base PUBLIC fmt::fmt PRIVATE TBB::tbb)
