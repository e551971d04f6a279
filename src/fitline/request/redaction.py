"""Addresses and messages without their passwords, tokens and signed query strings."""

import re
from urllib.parse import unquote

HIDDEN = "***"
_SCHEME = r"[A-Za-z][\w+.-]+:/+"  # pathlib leaves one slash of the two
# A password may hold a slash that was not escaped. Then the colon before it is not a port's.
_LOGIN = r"[^/]*@|(?!\[)[^/:]*:(?!\d*/|:).*@"
_ADDRESS = re.compile(rf"(?P<scheme>{_SCHEME})(?P<login>{_LOGIN})?(?P<rest>.*)", re.DOTALL)
_DATABASE = re.compile(
    r"(?P<scheme>(?:postgres|mysql|mariadb|mssql|oracle)[\w+]*:/+)(?P<login>.*@)?(?P<rest>.*)",
    re.DOTALL | re.IGNORECASE,
)
_KEYWORD = re.compile(r"(?:(?<=\s)|(?<=;)|^)((?:password|pwd)\s*=\s*)(.*)", re.DOTALL | re.I)


def redacted(address: str) -> str:
    """An address with stars for its login and query string. A plain path stays as it is."""
    return _split(address)[0]


def without_secrets(message: str, address: str = "") -> str:
    """Another program's message, which may quote any part of `address`, or other addresses."""
    shown, hidden = _split(address)
    if hidden:
        message = message.replace(address, shown)
    message = re.sub(rf"{_SCHEME}[^\s\"]*[^\s\"'.,:)]", lambda url: redacted(url[0]), message)
    texts = {*hidden, *map(unquote, hidden)}
    words = {word for text in texts for word in re.split(r"[:/@?#&=\s]", text)}
    for secret in sorted((texts | words) - {""}, key=len, reverse=True):
        # A short word is hidden only where it stands alone, or no message could be read.
        pattern = re.escape(secret) if len(secret) > 7 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        message = re.sub(pattern, HIDDEN, message)
    return message


def login_of(address: str) -> str:
    """The user and password before the host, if any."""
    found = _DATABASE.search(address) or _ADDRESS.search(address)
    return (found["login"] or "").removesuffix("@") if found else ""


def _split(address: str) -> tuple[str, list[str]]:
    """What may be shown, and the parts that may not."""
    if "::" in address and re.match(rf"(\w+|{_SCHEME}[^:@?]*)::", address):  # zip://a.csv::s3://…
        first, rest = address.split("::", 1)
        shown, hidden = _split(rest)
        return f"{first}::{shown}", hidden
    found = _DATABASE.search(address) or _ADDRESS.search(address)
    if not found:
        keyword = _KEYWORD.search(address)  # as in "host=db password=…"
        if keyword:
            return address[: keyword.end(1)] + HIDDEN, [keyword[2]]
        return address, []
    start, login, rest = address[: found.end("scheme")], found["login"] or "", found["rest"]
    if "?" in login or "#" in login:  # the @ may belong to a query string
        return start + HIDDEN, [login + rest]
    # In a store, a question mark with no key=value after it is a glob's.
    is_web = found["scheme"].lower().startswith("http")
    query = re.search(r"[?#](.*)" if is_web else r"[?;](.*=.*)", rest, re.DOTALL)
    shown = start + (f"{HIDDEN}@" if login else "")
    shown += rest[: query.start(1)] + HIDDEN if query else rest
    values = [pair.split("=", 1)[-1] for pair in query[1].split("&")] if query else []
    return shown, [secret for secret in (login.removesuffix("@"), *values) if secret]
