# Sourced by the other scripts: makes .venv on first use, and installs again when pyproject.toml changes.
# Sets $root and $python. SEQDRAW_VENV moves the environment, and PYTHON picks its interpreter.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${SEQDRAW_VENV:-$root/.venv}
python=$venv/bin/python
# Bytecode is written as modules are first used. Without it, every start would compile torch again.
unset PYTHONDONTWRITEBYTECODE

find_python() {
  for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11 python}; do
    if "$candidate" -c 'import sys; sys.exit(not (3, 11, 4) <= sys.version_info < (3, 14))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "seqdraw needs Python 3.11.4 to 3.13. Install one, or set PYTHON to its path." >&2
  return 1
}

# PyPI's newest torch needs driver 580 and a GPU of compute capability 7.5. Prints the pins that serve the others.
torch_for_gpus() {
  local driver capability
  driver=$(lowest_of_gpus driver_version)
  capability=$(lowest_of_gpus compute_cap)
  if [ "${driver%%.*}" -lt 580 ] 2>/dev/null || [ "${capability/./}" -lt 75 ] 2>/dev/null; then
    echo torch==2.10.0 torchvision==0.25.0
  fi
}

# Prints nothing without an NVIDIA GPU.
lowest_of_gpus() {
  nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null | grep -E '^[0-9]' | sort -n | head -n 1 || true
}

# With "dev", adds the tools for tests and benchmarks.
ensure_environment() {
  local extra=${1:-} stamp pins wanted interpreter
  stamp=$venv/.installed-$extra
  pins=$(torch_for_gpus)
  wanted="$root $(cksum < "$root/pyproject.toml") $pins"
  if [ -x "$python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then return; fi
  echo "Installing into $venv. The first time, this takes a few minutes." >&2
  if ! "$python" -m pip --version >/dev/null 2>&1; then
    interpreter=$(find_python)
    "$interpreter" -m venv "$venv"
  fi
  "$python" -m pip install --quiet --no-compile --editable "$root${extra:+[$extra]}" $pins >&2
  echo "$wanted" | tee "$venv/.installed-" > "$stamp"
}
