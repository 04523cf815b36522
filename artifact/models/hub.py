"""Whether a checkpoint can be had, and how large it is. Each refusal gets its own remedy.

Answers are kept for the life of the process, so that a branch that moves cannot change a sweep midway.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from artifact.base.errors import CannotRunError, UsageError, one_line
from artifact.models import file_layout
from artifact.models.spec import CheckpointPart, ModelSpec, Repository

SECONDS = 20
PASSING = (408, 429, 500, 502, 503, 504)  # The statuses on which the Hub library tries again.
RESUME = "Wait a while, and the same command resumes."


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
        if status in PASSING:
            problem += f" {RESUME}"
        elif not reason:
            problem += " Check the token, proxy or mirror."
    except (httpx2.TransportError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError):
        remedy = "Unset HF_HUB_OFFLINE" if constants.HF_HUB_OFFLINE else "Connect to the network"
        problem = f"is not cached, and the Hub cannot be reached. {remedy}, or point HF_HOME at a cache that has it."
    except errors.HFValidationError as error:
        raise UsageError(f"'{repo}' is not a Hub id: {error}") from None
    else:
        return
    raise CannotRunError(f"{repo} {problem}")


def _hubs_reason(error: Any) -> str:
    said = " ".join(error.response.headers.get("X-Error-Message", "").split())
    return f' The Hub says: "{said}"' if said else ""


@contextmanager
def _if_present() -> Iterator[None]:
    """Pass over a file that a repository lacks. A mirror may say so with a bare 404."""
    from huggingface_hub import errors

    try:
        yield
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        cause = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        bare = type(cause) is errors.HfHubHTTPError and cause.response.status_code == 404
        if not (bare or isinstance(cause, errors.RemoteEntryNotFoundError)):
            raise


def _head(repo: str, revision: str, name: str) -> Any:
    """Only a Hub that answers is asked again. Without a network, the retries would cost each file half a minute."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(repo, name, revision=revision)
    try:
        return get_hf_file_metadata(url, timeout=SECONDS)
    except errors.HfHubHTTPError as error:
        if error.response.status_code not in PASSING:
            raise
    return get_hf_file_metadata(url, timeout=SECONDS, retry_on_errors=True)


def is_cached(spec: ModelSpec) -> bool:
    return spec.random_weights or all(part.is_cached() for part in spec.parts())


@cache
def first_file(repo: str, revision: str | None, *names: str) -> Path | None:
    """Download the first of these small files that a repository has. Its folder is named for the commit."""
    from huggingface_hub import errors, hf_hub_download

    unreachable = None
    with explaining(repo, revision):
        for name in names:
            try:
                with _if_present():
                    return Path(str(hf_hub_download(repo, name, revision=revision, etag_timeout=SECONDS)))
            except errors.LocalEntryNotFoundError as error:  # Without a network, a later name may still be cached.
                unreachable = error
        if unreachable:
            raise unreachable
    return None


@cache
def has_file(repo: str, commit: str, *names: str) -> bool:
    """Return whether a commit has one of these files. Without a network, the cache answers for the Hub."""
    import httpx2
    from huggingface_hub import errors, try_to_load_from_cache

    if any(isinstance(try_to_load_from_cache(repo, name, revision=commit), str) for name in names):
        return True
    with explaining(repo, commit), suppress(httpx2.TransportError, errors.OfflineModeIsEnabled):
        for name in names:
            with _if_present():
                return bool(_head(repo, commit, name))
    return False


@cache
def weights_size(repo: str, revision: str) -> int:
    """In bytes. A HEAD request for weights also proves access, and mirrors allow it where they refuse the API."""
    from huggingface_hub import hf_hub_download

    if CheckpointPart(source := Repository(repo=repo, revision=revision), file_layout.WEIGHTS).is_cached():
        return sum(file.stat().st_size for file in file_layout.weight_files(source.fetch(cached_only=True)))
    with explaining(repo, revision):
        for name in file_layout.WEIGHTS:
            with _if_present():
                if not name.endswith(".json"):
                    return _head(repo, revision, name).size or 0
                index = hf_hub_download(repo, name, revision=revision, etag_timeout=SECONDS)
                return int(file_layout.read_json(Path(str(index)))["metadata"]["total_size"])
    raise CannotRunError(f"{repo} has no weights that transformers loads. Use a checkpoint that has.")


def download(spec: ModelSpec) -> None:
    for part in (part for part in spec.parts() if not (part.source.is_folder or part.is_cached())):
        repo = part.source.repo
        try:
            with explaining(repo, part.source.revision):
                part.source.fetch(part.weights)
        except (RuntimeError, ConnectionError) as error:  # Xet, the Hub's storage, raises bare ones.
            raise CannotRunError(f"The download of {repo} broke off ({one_line(error)}). {RESUME}") from None
        if not part.is_cached():  # If the Hub will not list the files, its library returns the few that are cached.
            raise CannotRunError(f"The Hub did not give all the files of {repo}. {RESUME}")
