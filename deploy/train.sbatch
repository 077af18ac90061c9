#!/bin/bash
# sbatch deploy/train.sbatch train.py [ARGUMENT…]
#
# It needs PERDURE_COORDINATOR and PERDURE_DISPATCHER, the addresses of servers on hosts that are
# not preempted, and the token and certificates. The script gives the second to its Loader.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu

# Some releases of srun do not inherit --cpus-per-task, and would give each step one core.
on_each_node=(srun --overlap --cpus-per-task="$SLURM_CPUS_PER_TASK")

# Data workers hold nothing that must last, so each node has a journal of its own.
"${on_each_node[@]}" bash -c 'exec perdure data-worker --dispatcher "$PERDURE_DISPATCHER" \
  --journal "${TMPDIR:-/tmp}/perdure-$SLURM_JOB_ID-$SLURMD_NODENAME.db" --retain 16MB \
  --listen "${DATA_LISTEN:-0.0.0.0:0}" --processes "${DATA_WORKERS:-8}"' &

# A requeued job keeps its id, so the journal tells all its launches as one story.
"${on_each_node[@]}" perdure torchrun --rdzv-endpoint "$PERDURE_COORDINATOR" \
  --rdzv-id "slurm-$SLURM_JOB_ID" --nnodes "$SLURM_JOB_NUM_NODES" \
  --nproc-per-node "${RANKS_PER_NODE:-8}" --spares "${SPARES:-1}" "$@"
