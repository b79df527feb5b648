#!/bin/bash
# Not run by us. Submit with: sbatch slurm.sh ablation --datasets yelp2018 --results /shared/results
# It expects a shared home that holds ~/.ray/auth_token, and an active environment with recstudy.
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --requeue
set -euo pipefail
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL= RAY_AUTH_TOKEN_PATH=~/.ray/auth_token

# Without this file, the head asks cloud metadata addresses where it is running.
mkdir -p ~/ray-home && echo '{}' > ~/ray-home/ray_bootstrap_config.yaml
head=$(hostname)
HOME=~/ray-home ray start --head --port 6379 --num-cpus "$SLURM_CPUS_PER_TASK" --include-dashboard false
others=$((SLURM_JOB_NUM_NODES - 1))
srun --nodes "$others" --ntasks "$others" --exclude "$head" \
    ray start --address "$head:6379" --num-cpus "$SLURM_CPUS_PER_TASK" --block &

# The study sizes itself by the nodes that have joined.
sleep 30
python -m study.run "$@" --address "$head:6379"
