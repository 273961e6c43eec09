#!/usr/bin/env bash
# Builds the launcher against glibc 2.28, which many GPU clusters have, and checks it on that glibc.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

prefix=$deps_dir/glibc-2.28
compiler=$prefix/bin/x86_64-conda-linux-gnu-g++
libc=$prefix/x86_64-conda-linux-gnu/sysroot/lib64
old=$build_dir-old-glibc
[[ -x $compiler ]] || die "there is no $compiler; run ci/dependencies.sh"

cmake -S "$root" -B "$old" -G Ninja -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_PREFIX_PATH="$prefix" \
  -DGPURIG_CUDA=OFF -DGPURIG_BUILD_SUITES=OFF -DGPURIG_BUILD_TESTS=OFF -DGPURIG_OPTIMIZE=OFF \
  -DCMAKE_EXE_LINKER_FLAGS="-Wl,--dynamic-linker=$libc/ld-linux-x86-64.so.2,-rpath=$libc:$prefix/lib"
cmake --build "$old" --parallel "$(nproc)" --target gpurig
loaded=$(LD_TRACE_LOADED_OBJECTS=1 "$old/bin/gpurig")
[[ $loaded == *"libc.so.6 => $libc/"* ]] || die "the launcher does not load the glibc in $libc"

# The launcher loads the driver, so that needs the old glibc too. The subjects do not.
mkdir -p "$old/fake_driver"
"$compiler" -std=c++20 -shared -fPIC -static-libstdc++ -static-libgcc \
  "$root/qa/subjects/discover/fake_driver.cpp" -o "$old/fake_driver/libcuda.so.1"
GPURIG_LAUNCHER=$old/bin/gpurig GPURIG_FAKE_DRIVER=$old/fake_driver \
  run_checks -m 'not (slow or cuda)' qa/checks/test_{run_control,scheduling,verdicts}.py
