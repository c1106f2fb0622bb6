#!/bin/bash
# Runs the path between nodes on one machine: two hosts, each with its own network, host name and /dev/shm, joined by
# a virtual cable. Ranks on different hosts can only talk over TCP. Needs root, iproute2, Open MPI and a finished build.
#
#   tests/cluster/two_hosts.sh [BUILD_FOLDER [CHECK...]]     checks: tests bench failure heat atmosphere
set -euo pipefail

self=$(realpath "$0")
source_folder=$(realpath "$(dirname "$self")/../..")

# Runs a command on one of the hosts, as ssh would. Open MPI calls this as its launch agent.
on_host() {
  local host=$1
  shift
  # shellcheck disable=SC2016
  exec ip netns exec "$TWO_HOSTS_PREFIX-$host" unshare --uts --mount bash -ec '
    hostname "$0"
    mount --bind "$TWO_HOSTS_WORK/hosts" /etc/hosts
    mount -t tmpfs tmpfs /dev/shm
    eval "$*"' "$host" "$@"
}

if [[ ${1:-} == --agent ]]; then
  shift
  on_host "$@"
fi

create_hosts() {
  ip netns add "$TWO_HOSTS_PREFIX-alder"
  ip netns add "$TWO_HOSTS_PREFIX-birch"
  ip -n "$TWO_HOSTS_PREFIX-alder" link add cable type veth peer name cable netns "$TWO_HOSTS_PREFIX-birch"
  echo "127.0.0.1 localhost" >hosts
  local number=0 host
  for host in alder birch; do
    number=$((number + 1))
    ip -n "$TWO_HOSTS_PREFIX-$host" address add "10.0.0.$number/24" dev cable
    ip -n "$TWO_HOSTS_PREFIX-$host" link set cable up
    ip -n "$TWO_HOSTS_PREFIX-$host" link set lo up
    echo "10.0.0.$number $host" >>hosts
  done
}

remove_hosts() {
  local host
  for host in alder birch; do
    ip netns pids "$TWO_HOSTS_PREFIX-$host" 2>/dev/null | xargs --no-run-if-empty kill -KILL 2>/dev/null || true
    ip netns delete "$TWO_HOSTS_PREFIX-$host" 2>/dev/null || true
  done
  rm -rf "$TWO_HOSTS_WORK"
}

# launch RANKS_ON_ALDER RANKS_ON_BIRCH [mpirun option...] COMMAND...
launch() {
  local command=(timeout 120 mpirun --host "alder:$1,birch:$2" -n $(($1 + $2)) --bind-to none
    --mca plm_rsh_agent "$TWO_HOSTS_WORK/agent" --mca mpi_yield_when_idle 1 "${@:3}")
  (on_host alder "${command[@]@Q}")
}

bytes_on_cable() { ip netns exec "$TWO_HOSTS_PREFIX-birch" cat /sys/class/net/cable/statistics/rx_bytes; }

check_tests() {
  local test
  for test in comm_host_test comm_device_test; do
    launch 2 2 "$build/tests/bin/$test" --gtest_brief=1
    launch 2 1 --map-by node "$build/tests/bin/$test" --gtest_brief=1
  done
}

check_bench() {
  local before
  before=$(bytes_on_cable)
  launch 2 2 "$build/bin/millrace-bench" allreduce "sizes=[8,32768,1048576,16777216]" repeats=5
  (($(bytes_on_cable) - before > 16777216))
}

check_failure() {
  local status=0
  launch 2 1 "$build/tests/bin/failing_job" one_throws 2>failure.log || status=$?
  grep "planted fault" failure.log
  [[ $status == 2 && $(grep -c "planted fault (rank 2 on birch)" failure.log) == 1 ]]
}

# same_as_one_rank APP ARGUMENT...
same_as_one_rank() {
  "$build/bin/millrace-$1" "${@:2}" precision=double output.file="$1-one.nc"
  launch 2 2 "$build/bin/millrace-$1" "${@:2}" precision=double output.file="$1-four.nc"
  "${PYTHON:-/usr/bin/python3}" "$source_folder/tests/cluster/compare_outputs.py" "$1-one.nc" "$1-four.nc"
}

check_heat() { same_as_one_rank heat run "$source_folder/examples/heat/plate.toml"; }

check_atmosphere() {
  same_as_one_rank atmos run grid.truncation=21 grid.levels=7 initial.state=baroclinic_wave 'time.duration=1 day' \
    'output.every=12 hours' output.precision=double
}

build=$(realpath "${1:-$source_folder/build/openmp}")
checks=("${@:2}")
((${#checks[@]} > 0)) || checks=(tests bench failure heat atmosphere)

TWO_HOSTS_WORK=$(mktemp -d)
export TWO_HOSTS_WORK TWO_HOSTS_PREFIX=millrace-$$
export OMP_NUM_THREADS=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
trap remove_hosts EXIT
cd "$TWO_HOSTS_WORK"
printf '#!/bin/bash\nexec %q --agent "$@"\n' "$self" >agent
chmod +x agent
create_hosts
for check in "${checks[@]}"; do
  echo "==> $check"
  "check_$check"
done
echo "==> passed on two hosts: ${checks[*]}"
