tensorctl_library(tensorctl_batch PUBLIC tensorctl_analysis tensorctl_base tensorctl_codecs tensorctl_feeds tensorctl_graph tensorctl_runtime
                  tensorctl_sources PRIVATE tensorctl_formats tensorctl_ops)
