"""How long the Hub asks its callers to wait."""

from http import HTTPStatus
from typing import Any

from ppml_hf.storage.locations import hub_reason

HOUR = 3600  # seconds: the longest window of the Hub's limits, which is that of commits
HOURLY_CAP_PAUSE = HOUR // 4


def response_of(error: BaseException) -> Any:
    """The HTTP response behind an error, or None. The Hub's client wraps some errors in others."""
    return getattr(error, "response", getattr(error.__cause__, "response", None))


def status_of(error: BaseException) -> int | None:
    return getattr(response_of(error), "status_code", None)


def is_rate_limit(error: BaseException) -> bool:
    return status_of(error) == HTTPStatus.TOO_MANY_REQUESTS


def asked_wait(error: BaseException) -> int | None:
    """The seconds that the server wants to be left alone for, or None where it does not say."""
    if status_of(error) is None:
        return None
    from huggingface_hub.utils import parse_ratelimit_headers

    headers = response_of(error).headers
    calls = parse_ratelimit_headers(headers)  # every response has these, whichever limit it met
    if is_rate_limit(error) and calls and calls.remaining == 0:
        return min(calls.reset_in_seconds, HOUR) + 1  # the header rounds down
    if (retry_after := headers.get("Retry-After", "")).isdecimal():
        return min(int(retry_after), HOUR)
    if is_rate_limit(error) and "hour" in hub_reason(error):  # the cap on commits is told in words alone
        return HOURLY_CAP_PAUSE
    return None
