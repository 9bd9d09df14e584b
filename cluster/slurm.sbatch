#!/bin/bash
#SBATCH --job-name=lrmt
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#
# Starts Ray on the allocation and runs a command on it; a requeued sweep resumes. With lrmt's
# environment active, and with it, your home folder and --out on disks that every node sees:
#   sbatch cluster/slurm.sbatch lrmt sweep many-shot --out /shared/runs/many-shot
set -euo pipefail
[ $# -gt 0 ] || { echo "usage: sbatch slurm.sbatch COMMAND..." >&2; exit 2; }

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=file:///dev/null
ray get-auth-token --generate >/dev/null

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${nodes[0]}:$port
trap 'jobs -p | xargs -r kill; wait' EXIT

start_node() {
    srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" \
        ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}

start_node "${nodes[0]}" --head --port="$port" --dashboard-host=127.0.0.1
for _ in {1..60}; do
    ray health-check --address="$address" 2>/dev/null && break
    sleep 2
done
for node in "${nodes[@]:1}"; do
    start_node "$node" --address="$address"
done

# A sweep plans for the nodes that it finds at its start.
export RAY_ADDRESS=$address
timeout 600 python - "${#nodes[@]}" <<'END' || { echo "Ray did not start on every node" >&2; exit 1; }
import sys, time, ray

ray.init()
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
END

"$@"
