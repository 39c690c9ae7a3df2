"""Keys made from text that users control."""

from hashlib import sha256
from urllib.parse import quote

Key = str | bytes
LONGEST_PART = 200


def key_for(prefix: str, *parts: str | bytes | int) -> str:
    """Joins your `prefix` and users' `parts` with colons.

    A part is percent-encoded, so it can't choose a hash tag or pose as two parts. A long one is
    replaced by its hash.
    """
    return ":".join([prefix, *map(escaped, parts)])


def bytes_of(part: str | bytes | int) -> bytes:
    if not isinstance(part, str | bytes | int):
        raise TypeError(f"a part of a key must be str, bytes or int, not {type(part).__name__}")
    return part if isinstance(part, bytes) else str(part).encode(errors="surrogatepass")


def escaped(part: str | bytes | int) -> str:
    raw = bytes_of(part)
    text = quote(raw, safe="/@")
    return text if len(text) <= LONGEST_PART else f"#{sha256(raw).hexdigest()}"


def hashed(secret: str | bytes | int) -> str:
    """Stands for a secret in a key, which administrators and statistics can see."""
    return sha256(bytes_of(secret)).hexdigest()[:32]


def as_bytes(key: Key) -> bytes:
    if isinstance(key, str):
        return key.encode()
    if isinstance(key, bytes):
        return key
    raise TypeError(f"a key must be str or bytes, not {type(key).__name__}")
