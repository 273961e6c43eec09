#!/usr/bin/env bash
# Packs all that test.sh runs, for a machine that has a GPU and no compiler.
#
# Usage: bundle.sh [FILE]    (build/gpurig-hardware.tar.gz by default)
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

[[ ${1:-} != -* ]] || { usage && exit 2; }
archive=$(realpath -m "${1:-$build_dir/gpurig-hardware.tar.gz}")
"$root/scripts/build.sh" --test --with-nccl --target hardware_subjects

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/gpurig-hardware
mkdir -p "$bundle/build/runtime"
(cd "$root" && cp --parents -t "$bundle" scripts/common.sh qa/benchmarks/gpu.py \
  qa/TL1_hardware/{test.sh,test_body.sh,cases.txt,*.py})
mapfile -t programs < "$build_dir/hardware_subjects.txt"
(cd "$build_dir" && cp -RL --parents -t "$bundle/build" bin/gpurig lib suites \
  "${programs[@]/#/subjects/}")
# The runtime is small, and has to match the build. NCCL is far too large, and is the machine's own.
runtime=$(ldd "$build_dir/subjects/${programs[0]}" | awk '$1 ~ /^libcudart/ { print $3 }')
cp -L "$runtime" "$bundle/build/runtime"

tar -czf "$archive" -C "$scratch" gpurig-hardware
say "Wrote $archive ($(du -m "$archive" | cut -f1) MiB). Unpack it, and run qa/TL1_hardware/test.sh"
