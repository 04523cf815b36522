"""Flags and params.yaml, as people type and save them."""

import re

import pytest
from tiny import PARAMS, cli, cli_process

from artifact.base.errors import UsageError, require_known
from artifact.base.paths import DATA
from artifact.base.sites import SITES
from artifact.catalog import params_file
from artifact.commands.app import spread
from artifact.pipeline.selection import Selection

TEXT = (DATA / "params.yaml").read_text()


@pytest.fixture
def no_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    return {"PYTHONPATH": str(tmp_path)}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "routing-t1", "routng-t4"], "Did you mean 'routing-t4'?"),
        (["--model", "smol-17b"], "Did you mean 'smol-1.7b'?"),
        (["--profile", "smal"], "Did you mean 'small'?"),
        (["--dtype", "fp16"], "There is no precision 'fp16'"),
        (["--profile", "small", "--model", "qwen-7b"], "Add --profile paper"),
        (["--params", "absent.yaml"], "Cannot read absent.yaml"),
    ],
)
def test_a_wrong_name_exits_2_with_the_remedy_before_anything_loads(flags, message, no_torch):
    done = cli_process("reproduce", *flags, env=no_torch)
    assert done.returncode == 2 and message in done.stderr


MANY = [f"L{layer}.digit" for layer in range(1, 14)]


@pytest.mark.parametrize(
    ("name", "valid", "advice"),
    [
        ("z", SITES, f" Choose from: {', '.join(SITES)}."),
        ("resid_pr", SITES, f" Did you mean 'resid_pre'? Choose from: {', '.join(SITES)}."),
        ("bfloat16", ["bf16", "fp32"], " Did you mean 'bf16'? Choose from: bf16, fp32."),
        ("l13.digt", MANY, " Did you mean 'L13.digit'?"),
        ("logits", MANY, " There are 13 to choose from, such as L1.digit, L2.digit, L3.digit."),
        ("q", [], ""),
    ],
)
def test_a_rejected_name_gets_the_few_valid_ones_and_a_suggestion_only_for_a_typo(name, valid, advice):
    with pytest.raises(UsageError) as raised:
        require_known("name", name, valid)
    assert str(raised.value) == f"There is no name '{name}'.{advice}"


def test_help_list_and_a_dry_run_need_no_torch_and_write_nothing(no_torch, tmp_path):
    assert "reproduce" in cli_process("--help", env=no_torch).stdout
    assert "countscope-f13@paper" in cli_process("list", "--profile", "paper", env=no_torch).stdout
    done = cli_process("reproduce", "--profile", "smoke", "--dry-run", "--workdir", tmp_path / "new", env=no_torch)
    assert done.stdout.startswith("Profile: smoke (as asked).")
    assert "measure-controls@smoke-smol-360m-bf16" in done.stdout and not (tmp_path / "new").exists()


def test_a_headline_rehearsal_has_the_stages_of_the_headline_run(no_torch, tmp_path):
    flags = ["--headline", "--dry-run", "--workdir", tmp_path / "new"]
    real, rehearsed = (
        [line.split()[1] for line in cli_process(*verb, *flags, env=no_torch).stdout.splitlines() if "measure-" in line]
        for verb in (["reproduce", "--profile", "paper"], ["rehearse", "--full-size"])
    )
    assert "measure-images-patching@paper-qwen-vl-7b-bf16" in real
    assert rehearsed == [stage.replace("@paper", "@rehearsal") for stage in real]


def test_a_folder_with_someone_elses_files_is_not_overwritten(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    done = cli("reproduce", "--profile", "smoke", "--workdir", tmp_path)
    assert done.returncode == 2 and "params.yaml was not written by a run" in done.stderr
    assert (tmp_path / "params.yaml").read_text() == "mine"


@pytest.mark.parametrize("flags", [{"dtype": "bf16"}, {"seeds": [1]}, {"models": ["smol-360m"]}])
def test_any_other_selection_keeps_off_the_tracked_outputs(flags):
    assert Selection("small").workspace().root == DATA
    assert Selection("small", **flags).workspace().root.parent == DATA / "runs"


def test_params_with_a_bom_crlf_and_8_point_0(tmp_path):
    text = TEXT.replace("sweep_tokens: 8", "sweep_tokens: 8.0").replace("\n", "\r\n")
    (tmp_path / "params.yaml").write_bytes(text.encode("utf-8-sig"))
    assert params_file.load(tmp_path / "params.yaml") == PARAMS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ridge_alpha: 10", "ridge_alfa: 10", "there is no such parameter. Did you mean 'ridge_alpha'"),
        ("ridge_alpha: 10", "ridge_alpha: ten", "valid number"),
        ("35, 40]", "35, 4000]", "less than or equal to 100"),
        ("image_sizes: [280, 560]", "image_sizes: [280, 5600]", "less than or equal to 1120"),
        ("{accuracy: 45, altered", "{accuracy: 45000, altered", "less than or equal to 10000"),
        ("object_sizes: [14, 28, 56]", "object_sizes: [14, 28, 156]", "do not fit densely"),
        ("lists: [qwen-7b, llama3-8b]", "lists: [qwen-7b, llama-8b]", "Did you mean 'llama3-8b'"),
        ("How many {objects} are", "How many {things} are", "unknown placeholder"),
        ("  sweep_tokens: 8", "\tsweep_tokens: 8", "not valid YAML"),
    ],
)
def test_a_fault_in_params_is_named_with_its_line(tmp_path, old, new, message):
    (tmp_path / "params.yaml").write_text(TEXT.replace(old, new))
    with pytest.raises(UsageError, match=message) as raised:
        params_file.load(tmp_path / "params.yaml")
    assert f"line {TEXT[: TEXT.index(old)].count(chr(10)) + 1}" in str(raised.value)


