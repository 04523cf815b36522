from multiprocessing import Pool

import pandas as pd

from artifact.models import exact


def measure(job):
    messages = [row["message"] for row in job.stimuli]
    with Pool(1) as pool:
        print(f"A child process counted {pool.apply(len, [messages])} question.")
    answers = (exact.answer(job.model, job.model.chat.prompt(text), 1, 1.0, job.params.tie_window) for text in messages)
    return {"answers": pd.DataFrame(answer.columns() for answer in answers)}
