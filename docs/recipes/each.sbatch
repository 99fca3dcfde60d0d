#!/bin/bash
# Runs one shard of a job in each task of a Slurm array. The arguments are those of `tensorctl run`:
#
#   sbatch --array=0-15 --cpus-per-task=8 each.sbatch model/ --each /data/photos --output /data/scores.jsonl
#
# If tasks are lost, submit the same line again: finished shards end at once, and the others go on where they were.
#SBATCH --job-name=tensorctl
#SBATCH --requeue
exec "${TENSORCTL:-tensorctl}" run "$@" --shard auto --resume --threads "${SLURM_CPUS_PER_TASK:-1}"
