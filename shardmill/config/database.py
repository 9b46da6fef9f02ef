"""A database as SOURCE. A URL may hold a password, so no message quotes one as it was given."""

import re

from shardmill.errors import UsageError

_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::\d*)?"
_URL = re.compile(
    rf"postgres(?:ql)?://(?:[^@/]*@)?(?P<place>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?)(?:\?[^@]*)?"
)
_BEFORE_PASSWORD = re.compile(r"postgres(?:ql)?://(?:[^@/:]*:|.*[?&](?:ssl)?password=)")


def is_postgres(source: str) -> bool:
    return source.startswith(("postgresql:", "postgres:"))


def precedes_password(text: str) -> bool:
    return _BEFORE_PASSWORD.fullmatch(text) is not None


def postgres_name(url: str) -> str:
    """The server and the database. Refuses a URL in which part of a password could pass for one."""
    found = _URL.fullmatch(url)
    if not found or re.search(r"\s|%(?![0-9a-fA-F]{2})|%00", url):
        raise UsageError(
            "SOURCE isn't a valid PostgreSQL URL. Percent-encode any @, /, % or space in a name "
            "or a password, or put the password in PGPASSWORD."
        )
    return f"postgresql://{found['place']}"


def check_source(source: str, query: str | None) -> None:
    if is_postgres(source):
        name = postgres_name(source)
        if not query:
            raise UsageError(f"{name} needs a query, such as --query 'SELECT * FROM orders'")
    elif query and re.search(r"://|password *=", source):
        raise UsageError("With --query, SOURCE is a local SQLite file or a postgresql:// URL.")
