"""Tell URLs from paths, and keep an address's secrets out of whatever goes wrong with it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from fitline.exceptions import DataError, FitlineError
from fitline.request.redaction import login_of, redacted, without_secrets


def is_url(text: str) -> bool:
    """Whether fsspec, and not the operating system, must open this."""
    return bool(re.match(r"(\w+::)*[A-Za-z][\w+.-]+://", text)) and not text.startswith("file://")


def local_path(text: str) -> str | None:
    """The path on this machine that is read, also as file://…, sqlite:///… or zip://…::path."""
    if text.startswith("sqlite:///"):
        return text.removeprefix("sqlite:///")
    if text.startswith("file://"):
        path = text.removeprefix("file://").removeprefix("localhost")
        return path if os.path.exists(path) else unquote(path)
    if not is_url(text):
        return os.path.expanduser(text)
    archive = re.match(r"(?:zip|tar)://.*?::(.*)", text)
    return local_path(archive[1]) if archive else None


def require_local(path: object, what: str) -> None:
    """Only data is read from a URL. The usual "no such file" would quote its secrets."""
    if isinstance(path, str) and is_url(path):
        raise FitlineError(f"{what} must be a file on this machine, not {redacted(path)}.")


def require_escaped_login(address: str, marks: str = "/?#") -> None:
    """Otherwise a part of the password would be taken for the host, and sent to a name server."""
    login = login_of(address.rpartition("::")[2])
    if ":" in login and not re.match(r"[^:]*:\d+\?", login) and set(marks) & set(login):
        raise DataError(
            f"The password in {redacted(address)} must be percent-encoded: write %2F for /, "
            "%3F for ?, %23 for # and %40 for @."
        )


@contextmanager
def discreetly(address: str, failure: str) -> Iterator[None]:
    """Turn a backend's error into a refusal that neither quotes a secret nor links to one."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, FitlineError):
            refusal = DataError(str(error))
        else:
            refusal = DataError(f"{failure}: {without_secrets(_reason(error), address)}.")
        try:
            raise refusal from None
        finally:
            refusal.__context__ = None  # `from None` only hides it from tracebacks


def _reason(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError):
        # fsspec reports any failure to reach a web page in this way.
        return _reason(error.__cause__) if error.__cause__ else "not found"
    if hasattr(error, "status") and hasattr(error, "message"):
        return f"the server answered {error.status} {error.message}"
    return str(error).strip().rstrip(".") or type(error).__name__
