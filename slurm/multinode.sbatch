#!/usr/bin/env bash
# One classification run on several nodes, with a task per GPU. From the checkout, with your environment active:
#   sbatch -p PARTITION -A ACCOUNT slurm/multinode.sbatch dataset=imagenet data_dir=/datasets/imagenet
#SBATCH --job-name=seqdraw
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --mem=192G
#SBATCH --time=04:00:00
#SBATCH --signal=USR2@300
#SBATCH --requeue
#SBATCH --open-mode=append
source slurm/train_or_requeue.sh
