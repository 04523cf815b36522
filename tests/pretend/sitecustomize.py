"""Python runs this as it starts. A process gets its pretend GPUs once it imports torch, as most stages never do."""

import os
import sys
from importlib.machinery import PathFinder


class AfterTorch:
    def find_spec(self, name, path=None, target=None):
        if name != "torch":
            return None
        spec = PathFinder.find_spec(name, path)
        run = spec.loader.exec_module

        def run_and_pretend(module):
            run(module)
            from pretend_gpus import pretending

            self.cards = pretending(os.environ["PRETEND_GPUS"], os.environ["PRETEND_BROKEN"])
            self.cards.__enter__()

        spec.loader.exec_module = run_and_pretend
        return spec


sys.meta_path.insert(0, AfterTorch())
