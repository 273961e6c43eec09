#!/usr/bin/env bash
# Proves gpurig on this machine's GPUs. In a checkout it first installs what is missing, and builds.
# test_body.sh has the options.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
source "$here/../../scripts/common.sh"

# A bundle has no sources, and a machine without a GPU need not build more than the launcher.
if [[ -f $root/CMakeLists.txt && " $* " != *" --help "* ]]; then
  "$root/scripts/build.sh" --test --target gpurig
  if [[ " $* " == *" --stand-in "* || $("$build_dir/bin/gpurig" devices --format json) == *uuid* ]]; then
    "$root/scripts/build.sh" --test --with-nccl --target hardware_subjects
  fi
fi
exec "$here/test_body.sh" "$@"
