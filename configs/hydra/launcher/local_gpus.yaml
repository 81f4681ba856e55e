# Spreads a sweep over this machine's GPUs, or those in CUDA_VISIBLE_DEVICES.
_target_: hydra_plugins.seqdraw_launchers.LocalGpusLauncher
runs_per_gpu: ${runs_per_gpu}
