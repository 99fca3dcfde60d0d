#!/usr/bin/env bash
# Runs the integer kernels' tests under Bochs, on AVX-512 without VNNI (Skylake) and with it (Ice Lake).
# For Debian 12 on x86-64. Arm has tests/arm/run.
#
# usage: tests/kernels/emulate.sh [FOLDER_FOR_THE_BUILD]
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(realpath -m "${1:-$root/build/emulate}")
mkdir -p "$work/include" "$work/objects"

# One static program, with only the kernels and what they need of lib/base.
build() {
  local gtest=/usr/src/googletest/googletest
  ln -sfn /usr/include/hwy /usr/include/fmt "$work/include"
  cd "$root"
  {
    ls lib/base/*.cc kernels/common/*.cc kernels/cpu/simd/*.cc tests/kernels/integer_test.cc "$gtest"/src/gtest{-all,_main}.cc
    ls kernels/cpu/{bfloat16_convolution,convolution,depthwise,direct,gemm,integer_*,requantizer,scratch,sparsity}.cc
    ls kernels/cpu/{strided_copy,weights,widened,winograd,word_convolution}.cc
  } | grep -v 'butterflies\|special\|rows\|child_process\|_file\|_library' |
    xargs -P "$(nproc)" -I {} sh -c 'ccache "$@" -c {} -o "$0/$(echo {} | tr / _).o"' "$work/objects" g++ \
      -std=c++20 -O2 -fwrapv -fno-math-errno -DNDEBUG -DFMT_HEADER_ONLY -I. -isystem "$work/include" -I"$gtest" -I"$gtest/include" \
      '-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)'
  g++ -static -pthread "$work"/objects/*.o -o "$work/tests" 2> >(grep -v 'statically linked\|in function' >&2)
}

# Bochs emulates a whole computer. The tests are the only program of its Linux, and write to the serial port.
run_in_bochs() {
  "$root/dev" install bochs bochsbios bochs-term vgabios isolinux syslinux-common genisoimage cpio procps googletest
  build
  cd "$work"
  if [[ ! -f disc/linux ]]; then
    mkdir -p disc
    apt-get download "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')"
    dpkg-deb --fsys-tarfile linux-image-*.deb | tar x --wildcards './boot/vmlinuz*' -O >disc/linux
  fi
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc
  echo tests | cpio --quiet -o -H newc >disc/files
  # Bochs 2.7 misreports the size of its compacted register state, for which Linux would turn AVX off. It also
  # claims fast short moves without fast long ones, on which Linux hangs.
  echo 'default linux initrd=files rdinit=/tests console=ttyS0 quiet mitigations=off clearcpuid=xsaves,xsavec,pku,fsrm' \
    '-- --gtest_color=no --gtest_brief=1 --gtest_filter=*/avx512' >disc/isolinux.cfg
  genisoimage -quiet -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc
  for processor in corei7_skylake_x corei7_icelake_u; do
    echo "== $processor"
    : >serial
    printf '%s\n' 'megs: 512' "cpu: model=$processor, ips=200000000" 'ata0-master: type=cdrom, path=disc.iso, status=inserted' \
      'boot: cdrom' 'com1: enabled=1, mode=file, dev=serial' 'display_library: term' 'speaker: enabled=0' \
      'sound: driver=dummy' 'clock: sync=none' 'log: bochs.log' >bochsrc
    echo c >commands
    TERM=xterm timeout -s KILL 300 bochs-bin -q -f bochsrc -rc commands </dev/null >screen 2>&1 &
    # Linux panics when its only program ends, in the middle of what that still has to print.
    until grep -aq 'end Kernel panic' serial || ! kill -0 $! 2>/dev/null; do sleep 1; done
    sleep 3
    pkill -KILL -P $! || true # Its debugger catches other signals.
    sed -zE 's/\[ *[0-9]+\.[0-9]+\] [^\n]*\n//g' serial | tee report
    grep -aq 'exitcode=0x00000000' serial && grep -aq 'PASSED  \] [1-9]' report || exit 1
  done
}

run_in_bochs
