#!/usr/bin/env bash
# Runs train.py in the project's own environment. With no arguments, trains the offline demo.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
ensure_environment
[ $# -gt 0 ] || set -- experiment=demo
exec "$python" "$root/train.py" "$@"
