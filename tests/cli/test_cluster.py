import os
import subprocess
import sys
from pathlib import Path

import dask
import pytest
from distributed import LocalCluster, default_client

from tests.cli.test_commands import SEASONAL, assert_terciles, expected
from tests.support import ROOT
from xclimprob.cli.cluster import computing_on

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def test_local_workers_give_the_same_forecast(run, files, chain):
    status, _, err = run(f"{SEASONAL} --out out --workers 1 --memory 1GB")
    assert status == 0, err
    assert "Saving forecast.nc: 100%" in err
    assert_terciles("out/terciles.nc", expected(chain))


def test_a_running_scheduler_by_address_or_file(tmp_path):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, processes=False, **settings) as cluster:
        file = tmp_path / "scheduler.json"
        file.write_text(f'{{"address": "{cluster.scheduler_address}"}}')
        for scheduler in (cluster.scheduler_address, str(file)):
            with computing_on(None, None, scheduler, None):
                assert default_client().scheduler.address == cluster.scheduler_address
                assert dask.delayed(abs)(-2).compute() == 2


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts shell scripts on the path, under the names of a queue's commands."""
    if sys.platform == "win32":
        pytest.skip("the stand-in queue is a shell script")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def write(commands):
        for name, script in commands.items():
            (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
            (tmp_path / name).chmod(0o755)

    return write


@pytest.mark.parametrize(
    ("work", "restarts", "status", "requeued"),
    [
        ("exit 3", 0, 3, False),
        ("kill -USR1 $PPID; sleep 0.3", 0, None, True),
        ("kill -USR1 $PPID; sleep 0.3", 10, 0, False),
    ],
)
def test_the_job_script_requeues_when_warned(stand_in, work, restarts, status, requeued):
    command = f'printf "<%s>" "$@"; sleep 0.1; {work}'
    stand_in({"xclimprob": command, "scontrol": 'echo "$@"'})
    job = {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "4", "SLURM_RESTART_COUNT": str(restarts)}
    script = ["bash", ROOT / "examples/seasonal.sbatch", "--models", "my runs/*.nc"]
    done = subprocess.run(script, env=os.environ | job, capture_output=True, text=True)
    assert "<--workers><4>" in done.stdout and "<my runs/*.nc>" in done.stdout
    assert ("requeue 7" in done.stdout) == requeued
    assert requeued or done.returncode == status


def test_workers_from_a_job_queue(tmp_path, stand_in):
    commands = {
        "sbatch": f'cp "$1" {tmp_path}/job; bash {tmp_path}/job >/dev/null 2>&1 &\necho $!',
        "scancel": "true",
    }
    stand_in(commands)
    (tmp_path / "queue.yaml").write_text(
        "jobqueue:\n  slurm:\n    cores: 1\n    memory: 1GB\n    queue: short\n"
        "    worker-extra-args: [--host, 127.0.0.1, --dashboard-address, '127.0.0.1:0']\n"
        "    scheduler-options: {host: 127.0.0.1, dashboard_address: '127.0.0.1:0'}\n"
    )
    with computing_on(1, None, None, str(tmp_path / "queue.yaml")):
        assert dask.delayed(os.getpid)().compute() != os.getpid()
        default_client().retire_workers(list(default_client().nthreads()), close_workers=True)
    assert "#SBATCH -p short" in Path(tmp_path / "job").read_text()
