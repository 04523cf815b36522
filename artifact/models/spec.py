"""A checkpoint as params.yaml describes it, and where its files are."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from artifact.base.errors import UsageError, did_you_mean
from artifact.base.schema import Dtype, Section, omitted_by_default
from artifact.models import file_layout
from artifact.models.families import FAMILIES

SMALL_FILES = ["*.json", "*.txt", "*.jinja", "tokenizer.model"]
# Repositories also hold other copies of the weights, in folders or as `consolidated`.
UNWANTED_FILES = ["*/*", "consolidated*"]


class Repository(Section):
    repo: str  # A Hub id, or the absolute path of a folder.
    revision: str

    @property
    def is_folder(self) -> bool:
        return Path(self.repo).is_absolute()

    def fetch(self, weights: tuple[str, ...] = file_layout.WEIGHTS, *, cached_only: bool = False) -> Path:
        """Return the folder, downloaded if need be. Weights in `.bin` are taken only if there are no others."""
        from huggingface_hub import snapshot_download

        def download(*patterns: str) -> Path:
            options = {"allow_patterns": [*patterns], "ignore_patterns": UNWANTED_FILES, "revision": self.revision}
            return Path(str(snapshot_download(self.repo, local_files_only=cached_only, **options)))  # type: ignore[call-overload]

        if self.is_folder:
            return Path(self.repo)
        folder = download(*SMALL_FILES)  # First, so that a cache which has the weights has the chat template too.
        for patterns in (["*.safetensors"], ["pytorch_model*.bin", "adapter_model.bin"]) if weights else ():
            if not file_layout.has_weights(folder, weights):
                download(*patterns)
        return folder


class CheckpointPart(NamedTuple):
    source: Repository
    weights: tuple[str, ...]  # The names that its weights may have. A tokenizer has none.

    def is_cached(self) -> bool:
        with suppress(OSError, ValueError, UsageError):
            folder = self.source.fetch(self.weights, cached_only=True)
            return (
                file_layout.has_weights(folder, self.weights)
                if self.weights
                else bool(file_layout.vocabulary_files(folder))
            )
        return False

    def folder(self) -> Path:
        """The Hub is asked only if the cache lacks it."""
        return self.source.fetch(self.weights, cached_only=self.is_cached())


class ModelSpec(Repository):
    name: str
    family: str
    layers: PositiveInt
    billions: PositiveFloat  # Of parameters, to size memory before a download.
    date: str  # For chat templates that print today's.
    random_weights: bool
    adapter: Repository | None = omitted_by_default()
    tokenizer: Repository | None = omitted_by_default()  # If it is not beside the weights.
    parallel: bool = omitted_by_default(False)  # Whether attention and the MLP read the same state.
    step: NonNegativeInt | None = omitted_by_default()  # Of training.
    fp32_decoder: bool = omitted_by_default(False)  # Whether its language model computes in fp32 in a bf16 run too.

    @field_validator("family")
    @classmethod
    def _supported(cls, family: str) -> str:
        if family not in FAMILIES:
            raise ValueError(f"'{family}' is not a supported family. {did_you_mean(family, FAMILIES)}")
        return family

    def decoder_dtype(self, dtype: Dtype) -> Dtype:
        return "fp32" if self.fp32_decoder else dtype

    def folders(self) -> list[Path]:
        """Return those of the user's own from which it loads. A stand-in's folder is written from its revision."""
        paths = (Path(part.source.repo) for part in self.parts() if part.source.is_folder)
        return [path for path in paths if path.is_dir() and not self.random_weights]

    def parts(self) -> Iterator[CheckpointPart]:
        yield CheckpointPart(self, file_layout.WEIGHTS)
        if self.adapter:
            yield CheckpointPart(self.adapter, file_layout.ADAPTER_WEIGHTS)
        yield CheckpointPart(self.tokenizer or self, ())
