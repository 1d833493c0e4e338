#!/usr/bin/env bash
# Runs a command on a SLURM login node beside two compute nodes, host-11 and host-12, with no uplink.
# All share the file system. Each compute node has its own network, processes, /tmp and /dev/shm.
# Usage, as root: slurm_hosts.sh SCRATCH COMMAND...
set -euo pipefail
source "$(dirname "$0")/host_network.sh"
export SCRATCH=$1 CHECKOUT=$(realpath "$(dirname "$0")/../..") SLURM_CONF=/mnt/slurm.conf
shift

mount -t tmpfs -o mode=755 none /mnt
mkdir /mnt/{state,scratch,checkout} "$SCRATCH/home"
mount --bind "$SCRATCH" /mnt/scratch
mount --bind "$CHECKOUT" /mnt/checkout
printf '%s\n' "127.0.0.1 localhost" "10.77.0.1 $(hostname -s)" "10.77.0."{"11 host-11","12 host-12"} \
  >/mnt/hosts
mount --bind /mnt/hosts /etc/hosts

# No task plugin: jobs are not pinned to cores, and no cgroup of this machine is changed.
cat >$SLURM_CONF <<CONFIG
ClusterName=test
SlurmctldHost=$(hostname -s)(10.77.0.1)
AuthInfo=socket=/mnt/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MessageTimeout=60
KillWait=120
MailProg=/bin/true
StateSaveLocation=/mnt/state
SlurmctldPidFile=/mnt/slurmctld.pid
SlurmdPidFile=/tmp/slurmd.pid
SlurmdSpoolDir=/tmp/slurmd
NodeName=host-[11-12] CPUs=4 RealMemory=64000
PartitionName=test Nodes=ALL Default=YES
CONFIG
echo CgroupPlugin=cgroup/v1 >/mnt/cgroup.conf # The v2 plugin would contact systemd.

(umask 077 && head -c 64 /dev/urandom >/mnt/munge.key)
munged --key-file=/mnt/munge.key --socket=/mnt/munge.socket --pid-file=/mnt/munge.pid \
  --log-file=/mnt/munge.log --seed-file=/mnt/munge.seed
slurmctld -D >"$SCRATCH/slurmctld.log" 2>&1 &

run_compute_node() {
  mkdir -m 1777 "$SCRATCH/tmp-$1"
  mount --bind "$SCRATCH/tmp-$1" /tmp
  mount -t tmpfs none /dev/shm
  mkdir -p "$SCRATCH" "$CHECKOUT" /tmp/slurmd # The mount over /tmp may have hidden the first two.
  mount --bind /mnt/scratch "$SCRATCH"
  mount --bind /mnt/checkout "$CHECKOUT"
  slurmd -D >"$SCRATCH/slurmd-$1.log" 2>&1 &
  wait
}
start_host 11 run_compute_node
start_host 12 run_compute_node
HOME=$SCRATCH/home "$@"
exit $?
