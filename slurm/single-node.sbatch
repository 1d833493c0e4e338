#!/usr/bin/env bash
# Trains on the cores and GPUs that SLURM allocates on one node. See docs/cluster.md.
# From the checkout: sbatch [--gpus-per-node=N] slurm/single-node.sbatch [TRAINING OPTIONS]
#SBATCH --job-name=tubetalk
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=24G
#SBATCH --time=04:00:00
#SBATCH --open-mode=append
set -euo pipefail
PATH=$PWD/.venv/bin:$PATH

# A later --out overrides this one.
arguments=(--out "runs/slurm-$SLURM_JOB_ID" "$@")
# A requeued job resumes its run. It may never have started, so its directory may not exist.
if [ -n "${SLURM_RESTART_COUNT:-}" ]; then
  for index in "${!arguments[@]}"; do
    case ${arguments[index]} in
      --out) run_directory=${arguments[index + 1]:-} ;;
      --out=*) run_directory=${arguments[index]#--out=} ;;
    esac
  done
  mkdir -p -- "$run_directory"
  arguments+=(--resume)
fi
exec python -u driver.py --local "${arguments[@]}"
