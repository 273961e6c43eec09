#!/usr/bin/env bash
# Runs the suites on 2 and on 4 emulated devices, then each qa tier as the pipeline templates do.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

mkdir -p "$report_dir"
for devices in 2 4; do
  report=$report_dir/emulated_$devices.json
  "$build_dir/bin/gpurig" run "$build_dir/suites" --virtual=emulated --virtual-devices $devices \
    --json "$report"
done

# Exit code 0 allows for tests that did not run. Only those that need real hardware may be left.
left_out=$(jq -r '.tests[] | select(.status != "passed" and (.message | test("real") | not))
                  | "\(.name): \(.status): \(.message)"' "$report")
[[ -z $left_out ]] || die "on 4 emulated devices, these did not pass:"$'\n'"$left_out"

for tier in "$root"/qa/TL0_*; do
  "$tier/test_body.sh" --max-not-run 0
done
