#!/usr/bin/env bash
# Lints the shell scripts, the Python and the GitHub Actions template, and checks the direction
# of includes.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

cd "$root"
PATH=$PATH:$deps_dir/actionlint/bin
mapfile -d '' scripts < <(project_files '*.sh' .ci/run)
mapfile -d '' python < <(project_files '*.py')
mapfile -d '' typed_python < <(project_files '*.py' ':!qa/checks')

status=0
shellcheck "${scripts[@]}" || status=1
python_module flake8 "${python[@]}" || status=1
python_module mypy --disallow-untyped-defs --cache-dir /dev/null "${typed_python[@]}" || status=1
actionlint ci/templates/github-actions.yml || status=1
python3 ci/include_direction.py harness || status=1
exit $status
