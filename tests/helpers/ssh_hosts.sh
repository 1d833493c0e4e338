#!/usr/bin/env bash
# Runs a command on a client machine beside three sshd hosts, 10.77.0.11 to .13, with no uplink.
# Each host has its own network, processes, home and /tmp, and sees none of the client's files.
# They share only Python and the installed dependencies, read-only, in place of a package index.
# Usage, as root: ssh_hosts.sh SCRATCH SITE_PACKAGES PYTHON COMMAND...
set -euo pipefail
source "$(dirname "$0")/host_network.sh"
export SCRATCH=$1 PACKAGES=$2 PYTHON=$3 CHECKOUT=$(realpath "$(dirname "$0")/../..")
shift 3

mkdir -p "$SCRATCH"/client/{.ssh,tmp}
# Ray keeps its SSH control sockets in /tmp, under a hash of the user name. Without a private
# directory, a concurrent run with the same addresses would reach this run's hosts through them.
control_directory=/tmp/ray_ssh_$(printf root | sha256sum | cut -c1-10)
mkdir -p "$control_directory"
mount -t tmpfs none "$control_directory"
ssh-keygen -q -t ed25519 -N "" -f "$SCRATCH/client/.ssh/tubetalk-lab"

run_host() {
  local host_directory=$SCRATCH/host-$1 venv=/root/tubetalk-env
  mkdir -p "$host_directory"/{home/.ssh,tmp}
  cp "$SCRATCH/client/.ssh/tubetalk-lab.pub" "$host_directory/home/.ssh/authorized_keys"
  mount -t tmpfs none /mnt
  mkdir /mnt/packages /mnt/python
  mount --bind -o ro "${PYTHON%/bin/*}" /mnt/python
  mount --bind -o ro "$PACKAGES" /mnt/packages
  echo "127.0.0.1 localhost host-$1" >/mnt/hosts
  mount --bind /mnt/hosts /etc/hosts
  mount -t tmpfs none "$CHECKOUT"
  mount --bind "$host_directory/home" /root
  mount --bind "$host_directory/tmp" /tmp
  mkdir -p "${PYTHON%/bin/*}" # the mount over /root may have hidden it
  mount --bind /mnt/python "${PYTHON%/bin/*}"
  mount -t tmpfs none /dev/shm
  mount -t tmpfs none /run
  mkdir /run/sshd
  cd /root
  "$PYTHON" -m venv --without-pip $venv
  echo /mnt/packages >"$(echo $venv/lib/python*/site-packages)/packages.pth"
  printf '#!/bin/sh\nexec %s -m pip "$@"\n' $venv/bin/python >$venv/bin/pip
  printf '#!%s\nfrom ray.scripts.scripts import main\nmain()\n' $venv/bin/python >$venv/bin/ray
  chmod +x $venv/bin/{pip,ray}
  echo 'export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0' >.bashrc
  ssh-keygen -q -t ed25519 -N "" -f /mnt/host-key
  /usr/sbin/sshd -D -f /dev/null -h /mnt/host-key -o StrictModes=no -o UsePAM=yes &
  wait
}
for number in 11 12 13; do
  start_host "$number" run_host
done
HOME=$SCRATCH/client TMPDIR=$SCRATCH/client/tmp "$@"
exit $?
