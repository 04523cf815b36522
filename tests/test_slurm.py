"""Runs through a real Slurm. Start them with `scripts/with-slurm.sh ./test.sh tests/test_slurm.py`."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import tiny

from artifact.base.errors import UsageError
from artifact.pipeline import slurm

on_slurm = pytest.mark.skipif(not os.environ.get("ARTIFACT_TEST_SLURM"), reason="It needs scripts/with-slurm.sh.")
OPTIONS = ["--slurm", "partition=debug", "time=0:10:00"]


def queue():
    rows = subprocess.check_output(["squeue", "-h", "-r", "-o", "%i %T"], text=True).splitlines()
    return dict(map(str.split, rows))


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def submitted(*arguments):
    """A command that waits for its two jobs, with their ids."""
    options = {"preexec_fn": tiny.as_in_a_terminal, "text": True}
    command = [sys.executable, "-u", "-m", "artifact", "reproduce", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as process:
        ids = (match[1] for line in process.stdout if (match := re.search(r"as Slurm job (\S+)", line)))
        yield process, [next(ids), next(ids)]


@on_slurm
def test_ctrl_c_cancels_a_lost_login_does_not_and_jobs_that_are_cut_resume(two_models, tmp_path, store):
    flags = [*two_models, "--workdir", tmp_path / "a run"]
    with submitted(*flags, *OPTIONS, "hold=true") as (process, _):
        process.send_signal(signal.SIGINT)
        assert "are cancelled" in process.stdout.read()
    assert process.returncode == 130
    until(lambda: not queue())

    with submitted(*flags, *OPTIONS, "hold=true") as (process, ids):
        process.send_signal(signal.SIGHUP)
    assert sorted(queue()) == ids and ids[0].endswith("_0")
    assert "Add --slurm to wait" in tiny.cli_process("reproduce", *flags).stderr

    with submitted(*flags, *OPTIONS) as (process, same):
        assert same == ids
        for job, cut in zip(ids, ([], ["--signal", "USR2"]), strict=True):  # Cancelled, and then out of time.
            steps = set(store.glob("unfinished/*/positions"))
            subprocess.check_call(["scontrol", "release", job])
            until(lambda steps=steps: set(store.glob("unfinished/*/positions")) - steps)
            subprocess.check_call(["scancel", *cut, job])
        output = process.stdout.read()
    assert process.returncode == 3 and "Traceback" not in output, output
    (log,) = set(re.findall(r"See the log of \S+ (.+\.out)", output))
    assert ids[0] in log and Path(log).exists()

    # A job fails if it inherits the allocation that it is submitted from.
    allocation = {"SLURM_CPU_BIND": "quiet,mask_cpu:0x8000000000000000", "SLURM_MEM_PER_CPU": "999999"}
    resumed = tiny.cli_process("reproduce", *flags, *OPTIONS, env=allocation)
    assert resumed.returncode == 0 and resumed.stdout.count("as Slurm job") == 1, resumed.output
    manifests = [path.read_text() for path in tmp_path.glob("*/results/own/lists-reading/*/manifest.json")]
    assert [bool(re.search(r'"resumed_steps": \[\s+"positions"', text)) for text in manifests] == [True, True]


@on_slurm
def test_what_slurm_refuses_is_said_without_a_trace(two_models, tmp_path):
    done = tiny.cli_process("reproduce", *two_models, "--workdir", tmp_path, "--slurm", "partition=absent")
    assert done.returncode == 2 and "Invalid partition" in done.stderr


@pytest.mark.parametrize(
    ("text", "minutes"), [("90", 90), ("10:30", 11), ("2:00:00", 120), ("1-2", 1560), ("1-0:30", 1470), ("0-1:2:3", 63)]
)
def test_a_time_is_read_as_slurm_reads_it(text, minutes):
    assert slurm._minutes(text) == minutes


@pytest.mark.parametrize("option", ["partition", "array=0-9", "comment=a\nrm x", "a b=1"])
def test_an_option_that_would_break_the_script_is_refused(option):
    with pytest.raises(UsageError, match="--slurm"):
        slurm.parameters([option], on_gpus=False)
