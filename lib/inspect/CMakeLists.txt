tensorctl_library(tensorctl_inspect PUBLIC tensorctl_analysis tensorctl_base tensorctl_feeds tensorctl_validate
                  PRIVATE tensorctl_codecs tensorctl_ops)
