#!/bin/bash
# Not run under Slurm by us. It expects a shared home that holds ~/.ray/auth_token, and an active
# environment with recstudy. Submit with:
#   sbatch slurm.sh ablation --datasets yelp2018 --results /shared/results
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --requeue
set -euo pipefail
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL= RAY_AUTH_TOKEN_PATH=~/.ray/auth_token

# Another job on the same node may run Ray too, so take a free port.
port=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])')
head=$(hostname --ip-address | cut -d' ' -f1)
export ADDRESS=$head:$port

# Without this file, the head asks cloud metadata addresses where it is running.
mkdir -p ~/ray-home && echo '{}' > ~/ray-home/ray_bootstrap_config.yaml
HOME=~/ray-home ray start --head --node-ip-address "$head" --port "$port" \
    --include-dashboard false --temp-dir "/tmp/ray-$SLURM_JOB_ID" $(python -m study.execution.limits)

others=$((SLURM_JOB_NUM_NODES - 1))
if ((others > 0)); then
    # Some versions of srun do not inherit --cpus-per-task.
    srun --nodes "$others" --ntasks "$others" --cpus-per-task "$SLURM_CPUS_PER_TASK" \
        --exclude "$SLURMD_NODENAME" \
        bash -c 'ray start --address "$ADDRESS" --block $(python -m study.execution.limits)' &
fi

# The other nodes get work as they join. Slurm ends Ray when the script ends.
python -m study.run "$@" --address "$ADDRESS"