def test_writer_in_a_file_of_format_1_names_both_layers(tmp_path):
    older = (
        re.sub(r"\s+table_5_layer: \w+,?", "", TEXT)
        .replace("intervened:", "writer:")
        .replace("writer: 24", "writer: 23")
    )
    (tmp_path / "params.yaml").write_text(older)
    entry = params_file.load(tmp_path / "params.yaml").routing.models["qwen-1.5b"]
    assert (entry.intervened, entry.table_5_layer) == (23, None)


def test_a_file_that_leaves_out_shapes_per_series_means_the_same(tmp_path):
    older = tmp_path / "params.yaml"
    older.write_text(TEXT.replace("    shapes_per_series: 3\n", ""))
    assert "shapes_per_series" not in older.read_text() and params_file.load(older) == PARAMS


def test_a_file_of_changes_and_a_setting_mean_the_same_as_an_edited_copy(tmp_path):
    (tmp_path / "copy.yaml").write_text(
        TEXT.replace("alpha: 10", "alpha: 1").replace('7b: "The answer is "', '7b: "Total: "')
    )
    (tmp_path / "changes.yaml").write_text(
        "routing:\n  method: {ridge_alpha: 1}\ncountscope:\n  answer_prefix: {smol-1.7b: 'Total: '}"
    )
    typed = ["routing.method.ridge_alpha=1", "countscope.answer_prefix.smol-1.7b=Total: "]
    selections = [{"params": tmp_path / "copy.yaml"}, {"params": tmp_path / "changes.yaml"}, {"settings": typed}]
    copy, *others = workspaces = [Selection("small", **flags).workspace() for flags in selections]
    assert (
        copy.params.routing.method.ridge_alpha == 1 and [workspace.params for workspace in others] == [copy.params] * 2
    )
    assert {workspace.root.parent for workspace in workspaces} == {DATA / "runs"}


def test_a_vocabulary_is_replaced_and_a_named_entry_is_added_or_removed():
    changes = {
        "countscope": {"lists": {"animals": {"chat": "chats"}}},
        "routing": {"stimuli": {"paraphrases": {"tally": None, "mine": "Count {list}."}}},
    }
    params = params_file.with_changes(changes)
    assert params.countscope.lists.animals == {"chat": "chats"}
    one_more = Selection("small", settings=["countscope.lists.animals.yak=yaks"]).workspace().params
    assert one_more.countscope.lists.animals == PARAMS.countscope.lists.animals | {"yak": "yaks"}
    assert list(params.routing.stimuli.paraphrases) == ["how_many", "list_first", "simple", "mine"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("routing.method.ridge_alfa=1", "Did you mean 'ridge_alpha'"),
        ("routng.method.ridge_alpha=1", "Did you mean 'routing'"),
        ("routing.method.ridge_alpha.more=1", "no parameter 'more'"),
        ("routing.method.ridge_alpha", "KEY=VALUE"),
        ("routing.method.ridge_alpha=[", "not valid YAML"),
        ("routing.method=3", "name: value"),
        ("routing.method.answer_tokens=100000000", "less than or equal to 4096"),
        ("profiles.small.images.reasoning_tokens=5000", "less than or equal to 4096"),
        ("routing.models.*.intervened=25", "only 24 layers"),
        ("countscope.method.additive_layers={first: 28, last: 28}", "the last is 27"),
        ("countscope.answer_prefix.smol-17b=It is ", "Did you mean 'smol-1.7b'"),
        ("profiles.paper.seeds=[1]", "would change nothing"),
        ("completion=Answer:", "{message} exactly once"),
    ],
)
def test_a_fault_in_a_setting_is_named(setting, message):
    with pytest.raises(UsageError, match=message):
        Selection("small", settings=[setting]).workspace()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 2000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "counting its aliases"),
        (CHAIN, "nests more than 16"),
        ("models: " + "[" * 100_000, "nests more than 16"),
        ("models: &a {x: *a}", "alias inside itself"),
        ("#" * 600_000, "bytes long"),
        ("routing:\n  metod: {}", "line 2.*Did you mean 'method'"),
        ("", "name: value"),
    ],
    ids=range(7),
)
def test_a_file_that_would_never_finish_loading_is_refused(text, message, tmp_path):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        params_file.load(tmp_path / "params.yaml")


