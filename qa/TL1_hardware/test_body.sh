#!/usr/bin/env bash
# Runs the suites on real and split devices, compares emulated devices with the GPU, measures the
# benchmark rows that need one, and writes one results file. Run it or source it, from any folder.
#
# Usage: test_body.sh [--results FILE] [--stand-in]
#
#   --results FILE  By default build/reports/TL1_hardware.json.
#   --stand-in      Put emulated devices in the GPU's place. That tests this script, and no more.
#
# It exits with 0 if all is well, 1 after a failure or a difference, and 3 without a GPU.
(
  here=$(dirname "${BASH_SOURCE[0]}")
  source "$here/../../scripts/common.sh"
  have python3 || die "python3 is missing; install Python 3.8 or later"
  [[ -x $build_dir/bin/gpurig ]] || die "there is no gpurig in $build_dir/bin; run $here/test.sh"
  if [[ -d $build_dir/runtime ]]; then
    export LD_LIBRARY_PATH=$build_dir/runtime${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  fi
  python3 -B "$here/prove.py" --build "$build_dir" --results "$report_dir/TL1_hardware.json" "$@"
)
