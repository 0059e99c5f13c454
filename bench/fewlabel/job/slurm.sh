#!/usr/bin/env bash
# Submit this with: sbatch --chdir JOB JOB/slurm.sh
# Activate an environment with PyTorch first. If the job is not finished in one slot, submit it again.
#SBATCH --job-name=fewlabel
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=60
exec python3 work.py --minutes 58
