#!/usr/bin/env bash
# Runs the tests in the project's own environment. Arguments go to pytest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
ensure_environment dev
cd "$root"
exec "$python" -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
