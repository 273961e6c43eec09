#!/usr/bin/env bash
# Runs the programs that use emulated devices from many threads, over a copy of the virtual-device
# library that is built with ThreadSanitizer.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

sanitized=$build_dir-tsan
GPURIG_BUILD_DIR=$sanitized "$root/scripts/build.sh" --target gpurig_virtual \
  -DGPURIG_OPTIMIZE=OFF -DCMAKE_BUILD_TYPE=None '-DCMAKE_CXX_FLAGS=-fsanitize=thread -O1 -g1'
library=$sanitized/lib/libgpurig_virtual.so
runtime=$(ldd "$library" | awk '/libtsan/ { print $3 }')
[[ -n $runtime ]] || die "$library does not use ThreadSanitizer"

emulate() {
  say "$*"
  TSAN_OPTIONS=halt_on_error=1 LD_PRELOAD=$runtime:$library GPURIG_VIRTUAL_KIND=emulated \
    LD_LIBRARY_PATH=$sanitized/lib/gpurig${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    GPURIG_VIRTUAL_COUNT=4 "$build_dir/subjects/$1" "${@:2}" --gtest_brief=1
}

emulate virtual_cases '--gtest_filter=Order*'
emulate virtual_features '--gtest_filter=-Mistake*'
emulate virtual_luck '--gtest_filter=*/Fixed:Once*'
for scenario in threads threaded-waits ping-pong readers; do
  emulate virtual_program $scenario 2000
done
