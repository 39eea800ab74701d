"""Reaching a Hub repository: who may see it, waiting out a rate limit, and the Hub's reasons for a refusal."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from huggingface_hub import HfApi, errors, get_token
from huggingface_hub.utils import parse_ratelimit_headers, validate_repo_id

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage.locations import hub_reason

Answer = TypeVar("Answer")
RETRIES = 5
MAX_WAIT = 300  # seconds: the Hub counts requests in windows of five minutes
AGAIN = "run the command again. It goes on where it stopped."
REMEDIES = {
    401: "The Hub does not accept your login. Run `hf auth login`, then this command again.",
    402: "This needs a paid plan on the Hub, for you or for the organization.",
    403: "Check that your token may write to this namespace, and that its storage quota is not used up.",
    412: "Someone else changed the repository meanwhile. Look at it, and then run the command again.",
    429: f"The Hub limits how often it is called. Wait a while, and {AGAIN}",
}


def _wait_for(response: Any, attempt: int) -> float:
    if (limit := parse_ratelimit_headers(response.headers)) and not limit.remaining:
        return limit.reset_in_seconds + 1
    asked = response.headers.get("Retry-After", "")
    return int(asked) if asked.isdecimal() else 2**attempt


def ask(repo_id: str, call: Callable[[], Answer], attempt: int = 0) -> Answer:
    """The result of a call to the Hub, which is repeated where the Hub asks to wait."""
    try:
        return call()
    except Exception as error:  # the client wraps its transport's errors in several ways
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        status = getattr(response, "status_code", 0)
        if status != 429 or attempt == RETRIES or (seconds := _wait_for(response, attempt)) > MAX_WAIT + 1:
            remedy = REMEDIES.get(status) or (f"Then {AGAIN}" if status else f"Check the network and {AGAIN}")
            reason = hub_reason(error if hasattr(error, "response") else error.__cause__ or error)
            outcome = "was refused by the Hub" if status else "did not finish"
            raise PpmlError(f"The upload to {repo_id} {outcome}: {reason}\n{remedy}") from None
    say(f"The Hub limits how often it is called. Trying again in {seconds:g} s.")
    time.sleep(seconds)
    return ask(repo_id, call, attempt + 1)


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
    hidden = info.private or getattr(info, "visibility", None) == "protected"  # a Space that shows its app alone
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
