#!/usr/bin/env bash
# One run on one GPU. From the checkout, with your environment active:
#   sbatch -p PARTITION -A ACCOUNT slurm/single.sbatch loss=wswr noise=0.5
#SBATCH --job-name=seqdraw
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=48G
#SBATCH --time=04:00:00
#SBATCH --signal=USR2@300
#SBATCH --requeue
#SBATCH --open-mode=append
source slurm/train_or_requeue.sh
