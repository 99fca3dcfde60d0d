# What the manylinux wheel is built with, and the shared libraries that it carries.
channels:
  - conda-forge
dependencies:
  # The compiler that the kernels are tuned with, against the glibc of manylinux_2_28.
  - gxx_impl_linux-64=12
  - sysroot_linux-64=2.28

  # Only their headers are used.
  - cli11=2.3
  - eigen=3.4
  - flatbuffers
  - fmt=9.1
  - libhwy=1.1
  - nlohmann_json=3

  # Opened on first use.
  - giflib
  - hdf5=1.14.*=nompi*
  - isa-l
  - libarchive=*=lgpl*  # The other build links LZO, which is under the GPL.
  - libexif
  - libjpeg-turbo
  - liblapacke
  - libpng
  - libsndfile
  - libtiff
  - libwebp-base
  - libzip
  - openblas=*=pthreads*
  - snappy
  - soxr
  - zlib
  - zstd

  # Their other builds need a newer libstdc++ than manylinux_2_28 has: LERC itself, and these two through ICU.
  - lerc=4.0.0=h27087fc_0
  - libcurl=8.21.0=hcf29cc6_*
  - libxml2-16=2.15.4=hbdfff7e_*

  # The CUDA back end. Only the static runtime ends up in the wheel.
  - cuda-version=13.0
  - cuda-cudart-static
  - cuda-nvcc-impl
  - libcublas-dev
  - libcudnn-dev=9
