"""followup-repair: what is the smallest edit that makes the model count lists with spaces, and how does it work?

We train one vector, then more, until the validation lists are counted. That size is trained once for each seed. The
best on validation is *the repair*, and gets the further tests. Training does not repeat exactly on another machine, so
if params.yaml names a stored repair for the model, that takes its place.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import safetensors.torch

from artifact.base import files
from artifact.base.errors import CannotRunError
from artifact.base.paths import DATA
from artifact.notebook.edits import Edited
from artifact.papers.followup.measure import heads, running_count, training
from artifact.papers.followup.measure.heads import ChosenHeads
from artifact.papers.followup.measure.task import FollowupTask, WordList, is_right
from artifact.papers.followup.measure.training import ItemVectors, train_vectors, training_lists
from artifact.papers.followup.params import COUNTS, FORMATS
from artifact.patching.engine import Row, chunks
from artifact.patching.marked_prompts import Marked
from artifact.patching.runs import Answer, TokenProbability
from artifact.study.experiment import Job, Tables

Edit = Callable[[Marked], Edited]
STORED = DATA / "paper_tables" / "reference"
PART = 3  # The items in each part of a list that is split.
TOKENS_FOR_A_SUM = 96
BARE_WORDS = 4


def answering(task: FollowupTask, cases: Sequence[WordList], edit: Edit | None) -> Iterator[Row]:
    """Generate the answer to each list, with an edit or without."""
    return (task.scored(case, edit(case.prompt) if edit else None) for case in cases)


def validate(task: FollowupTask, name: str, edit: Edit) -> tuple[tuple[float, float], Tables]:
    """Return an edit's accuracy on the validation lists, with the mean probability to break ties, and their table."""
    words, wordings = task.params.words_of("validation"), task.params.repair.validation_wordings
    cases = [
        case for wording in wordings or [task.params.fitted_wording] for case in task.lists(words, "spaces", [wording])
    ]
    (rows,) = (tables := task.step(f"validation_{name}", answering, cases, edit)).values()
    return (is_right(rows).mean(), rows["p"].mean()), tables


def smallest_repairs(task: FollowupTask) -> tuple[dict[str, ItemVectors], str, Tables]:
    """Choose the number of vectors, and train that many under each seed.

    Return them by names such as `seed42`, with the rejected sizes as `vectors1`, then the best seed and the tables.
    """
    settings, seeds = task.params.repair, task.job.profile.seeds
    trained, scores, tables = {}, {}, Tables()

    def train(size: int, seed: int) -> None:
        name = f"{size}_{seed}"
        trained[size, seed], tables[f"trained_{name}"] = train_vectors(task, name, size, training_lists(task, seed))
        scores[size, seed], answers = validate(task, name, trained[size, seed])
        tables.update(answers)

    for size in sorted(settings.sizes):
        train(size, seeds[0])
        if scores[size, seeds[0]][0] >= settings.enough:
            break
    chosen, _ = max(scores, key=scores.__getitem__)
    for seed in seeds[1:]:
        train(chosen, seed)
    named = {f"seed{seed}" if size == chosen else f"vectors{size}": edit for (size, seed), edit in trained.items()}
    return named, f"seed{max(seeds, key=lambda seed: scores[chosen, seed])}", tables


def stored_repair(task: FollowupTask) -> bytes | None:
    """Return the file of the model's stored repair, if params.yaml names one."""
    if not (checksum := task.params.repair.stored.get(task.job.key)):
        return None
    path = STORED / f"repair-{task.job.key}.safetensors"
    if not path.is_file() or files.checksum(path) != checksum:
        raise CannotRunError(
            f"{path} is missing, or lacks the SHA-256 that `followup.repair.stored` gives in params.yaml. Restore the "
            "file, or remove that entry to test a newly trained repair."
        )
    return path.read_bytes()


def as_file(task: FollowupTask, vectors: ItemVectors) -> bytes:
    """Return the file that `save_edit` writes. Its tensors have names such as `resid_pre.6`."""
    with TemporaryDirectory() as folder:
        task.model.save_edit(vectors, path := Path(folder) / "repair.safetensors")
        return path.read_bytes()


def from_file(task: FollowupTask, content: bytes) -> ItemVectors:
    """Return the vectors in a repair's file."""
    by_layer = {int(name.removeprefix("resid_pre.")): v for name, v in safetensors.torch.load(content).items()}
    return ItemVectors(task, dict(sorted(by_layer.items())))


def description(task: FollowupTask, content: bytes) -> pd.DataFrame:
    """Return one row with the repair's file and layers, and the counts on which `few_counts` is trained."""
    layers = [*from_file(task, content).by_layer]
    row = {"file": content, "layers": layers, "parameters": len(layers) * task.model.width}
    return pd.DataFrame([row | {"few_counts": task.params.counts.fit}])


