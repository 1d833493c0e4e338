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

# A later --out overrides this one. A requeued job resumes its run.
exec python -u driver.py --local --out "runs/slurm-$SLURM_JOB_ID" \
  ${SLURM_RESTART_COUNT:+--resume} "$@"
