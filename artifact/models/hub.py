"""Asking the Hugging Face Hub about a checkpoint and downloading it, with a cause and a fix for each failure.

Answers are cached for the life of the process, so that a branch that moves cannot change a sweep midway.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hf
from huggingface_hub import errors

from artifact.base.errors import CannotRunError, UsageError, one_line
from artifact.models import file_layout
from artifact.models.spec import ModelSpec, Repository

TIMEOUT_SECONDS = 20
TRANSIENT = (408, 429, 500, 502, 503, 504)  # The HTTP statuses on which huggingface_hub retries.
RESUME = "Wait a while, and the same command resumes."


@contextmanager
def _explained(repo: str, revision: str | None) -> Iterator[None]:
    """Turn an error of huggingface_hub into one of ours, which says what to do."""
    hf.logging.set_verbosity_error()
    page = f"https://huggingface.co/{repo}"
    try:
        try:
            yield
        except errors.LocalEntryNotFoundError as error:
            raise error.__cause__ or error from None
    except errors.GatedRepoError as error:
        if not hf.get_token():
            problem = f"is gated, and there is no token. Accept its licence at {page}, and set HF_TOKEN."
        elif error.response.status_code == 401:
            problem = "is gated, and the Hub rejects the token. Set HF_TOKEN to a valid one."
        else:
            problem = f"is gated, and the token's account has not been granted its licence. Accept it at {page}."
        problem += _hubs_reason(error)
    except errors.RevisionNotFoundError:
        problem = f"has no revision {revision}. Choose one from {page}/commits, for params.yaml or --revision."
    except errors.RepositoryNotFoundError:
        problem = "is not on the Hub, or is private. Check the name, or set HF_TOKEN."
    except errors.RemoteEntryNotFoundError:
        problem = "lacks config.json or weights that transformers loads. Use a checkpoint that has both."
    except errors.HfHubHTTPError as error:
        status, reason = error.response.status_code, _hubs_reason(error)
        problem = f"was refused by the Hub with HTTP {status}.{reason}"
        if status in TRANSIENT:
            problem += f" {RESUME}"
        elif not reason:
            problem += " Check the token, proxy or mirror."
    except (httpx2.TransportError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError):
        fix = "Unset HF_HUB_OFFLINE" if hf.is_offline_mode() else "Connect to the network"
        problem = f"is not cached, and the Hub cannot be reached. {fix}, or point HF_HOME at a cache that has it."
    except errors.HFValidationError as error:
        raise UsageError(f"'{repo}' is not a Hub id: {error}") from None
    else:
        return
    raise CannotRunError(f"{repo} {problem}")


def _hubs_reason(error: Any) -> str:
    reason = " ".join(error.response.headers.get("X-Error-Message", "").split())
    return f' The Hub says: "{reason}"' if reason else ""


@contextmanager
def _if_present() -> Iterator[None]:
    """Suppress the error for a file that a repository lacks. A mirror may report that with a bare 404."""
    try:
        yield
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        cause = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        bare = type(cause) is errors.HfHubHTTPError and cause.response.status_code == 404
        if not (bare or isinstance(cause, errors.RemoteEntryNotFoundError)):
            raise


def _head(repo: str, revision: str, name: str) -> Any:
    """Return a file's metadata. Retry only if the Hub answered, as offline retries would cost half a minute a file."""
    url = hf.hf_hub_url(repo, name, revision=revision)
    try:
        return hf.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
    except errors.HfHubHTTPError as error:
        if error.response.status_code not in TRANSIENT:
            raise
    return hf.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS, retry_on_errors=True)


def is_cached(spec: ModelSpec) -> bool:
    """Return whether a model can be loaded without the network."""
    return spec.random_weights or all(source.is_cached(weights) for source, weights in spec.parts())


@cache
def first_file(repo: str, revision: str | None, *names: str) -> Path | None:
    """Download the first of these small files that a repository has. Its folder is named for the commit."""
    unreachable = None
    with _explained(repo, revision):
        for name in names:
            try:
                with _if_present():
                    return Path(str(hf.hf_hub_download(repo, name, revision=revision, etag_timeout=TIMEOUT_SECONDS)))
            except errors.LocalEntryNotFoundError as error:  # Without a network, a later name may still be cached.
                unreachable = error
        if unreachable:
            raise unreachable
    return None


@cache
def has_file(repo: str, commit: str, *names: str) -> bool:
    """Return whether a commit has one of these files. Without a network, only the cache is consulted."""
    if any(isinstance(hf.try_to_load_from_cache(repo, name, revision=commit), str) for name in names):
        return True
    with _explained(repo, commit), suppress(httpx2.TransportError, errors.OfflineModeIsEnabled):
        for name in names:
            with _if_present():
                return bool(_head(repo, commit, name))
    return False


@cache
def weights_size(repo: str, revision: str) -> int:
    """Return the size of a checkpoint's weights in bytes.

    It uses a HEAD request, which also proves that we have access, and which mirrors allow even if they refuse the API.
    """
    if (source := Repository(repo=repo, revision=revision)).is_cached():
        return sum(file.stat().st_size for file in file_layout.weight_files(source.fetch(cached_only=True)))
    with _explained(repo, revision):
        for name in file_layout.WEIGHTS:
            with _if_present():
                if not name.endswith(".json"):
                    return _head(repo, revision, name).size or 0
                index = hf.hf_hub_download(repo, name, revision=revision, etag_timeout=TIMEOUT_SECONDS)
                return int(file_layout.read_json(Path(str(index)))["metadata"]["total_size"])
    raise CannotRunError(f"{repo} has no weights that transformers loads. Use a checkpoint that has them.")


def download(spec: ModelSpec) -> None:
    """Download whichever of a model's weights, adapter and tokenizer the cache lacks."""
    for source, weights in spec.parts():
        if source.is_folder or source.is_cached(weights):
            continue
        try:
            with _explained(source.repo, source.revision):
                source.fetch(weights)
        except (RuntimeError, ConnectionError) as error:  # Xet, the Hub's storage, has no error classes.
            raise CannotRunError(f"The download of {source.repo} broke off ({one_line(error)}). {RESUME}") from None
        if not source.is_cached(weights):  # If the Hub will not list the files, `fetch` returns the cached ones.
            raise CannotRunError(f"The Hub did not send all the files of {source.repo}. {RESUME}")