OWN = ["--model", "gpt2"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["sweep", "--seed", "7", "--vary", "profiles.small.seeds=[1],[2]"], "contradicts --seed"),
        (["sweep", "--dtype", "fp32", "--vary", "profiles.small.dtypes=[fp32],[bf16]"], "contradicts --dtype"),
        (["sweep", "--set", "tie_window=1", "--vary", "tie_window=2,3"], "both --set and --vary"),
        (["sweep", *OWN, "--answer-prefix", "A", "--vary", "countscope.answer_prefix.*=B,C"], "--answer-prefix"),
        (["reproduce", "--seed", "7", "--set", "profiles.small.seeds=[42, 123, 456]"], "contradicts --seed"),
        (["reproduce", "--seed", "7", "--set", "profiles.small={seeds: [1]}"], "contradicts --seed"),
        (["reproduce", "--headline", "--set", "profiles.small.dtypes=[fp32]"], "contradicts --headline"),
        (
            ["reproduce", "--model", "smol-360m", "--set", "profiles.small.models.lists=[smol-1.7b]"],
            "contradicts --model",
        ),
        (["reproduce", *OWN, "--set", "profiles.small.expected=reference"], "contradicts --model"),
        (["reproduce", *OWN, "--revision", "main", "--set", "models.*.revision=old"], "contradicts --revision"),
        (["rehearse", "--set", "profiles.paper.lists.series=3"], "contradicts a rehearsal"),
    ],
)
def test_a_flag_that_contradicts_a_setting_is_refused(words, cause):
    done = cli(*words, "--dry-run", *([] if words[0] == "rehearse" else ["--profile", "small"]))
    assert done.returncode == 2 and cause in done.stderr, done.output


def test_a_flag_that_agrees_with_a_setting_or_leaves_it_alone_is_taken():
    changes = ["profiles.small.seeds=[7]", "profiles.small.models.lists=[smol-360m]", "profiles.small.lists.series=3"]
    profile = Selection("small", seeds=[7], models=["smol-360m"], dtype="fp32", settings=changes).workspace().profile
    assert (profile.seeds, profile.models.lists, profile.lists.series) == ([7], ["smol-360m"], 3)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("explain --model m routing-t4 L1.d2", "explain --model m routing-t4 L1.d2"),
        ("report --only a b runs/one", "report --only a --only b runs/one"),
        ("compare --model a b tests . --only c d", "compare --model a --model b tests . --only c --only d"),
        ("compare --only=a b -- c", "compare --only=a --only b -- c"),
        ("reproduce --model a ./b --force --seed 1 2", "reproduce --model a --model ./b --force --seed 1 --seed 2"),
        ("reproduce --answer-prefix --only --only a b", "reproduce --answer-prefix --only --only a --only b"),
        ("calibrate --only a b", "calibrate --only a --only b"),
    ],
)
def test_options_and_arguments_go_in_any_order(typed, meant, monkeypatch):
    monkeypatch.chdir(DATA)
    assert spread(typed.split()) == meant.split()


@pytest.mark.parametrize(
    "text",
    [
        "# Nothing yet.\n",
        "routing:\n  # method:\n  #   ridge_alpha: 1\n",
        "routing:\n  method:\n    # ridge_alpha: 1\nprofiles:\n  smoke:\n    # seeds: [1]\n",
        "countscope:\n  lists:\n    fruits:\n      # kiwi: kiwis\n",
        "".join(f"{name}:\n" for name in sorted(params_file.REQUIRED) if name not in ("tie_window", "completion")),
    ],
)
def test_a_section_that_has_only_comments_changes_nothing(text, tmp_path):
    (tmp_path / "changes.yaml").write_text(text)
    assert params_file.load(tmp_path / "changes.yaml") == PARAMS


def test_null_still_removes_an_entry(tmp_path):
    (tmp_path / "changes.yaml").write_text("profiles:\n  smoke: null\n")
    assert "smoke" not in params_file.load(tmp_path / "changes.yaml").profiles
