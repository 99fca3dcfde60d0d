#!/bin/bash
# Runs one shard of a job in each task of a Slurm array. The arguments are those of `tensorctl run`:
#
#   sbatch --array=0-15 --cpus-per-task=8 each.sbatch model/ --each /data/photos --output /data/scores.jsonl
#
# A requeued task goes on where it was. If tasks fail, submit the same line again: finished shards end at once.
#SBATCH --job-name=tensorctl
#SBATCH --requeue
#SBATCH --open-mode=append

# Not every cluster confines a task to its CPUs, so ask Slurm. Under srun, the node's tasks share them.
IFS=, read -ra tasks <<<"${SLURM_GTIDS:-0}"
cpus=$((${SLURM_CPUS_ON_NODE:-${SLURM_CPUS_PER_TASK:-1}} / ${#tasks[@]}))

threads=(--threads $((cpus > 0 ? cpus : 1)))
resume=(--resume)
shard=(--shard auto)
# A lone job does all the items.
[[ $SLURM_ARRAY_TASK_ID$SLURM_STEP_NUM_TASKS$OMPI_COMM_WORLD_SIZE$PMI_SIZE ]] || shard=()
for argument in "$@"; do
  case ${argument%%=*} in
    --threads) threads=() ;;
    --resume) resume=() ;;
    --shard) shard=() ;;
  esac
done
exec "${TENSORCTL:-tensorctl}" run "${threads[@]}" "${resume[@]}" "${shard[@]}" "$@"
