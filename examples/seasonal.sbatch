#!/bin/bash
# A seasonal forecast on one SLURM node. If time runs short, the job returns to the queue and
# carries on from its finished chunks, so do not pass --restart.
#
#     sbatch seasonal.sbatch --models 'hindcasts/*.nc' --obs chirps.nc --season JJA --out forecast
#
#SBATCH --job-name=xclimprob
#SBATCH --nodes=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2500M
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

set -euo pipefail
# Activate the environment that has xclimprob here, if your shell has not.

export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# A step that is longer than the time limit would otherwise be tried for ever.
if ((${SLURM_RESTART_COUNT:-0} < 10)); then
    trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
else
    trap '' USR1
fi

# In the background, since the shell handles a signal only while it waits.
xclimprob seasonal --workers "$SLURM_CPUS_PER_TASK" --memory 2GB --format zarr "$@" &
wait $!
