"""Every control that applies to a model, in one stage."""

import pandas as pd

from artifact.controls.measure import patching, probes, writer
from artifact.controls.measure.bench import Bench
from artifact.countscope.measure.lab import ImageLab, ListLab
from artifact.job import Job, Tables


def measure(job: Job) -> Tables:
    roles, tables = job.profile.models, {}
    lab = (ImageLab if job.key in roles.images else ListLab).of(job)
    if job.key in roles.of("lists", "images"):
        tables["donors"] = lab.table("wrong donors", patching.wrong_donors(lab, job.profile.controls.pairs))
        tables |= patching.rescaling(lab)
    if job.key in roles.routing:
        bench = Bench(job)
        repeated = probes.repeated_states(bench)
        tables["bridge"] = lab.table("bridge", patching.bridge(bench, lab))
        with job.model.products.reusing_rows():
            tables["structure"] = pd.DataFrame(writer.token_structure(bench))
            tables["ablations"] = writer.every_ablation(bench)
        tables["whole_numbers"] = pd.DataFrame(writer.whole_numbers(bench))
        tables["prompts"] = pd.DataFrame(writer.many_prompts(bench))
        tables |= probes.fixed_length(bench, repeated)
        tables["untrained"] = probes.untrained(bench, repeated)  # Last, as it overwrites the weights.
    return tables
