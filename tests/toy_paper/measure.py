import signal
from multiprocessing import Pool

import pandas as pd

from artifact.models import exact


def measure(job):
    messages = [row["message"] for row in job.stimuli]
    with Pool(1) as pool:
        print(f"A child process counted {pool.apply(len, [messages])} question.")
        print(f"It takes SIGTERM as {pool.apply(signal.getsignal, [signal.SIGTERM])!r}.")
    answers = (exact.answer(job.model, job.model.chat.prompt(text), 1, 1.0, job.params.tie_window) for text in messages)
    return {"answers": pd.DataFrame(answer.columns() for answer in answers)}
