# The body of both templates. The job's arguments go to train.py.

# The first start copies the code, so that a requeued job goes on with what it began with.
code=$PWD/.slurm-code/$SLURM_JOB_ID
if [ ! -d "$code" ]; then
  mkdir -p "$code.partial" && cp -r train.py src configs "$code.partial" || exit
  git describe --always --dirty --abbrev=40 --exclude='*' > "$code.partial/src/seqdraw/COMMIT" 2>/dev/null
  mv "$code.partial" "$code" || exit
fi

# Some versions of SLURM do not hand --cpus-per-task on to srun. --wait ends the ranks that outlive a failed one;
# --kill-on-bad-exit would also kill those that are still stopping, and hide their status 75.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --wait=120 "${PYTHON:-python}" "$code/train.py" "$@"
status=$?

# 75: saved after the time-limit signal. 140: that signal came before training began.
if [ $status -eq 75 ] || [ $status -eq 140 ]; then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
rm -r "$code"
exit $status
