#!/bin/sh
# One worker a task under Slurm: sbatch slurm.sh python train.py
# Not tested on Slurm itself; see docs/deployment.md.
#SBATCH --ntasks=4
#SBATCH --gpus-per-task=1
set -eu

MUSTER_SECRET=$(head -c 32 /dev/urandom | base64)
export MUSTER_SECRET
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
port=$((20000 + SLURM_JOB_ID % 10000))

# The index comes from SLURM_PROCID, and task 0 hosts the server. ./muster-runs must be on a shared file system.
exec srun muster run --serve --join "$first:$port" --workers "$SLURM_NTASKS" -- "$@"
