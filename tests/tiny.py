"""Small random models of the real classes, and ways to run the product on them."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from functools import cache
from unittest import mock

import torch
import transformers

from artifact.base.paths import DATA
from artifact.base.yaml_io import yaml_text
from artifact.catalog import params_file
from artifact.catalog.papers import EXPERIMENTS
from artifact.catalog.params import AllParams
from artifact.cli import main
from artifact.models.families import FAMILIES
from artifact.models.model import Model
from artifact.models.numerics import make_deterministic
from artifact.models.prompts import Chat
from artifact.models.weights import attention_for
from artifact.pipeline import stage
from artifact.pipeline.workspace_setup import prepare
from artifact.rehearsal import stand_ins, vocabulary

PARAMS = params_file.load(DATA / "params.yaml")
DATE = "02 Jul 2026"
LAYERS = 4
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # Where the product would load a model.
TEXT_FAMILIES = [name for name, family in FAMILIES.items() if not family.vision]


def build(family, layers=LAYERS, tower=stand_ins.NARROW_TOWER, shape=stand_ins.NARROW, **config_changes):
    """Norm weights are random, since ones would hide a norm applied twice. Other weights are large enough to matter."""
    config, reader = stand_ins.parts(family, layers, vocabulary.train(PARAMS, family), shape, tower)
    config.update(config_changes)
    vision = FAMILIES[family].vision
    torch.manual_seed(0)
    network = (transformers.AutoModelForImageTextToText if vision else transformers.AutoModelForCausalLM).from_config(
        config, dtype=torch.float32, attn_implementation=attention_for(config)
    )
    for name, weight in network.named_parameters():
        if re.search("norm|ln_", name) and name.endswith("weight"):
            weight.data.uniform_(0.5, 1.5)
        elif weight.dim() > 1:
            weight.data.normal_(0, weight[0].numel() ** -0.5)
    make_deterministic()
    return Model(
        network.eval().to(DEVICE).requires_grad_(False),
        Chat(reader.tokenizer, DATE, reader) if vision else Chat(reader, DATE),
    )


model = cache(build)


def save(built, folder):
    built.network.save_pretrained(folder)
    (built.chat.processor or built.chat.tokenizer).save_pretrained(folder)
    return folder


def planted(writes, **config):
    """A six-layer Llama whose MLPs add these tokens' output directions, each stronger than the one before."""
    built = build("llama", 6, mlp_bias=True, **config)
    built.decoder.norm.weight.data.fill_(1)
    directions = built.network.lm_head.weight.data
    directions /= directions.norm(dim=1, keepdim=True)
    for order, (layer, text) in enumerate(writes.items(), start=1):
        (token,) = built.chat.tokens_alone(text)
        built.layers[layer - 1].mlp.down_proj.bias.data = 30**order * directions[token]
    return built


def edited_params(path, edit):
    """A copy of params.yaml with replies of one token, as a random model never ends one."""
    values = PARAMS.model_dump(mode="json")
    values["routing"]["method"] |= {"answer_tokens": 1, "sweep_tokens": 1}
    edit(values)
    path.write_text(yaml_text(AllParams.model_validate(values).model_dump(mode="json")))
    return path


def measure_here(selection, groups=EXPERIMENTS, store=None):
    """Run the measuring stages in this process, which saves each one's imports. By default they share no store."""
    workspace = selection.workspace()
    prepare(workspace, selection.command())
    if selection.rehearsal:
        selection.rehearsal.write_models(workspace)
    tasks = workspace.tasks(groups)
    for kind in set(map(workspace.stimuli_of, tasks)):
        stage.run(workspace, "stimuli", kind)
    with mock.patch.dict(os.environ, ARTIFACT_STORE=str(store or f"{workspace.root}-store")):
        for task in tasks:
            stage.run(workspace, "measure", *task)
    return workspace


def as_in_a_terminal():
    """A test run in the background, or under nohup, would pass on that it ignores these."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def cli(*arguments):
    """Run a command through `artifact.cli.main` in this process, and return its exit code and what it printed.

    The output includes that of any process which the command starts. Signal handlers are not installed, since they
    would replace pytest's. A test of signals, of imports or of environment variables needs `cli_process`.
    """
    command, code = ["artifact", *map(str, arguments)], 0
    with (
        _captured("stdout", 1) as stdout,
        _captured("stderr", 2) as stderr,
        chdir(DATA),
        mock.patch.dict(os.environ),
        mock.patch.object(sys, "argv", command),
        mock.patch("artifact.cli.set_up"),
    ):
        try:
            main()
        except SystemExit as stopped:
            code = stopped.code
    return _without_traceback(subprocess.CompletedProcess(command, code, stdout.getvalue(), stderr.getvalue()))


def cli_process(*arguments, cwd=DATA, env=None, module="artifact", **options):
    """Run `python -m module` in a new process. `env` changes its environment, where None removes a variable."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    merged = {name: value for name, value in (os.environ | (env or {})).items() if value is not None}
    done = subprocess.run(command, cwd=cwd, env=merged, capture_output=True, text=True, check=False, **options)
    return _without_traceback(done)


def _without_traceback(done):
    done.output = done.stdout + done.stderr
    assert "Traceback" not in done.output, done.output
    return done


@contextmanager
def _captured(stream, descriptor):
    """Redirect one of `sys`'s streams and its file descriptor. The yielded buffer is filled when the block ends."""
    text, original = io.StringIO(), os.dup(descriptor)
    with tempfile.TemporaryFile("w+", buffering=1, encoding="utf-8") as file, mock.patch.object(sys, stream, file):
        os.dup2(file.fileno(), descriptor)
        try:
            yield text
        finally:
            os.dup2(original, descriptor)
            os.close(original)
        file.seek(0)
        text.write(file.read())


def unpacked(fixture, folder):
    """A stored workspace, from the release that wrote that format."""
    (archive,) = (DATA / "tests" / "fixtures").glob(f"{fixture}.tar.*")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder


def stored_tables(root):
    """The checksum of each stored table of a workspace."""
    manifests = sorted(root.glob("results/*/*/*/manifest.json"))
    return {str(path.relative_to(root)): json.loads(path.read_text())["files"] for path in manifests}


@contextmanager
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
