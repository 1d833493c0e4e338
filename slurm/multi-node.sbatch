#!/usr/bin/env bash
# Starts a Ray cluster on the allocated nodes, and trains on it. See docs/cluster.md.
# From the checkout: sbatch --nodes=N [--gpus-per-node=N] slurm/multi-node.sbatch [TRAINING OPTIONS]
#SBATCH --job-name=tubetalk
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=24G
#SBATCH --time=04:00:00
#SBATCH --open-mode=append
set -euo pipefail
PATH=$PWD/.venv/bin:$PATH

# Ray's default is 30% of the whole node's memory. Objects that do not fit are kept on disk.
OBJECT_STORE_BYTES=7000000000

# Other users can reach Ray's ports, so every connection needs this user's token.
RAY_AUTH_TOKEN=$(ray get-auth-token --generate)
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# Imports from a network file system can exceed Ray's default timeouts, in seconds.
export RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT=150 RAY_DASHBOARD_STARTUP_TIMEOUT_S=180

# Jobs may share a node, so each has its own directory, and the kernel picks the ports. The
# directory is not in TMPDIR, which is often too long for Ray's socket paths.
ray_directory=$(mktemp -d /tmp/tubetalk-XXXXXX)
ray_options=(
  --block --temp-dir="$ray_directory"
  --num-cpus="$SLURM_CPUS_PER_TASK" --object-store-memory="$OBJECT_STORE_BYTES"
  --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0
)

# `ray stop` would also end this user's other jobs, so processes are ended by ID.
stop_cluster() {
  echo "Stopping Ray. srun will report the worker nodes' tasks as killed."
  jobs -pr | xargs -r kill
  wait
}
trap stop_cluster EXIT
trap : TERM # SLURM signals the driver too, which then prints the command that resumes the run.

# Ray Client's server cannot be disabled or given port 0. This one is below the ephemeral range.
client_port=$((20000 + SLURM_JOB_ID % 10000))
# The head has its own log: `scancel` also signals its services, whose loss it reports as errors.
head_log=$ray_directory/head.log
TMPDIR=$ray_directory ray start --head --port=0 --dashboard-host=127.0.0.1 --dashboard-port=0 \
  --ray-client-server-port="$client_port" "${ray_options[@]}" >/dev/null 2>"$head_log" &
until [ -s "$ray_directory/ray_current_cluster" ]; do
  kill -0 $! || { cat "$head_log"; exit 1; }
  sleep 1
done
RAY_ADDRESS=$(<"$ray_directory/ray_current_cluster")
export RAY_ADDRESS TUBETALK_NODE_COUNT=$SLURM_JOB_NUM_NODES
echo "Ray's head is $SLURMD_NODENAME ($RAY_ADDRESS), with its logs in $ray_directory."

worker_count=$((SLURM_JOB_NUM_NODES - 1))
if [ "$worker_count" -gt 0 ]; then
  srun --nodes="$worker_count" --ntasks="$worker_count" --exclude="$SLURMD_NODENAME" \
    --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=0 \
    ray start --address="$RAY_ADDRESS" "${ray_options[@]}" >/dev/null &
fi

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
python -u driver.py "${arguments[@]}"
