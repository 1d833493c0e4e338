# Sourced by the scripts that simulate hosts: a bridge at 10.77.0.1, with no uplink.
# The script runs again as PID 1 of new namespaces, so nothing that it starts can outlive it.
if [ $$ != 1 ]; then
  exec unshare --net --pid --fork --mount-proc --kill-child bash "$0" "$@"
fi
ip link set lo up
ip link add lab type bridge
ip address add 10.77.0.1/24 dev lab
ip link set lab up

# Usage: start_host NUMBER FUNCTION. Calls `FUNCTION NUMBER` in the background on the new host
# host-NUMBER, at 10.77.0.NUMBER, which has its own network, processes and mounts.
start_host() {
  export -f configure_host "${2?}"
  unshare --net --uts --pid --fork --mount-proc --kill-child \
    bash -euc "configure_host $1; $2 $1" &
  until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/1/ns/net)" ]; do sleep 0.05; done
  ip link add "port$1" type veth peer name "eth$1" netns $!
  ip link set "port$1" master lab up
}

configure_host() {
  hostname "host-$1"
  until ip link show "eth$1" >/dev/null 2>&1; do sleep 0.1; done
  ip link set lo up
  ip address add "10.77.0.$1/24" dev "eth$1"
  ip link set "eth$1" up
  ip route add default via 10.77.0.1 # no uplink, but Ray derives the node IP from this route
}
