#!/usr/bin/env bash
# Builds everything with warnings as errors. The later stages use this build.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

"$root/scripts/build.sh" --test -DGPURIG_WERROR=ON --target all --target slow_subjects
for feature in cuda split nccl mpi; do
  grep -qx $feature "$build_dir/features.txt" ||
    die "the build has no $feature, so its tests would be left out; run ci/dependencies.sh"
done