def in_parts(task: FollowupTask, cases: Sequence[WordList], summed: bool) -> Iterator[Row]:
    """Split each list with bars. If `summed`, the model is told to count each part, and its last number is taken."""
    for case in cases:
        template = task.params.repair.in_parts if summed else task.params.templates[case.wording]
        before, after = task.message(template, case.word)
        message = before + " | ".join(map(" ".join, chunks([case.word] * case.count, PART))) + after
        prompt = task.model.prompt(message, answer_prefix="" if summed else None)
        written_out = {"answer": Answer(prompt.clean, TOKENS_FOR_A_SUM, last=True), "p": None}
        yield task.scored(case, prompt) | (written_out if summed else {})


def resets(task: FollowupTask, cases: Sequence[WordList], repair: ItemVectors, circuit: ChosenHeads) -> Iterator[Row]:
    """Repair each list, but give the builders, the readers or random heads their output from the unrepaired list."""
    rng = task.rng("resets")
    for case, (role, some) in product(cases, circuit._asdict().items()):
        tokens = case.marks if role == "builders" else case.after_list
        controls = [(f"random_{role}", heads.random_like(task, some, circuit, rng)) for _ in range(task.params.random)]
        for name, reset in [(role, some), *controls] if some else ():
            yield task.scored(case, repair(case.prompt) + heads.patched(task, tokens, tokens, reset)) | {"set": name}


def ordinary_text(task: FollowupTask, edits: dict[str, ItemVectors]) -> Iterator[Row]:
    """Score ordinary sentences with the vectors on every token but the first, as if each sentence were a list."""
    for text in task.params.texts:
        tokens = task.model.text(text).tokens
        opening, rest = tokens[:2].cut(), tokens.prompt.encoded.ids[2:]
        runs = {name: edit.added_to(opening[1:], reply=True).run for name, edit in edits.items()}
        for name, run in {"none": opening.prompt.clean, **runs}.items() if rest else ():
            yield {"text": text, "method": name, "tokens": len(rest), "p": TokenProbability(run, rest)}


def other_lists(task: FollowupTask, form: str) -> dict[str, list[WordList]]:
    """Return the test lists with filler words, and those in the bare wording, which go on past nine."""
    params = task.params
    worded = zip(task.few_words("test"), cycle(params.test_wordings))
    mixed = [task.word_list(word, row["items"], form, at) for word, at in worded for row in task.stimuli("mixed", word)]
    counts = range(COUNTS[0], params.repair.longest + 1)
    return {"mixed": mixed, "bare": task.lists(params.words_of("test")[:BARE_WORDS], form, [params.bare], counts)}


def measure(job: Job) -> Tables:
    """Train the repair and its rivals, score them on new words in new wordings, and test how the repair works."""
    task = FollowupTask(job)
    params, seed, stored = task.params, job.profile.seeds[0], stored_repair(task)
    trained, best, tables = smallest_repairs(task)
    content = stored or as_file(task, trained[best])
    tables |= task.step("repair", description, content)
    repair = from_file(task, tables["repair"]["file"][0])
    circuit = ChosenHeads.of(found := heads.find(task))
    tables |= found

    size = len(trained[best].by_layer)
    few_counts = training_lists(task, seed, params.counts.fit)
    long_lists = training_lists(task, seed, range(COUNTS[0], params.repair.longest + 1), [params.bare])
    rivals: dict[str, Edit] = {"random": repair.random_like(task.rng("random vectors"))}
    rivals["few_counts"], tables["trained_few_counts"] = train_vectors(task, "few_counts", size, few_counts)
    for_bare, tables["trained_long_lists"] = train_vectors(task, "long_lists", size, long_lists)
    lora_layer = circuit.builders[0][0] if circuit.builders else training.layers_for(task, 1)[0]
    rivals["lora"], tables["trained_lora"] = training.train_lora(task, lora_layer, training_lists(task, seed))

    lists = {form: task.lists(params.words_of("test"), form, params.test_wordings) for form in FORMATS}
    seeds = {name: edit for name, edit in trained.items() if name.startswith("seed")}
    edits: dict[str, dict] = {"spaces": trained | rivals, "commas": seeds}
    for form in FORMATS:
        for name, edit in {"none": None, "repair": repair, **edits[form]}.items():
            tables |= task.step(f"plain_{form}_{name}", answering, lists[form], edit)
        for kind, cases in other_lists(task, form).items():
            tried = {"repair": repair, **({"long_lists": for_bare} if kind == "bare" else {})}
            for name, edit in {"none": None, **(tried if form == "spaces" else {})}.items():
                tables |= task.step(f"{kind}_{form}_{name}", answering, cases, edit)
    few = [case for case in lists["spaces"] if case.word in task.few_words("test")]
    tables |= task.step("plain_spaces_parts", in_parts, lists["spaces"], False)
    tables |= task.step("plain_spaces_parts_summed", in_parts, few, True)
    tables |= task.step("texts", ordinary_text, {"repair": repair, "random": rivals["random"]})

    tables |= task.step("resets", resets, few, repair, circuit)
    layer, search = running_count.choose_layer(task, "spaces", repair)
    for name, edit in {"none": None, "repair": repair}.items():
        tables |= task.step(f"readings_{name}", running_count.readings, "test", "spaces", [layer], None, edit)
    return tables | search
