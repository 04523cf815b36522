"""Ctrl-C, sent as a terminal sends it, to all the processes of a command."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import tiny

from artifact.base.interrupts import INTERRUPTED


def running(word):
    return lambda process: any(word in " ".join(child.cmdline()) for child in process.children(recursive=True))


def has_loaded(library):
    return lambda process: any(library in mapped.path for mapped in process.memory_maps())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "flags", "moment"),
    [
        ("reproduce", [], has_loaded("pydantic_core")),
        ("doctor", [], running("pipeline.machine")),
        ("doctor", [], running("pipeline.trial")),
        ("rehearse", ["--model", "llama-1b", "--workdir", "run"], running("dvc")),
        ("calibrate", [], running("spawn_main")),
    ],
)
def test_ctrl_c_gives_one_line_and_leaves_nothing_running(command, flags, moment, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "artifact", command, *flags],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=tiny.as_in_a_terminal,
    ) as started:
        process = psutil.Process(started.pid)
        while not reached(moment, process):
            assert started.poll() is None, started.stderr.read()
            time.sleep(0.005)
        family = process.children(recursive=True)
        os.killpg(started.pid, signal.SIGINT)
        assert started.stderr.read() == f"{INTERRUPTED}\n"
    assert started.returncode == 130
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(family, timeout=2)[1])
    assert not list(scratch.glob("tmp*"))


def reached(moment, process):
    try:
        return moment(process)
    except psutil.NoSuchProcess:  # A child that has just ended.
        return False
