#!/usr/bin/env bash
# Builds with conda-forge's current compiler and libraries, unoptimized, and runs the tests. Needs micromamba.
# usage: tests/install/conda_forge.sh WORK_FOLDER   (a second run goes on from where the first stopped)
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(realpath -m "${1:?usage: $0 WORK_FOLDER}")

[[ -d $work/env ]] || micromamba create --yes --prefix "$work/env" --channel conda-forge \
  cxx-compiler cmake ninja pkg-config fmt libhwy eigen gtest gmock libprotobuf cli11 nlohmann_json \
  libzip zlib isa-l snappy libjpeg-turbo libpng giflib re2 icu libarchive libsentencepiece hdf5 liblapacke flatbuffers \
  zstd libwebp libtiff libexif libsndfile soxr libparquet

in_env() { micromamba run --prefix "$work/env" "$@"; }
in_env cmake -S "$root" -B "$work/build" -G Ninja -DCMAKE_PREFIX_PATH="$work/env" -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O0
in_env cmake --build "$work/build" --parallel "$(nproc)"
in_env ctest --test-dir "$work/build" --output-on-failure
