"""A checkpoint as params.yaml describes it, and where its files are."""

from contextlib import suppress
from pathlib import Path

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from artifact.base.errors import UsageError, did_you_mean
from artifact.base.schema import Dtype, Section, omitted_by_default
from artifact.models import file_layout
from artifact.models.families import FAMILIES, Vision

SMALL_FILES = ["*.json", "*.txt", "*.jinja", "tokenizer.model"]
# Repositories also hold other copies of the weights, in folders or as `consolidated`.
UNWANTED_FILES = ["*/*", "consolidated*"]


class Repository(Section):
    """A place that holds checkpoint files: a Hub repository at one revision, or a local folder."""

    repo: str  # A Hub id, or the absolute path of a folder.
    revision: str

    @property
    def is_folder(self) -> bool:
        """Whether it is a local folder."""
        return Path(self.repo).is_absolute()

    def fetch(self, weights: tuple[str, ...] = file_layout.WEIGHTS, *, cached_only: bool = False) -> Path:
        """Return the folder with its files, downloading them if needed.

        `weights` are the names that its weights may have, and are empty for a tokenizer. Weights in `.bin` files are
        downloaded only if there are no safetensors.
        """
        from huggingface_hub import snapshot_download

        def download(*patterns: str) -> Path:
            options = {"allow_patterns": [*patterns], "ignore_patterns": UNWANTED_FILES, "revision": self.revision}
            return Path(str(snapshot_download(self.repo, local_files_only=cached_only, **options)))  # type: ignore[call-overload]

        if self.is_folder:
            return Path(self.repo)
        folder = download(*SMALL_FILES)  # First, so that a cache which has the weights has the chat template too.
        for patterns in (["*.safetensors"], ["pytorch_model*.bin", "adapter_model.bin"]):
            if weights and not file_layout.has_weights(folder, weights):
                download(*patterns)
        return folder

    def is_cached(self, weights: tuple[str, ...] = file_layout.WEIGHTS) -> bool:
        """Return whether its weights are on the disk, or its tokenizer if `weights` is empty."""
        with suppress(OSError, ValueError, UsageError):
            folder = self.fetch(weights, cached_only=True)
            return file_layout.has_weights(folder, weights) if weights else bool(file_layout.vocabulary_files(folder))
        return False

    def folder(self, weights: tuple[str, ...] = file_layout.WEIGHTS) -> Path:
        """Return what `fetch` does, but contact the Hub only if the cache lacks the files."""
        return self.fetch(weights, cached_only=self.is_cached(weights))


class ModelSpec(Repository):
    """One entry of `models` in params.yaml. Its own `repo` and `revision` are those of the base weights."""

    name: str
    family: str
    layers: PositiveInt
    billions: PositiveFloat  # The parameter count, to estimate memory before a download.
    date: str  # The fixed date given to chat templates that print today's date.
    random_weights: bool  # Whether it is a stand-in for a real checkpoint, with random weights.
    adapter: Repository | None = omitted_by_default()
    tokenizer: Repository | None = omitted_by_default()  # Set only if it is not stored with the weights.
    parallel: bool = omitted_by_default(False)  # Whether attention and the MLP read the same state.
    step: NonNegativeInt | None = omitted_by_default()  # The training step of the checkpoint.
    fp32_decoder: bool = omitted_by_default(False)  # Whether its language model computes in fp32 in a bf16 run too.

    @field_validator("family")
    @classmethod
    def _supported(cls, family: str) -> str:
        if family not in FAMILIES:
            raise ValueError(f"'{family}' is not a supported family. {did_you_mean(family, FAMILIES)}")
        return family

    @property
    def vision(self) -> Vision | None:
        """How it turns an image into tokens, or None for a text model."""
        return FAMILIES[self.family].vision

    def decoder_dtype(self, dtype: Dtype) -> Dtype:
        """Return the precision that the language model computes in during a run in `dtype`."""
        return "fp32" if self.fp32_decoder else dtype

    def folders(self) -> list[Path]:
        """Return the user's folders that it loads from. A stand-in has none, as its revision determines its files."""
        paths = (Path(source.repo) for source, _ in self.parts() if source.is_folder)
        return [path for path in paths if path.is_dir() and not self.random_weights]

    def parts(self) -> list[tuple[Repository, tuple[str, ...]]]:
        """Return the repositories of its base weights, any adapter and its tokenizer, each with its weights' names."""
        adapter = [(self.adapter, file_layout.ADAPTER_WEIGHTS)] if self.adapter else []
        return [(self, file_layout.WEIGHTS), *adapter, (self.tokenizer or self, ())]
