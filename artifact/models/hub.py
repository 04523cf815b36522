"""Whether a checkpoint can be had, and how large it is. Each refusal gets its own remedy."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from artifact.base.errors import CannotRunError, UsageError
from artifact.models.spec import ModelSpec

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
SECONDS = 20


@contextmanager
def explaining(repo: str, revision: str | None) -> Iterator[None]:
    import httpx2
    from huggingface_hub import constants, errors, get_token
    from huggingface_hub.utils import logging

    logging.set_verbosity_error()
    page = f"https://huggingface.co/{repo}"
    try:
        try:
            yield
        except errors.LocalEntryNotFoundError as error:
            raise error.__cause__ or error from None
    except errors.GatedRepoError as error:
        if not get_token():
            problem = f"is gated, and there is no token. Accept its licence at {page}, and set HF_TOKEN."
        elif error.response.status_code == 401:
            problem = "is gated, and the Hub rejects the token. Set HF_TOKEN to a valid one."
        else:
            problem = f"is gated, and the token's account has not been granted its licence. Accept it at {page}."
    except errors.RevisionNotFoundError:
        problem = f"has no revision {revision}. Choose one from {page}/commits, for params.yaml or --revision."
    except errors.RepositoryNotFoundError:
        problem = "is not on the Hub, or is private. Check the name, or set HF_TOKEN."
    except errors.RemoteEntryNotFoundError:
        problem = "lacks config.json or weights in safetensors. Use a checkpoint that has both."
    except errors.HfHubHTTPError as error:
        problem = f"was refused by the Hub with HTTP {error.response.status_code}. Check the token, proxy or mirror."
    except (httpx2.TransportError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError):
        remedy = "Unset HF_HUB_OFFLINE" if constants.HF_HUB_OFFLINE else "Connect to the network"
        problem = f"is not cached, and the Hub cannot be reached. {remedy}, or point HF_HOME at a cache that has it."
    except errors.HFValidationError as error:
        raise UsageError(f"'{repo}' is not a Hub id: {error}") from None
    else:
        return
    raise CannotRunError(f"{repo} {problem}")


def is_cached(spec: ModelSpec) -> bool:
    with suppress(OSError, ValueError):
        return spec.random_weights or _has_weights(spec.fetch(cached_only=True))
    return False


def _has_weights(folder: Path) -> bool:
    shards = json.loads((folder / INDEX).read_bytes())["weight_map"].values() if (folder / INDEX).exists() else [SINGLE]
    return all((folder / name).exists() for name in shards)


def config_file(repo: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    with explaining(repo, revision):
        return Path(str(hf_hub_download(repo, "config.json", revision=revision, etag_timeout=SECONDS)))


def weights_size(repo: str, revision: str) -> int:
    """In bytes. A HEAD request for weights also proves access, and mirrors allow it where they refuse the API."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    with explaining(repo, revision):
        if isinstance(cached := try_to_load_from_cache(repo, SINGLE, revision=revision), str):
            return Path(cached).stat().st_size
        if not isinstance(try_to_load_from_cache(repo, INDEX, revision=revision), str):
            with suppress(errors.RemoteEntryNotFoundError):
                return get_hf_file_metadata(hf_hub_url(repo, SINGLE, revision=revision), timeout=SECONDS).size or 0
        index = hf_hub_download(repo, INDEX, revision=revision, etag_timeout=SECONDS)
        return int(json.loads(Path(str(index)).read_bytes())["metadata"]["total_size"])


def download(spec: ModelSpec) -> None:
    with explaining(spec.repo, spec.revision):
        spec.fetch()
