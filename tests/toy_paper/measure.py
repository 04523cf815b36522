import signal
from multiprocessing import Pool

import pandas as pd

from artifact.patching.runs import Answer, Run
from artifact.patching.unpacked import UnpackedRunner


def measure(job):
    messages = [row["message"] for row in job.stimuli]
    with Pool(1) as pool:
        print(f"A child process counted {pool.apply(len, [messages])} question.")
        print(f"It takes SIGTERM as {pool.apply(signal.getsignal, [signal.SIGTERM])!r}.")
    answers = (UnpackedRunner(job.model).read(Answer(Run(job.model.chat.prompt(text)), 1)) for text in messages)
    return {"answers": pd.DataFrame(answer.columns() for answer in answers)}
