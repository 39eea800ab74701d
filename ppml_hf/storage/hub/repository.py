"""Reaching a Hub repository: who may see it, waiting out a rate limit, and the Hub's reasons for a refusal."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from huggingface_hub import HfApi, errors, get_token
from huggingface_hub.utils import validate_repo_id

from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say, warn
from ppml_hf.storage.hub.limits import asked_wait, is_rate_limit, status_of
from ppml_hf.storage.locations import hub_reason

Answer = TypeVar("Answer")
RETRIES = 5  # so many of the pauses for a cap on commits outlast its hour
AGAIN = "run the command again. It goes on where it stopped."
REMEDIES = {
    401: "The Hub does not accept your login. Run `hf auth login`, then this command again.",
    402: "This needs a paid plan on the Hub, for you or for the organization.",
    403: "Check that your token may write to this namespace, and that its storage quota is not used up.",
    412: "Someone else changed the repository meanwhile. Look at it, and then run the command again.",
    404: "The repository was deleted meanwhile, or your login may no longer see it. Look at it on the Hub.",
    429: f"The Hub limits how often it is called. Wait a while, and {AGAIN}",
}


def ask(repo_id: str, call: Callable[[], Answer], attempt: int = 0) -> Answer:
    """The result of a call to the Hub, which is repeated where the Hub asks to wait."""
    try:
        return call()
    except PpmlError:
        raise
    except Exception as error:  # the client wraps its transport's errors in several ways
        if not is_rate_limit(error) or attempt == RETRIES:
            raise _refusal(repo_id, error) from None
        asked = asked_wait(error)
    seconds = 2**attempt if asked is None else asked
    say(f"The Hub limits how often it is called. Trying again in {seconds} s.")
    time.sleep(seconds)
    return ask(repo_id, call, attempt + 1)


def _refusal(repo_id: str, error: Exception) -> PpmlError:
    if status := status_of(error):
        outcome, remedy = "was refused by the Hub", REMEDIES.get(status, f"Then {AGAIN}")
    else:
        outcome, remedy = "did not finish", f"Check the network and {AGAIN}"
    reason = hub_reason(error if hasattr(error, "response") else error.__cause__ or error)
    return PpmlError(f"The upload to {repo_id} {outcome}: {reason}\n{remedy}")


def is_hidden(info: Any) -> bool:
    """Whether strangers cannot read a repository's files. A protected Space shows them its app alone."""
    return bool(info.private) or getattr(info, "visibility", None) == "protected"


def occupied(repo_id: str, names: list[str]) -> PpmlError:
    return PpmlError(
        f"{repo_id} already holds other content ({listing(names, 3)}); nothing was sent. Choose another name, or pass "
        f"{argument('overwrite', True)} to replace it. Replaced files remain in the repository's history."
    )


def open_repository(
    repo_id: str, repo_type: str, public: bool, token: str | None = None, overwrite: bool = False
) -> str:
    """Create the repository where it is missing, make sure of who can see it, and return its full id.

    Without `overwrite`, one that holds weights is refused, so that a training run learns of it before it starts.
    """
    try:
        validate_repo_id(repo_id)
    except errors.HFValidationError:
        raise PpmlError(f"{repo_id!r} is no repository id. It looks like name/dataset.") from None
    if not (token or get_token()):
        raise PpmlError("You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN.")
    api, sdk = HfApi(token=token), "gradio" if repo_type == "space" else None
    repo_id = ask(
        repo_id, lambda: api.create_repo(repo_id, repo_type=repo_type, private=not public, exist_ok=True, space_sdk=sdk)
    ).repo_id
    info: Any = ask(repo_id, lambda: api.repo_info(repo_id, repo_type=repo_type))  # `private` counts only for a new one
    hidden = is_hidden(info)
    if not hidden and not public:
        raise PpmlError(
            f"{repo_id} is already public. Choose another name, or pass {argument('public', True)}; nothing was sent."
        )
    if hidden and public:
        warn(f"{repo_id} exists and stays private, as its history may hold more than this upload. See its settings.")
    weights = [file.rfilename for file in info.siblings or () if file.rfilename.endswith((".safetensors", ".skops"))]
    if weights and not overwrite:
        raise occupied(repo_id, weights)
    return repo_id
