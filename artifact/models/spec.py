"""A checkpoint as params.yaml describes it, and where its files are."""

from pathlib import Path

from pydantic import PositiveFloat, PositiveInt, field_validator

from artifact.base.errors import did_you_mean
from artifact.base.schema import Section
from artifact.models.families import FAMILIES

# Repositories also hold ONNX and pickle copies of the weights, which are neither needed nor safe to load.
WANTED_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "tokenizer.model"]


class ModelSpec(Section):
    name: str
    repo: str  # A Hub id, or the absolute path of a folder.
    revision: str
    family: str
    layers: PositiveInt
    billions: PositiveFloat  # Of parameters, to size memory before a download.
    date: str  # For chat templates that print today's.
    random_weights: bool

    @field_validator("family")
    @classmethod
    def _supported(cls, family: str) -> str:
        if family not in FAMILIES:
            raise ValueError(f"'{family}' is not a supported family. {did_you_mean(family, FAMILIES)}")
        return family

    @property
    def is_folder(self) -> bool:
        return Path(self.repo).is_absolute()

    def fetch(self, *, cached_only: bool = False) -> Path:
        """The checkpoint's folder, downloaded if need be."""
        from huggingface_hub import snapshot_download

        if self.is_folder:
            return Path(self.repo)
        folder = snapshot_download(
            self.repo,
            revision=self.revision,
            allow_patterns=WANTED_FILES,
            ignore_patterns=["*/*"],
            local_files_only=cached_only,
        )
        return Path(str(folder))
