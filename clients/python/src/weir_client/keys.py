"""Keys made from text that users control."""

from . import _native

Key = str | bytes


def key_for(prefix: str, *parts: str | bytes | int) -> str:
    """Joins your `prefix` and users' `parts` with colons.

    A part is percent-encoded, so it can't choose a hash tag or pose as two parts. A long one is
    replaced by its hash.
    """
    return _native.key_for(prefix, [bytes_of(part) for part in parts])


def bytes_of(part: str | bytes | int) -> bytes:
    if not isinstance(part, str | bytes | int):
        raise TypeError(f"a part of a key must be str, bytes or int, not {type(part).__name__}")
    return part if isinstance(part, bytes) else str(part).encode(errors="surrogatepass")


def hashed(secret: str | bytes | int) -> str:
    """Stands for a secret in a key, which administrators and statistics can see."""
    return _native.hashed(bytes_of(secret))


def as_bytes(key: object) -> bytes:
    if isinstance(key, str):
        return key.encode()
    if isinstance(key, bytes):
        return key
    raise TypeError(f"a key must be str or bytes, not {type(key).__name__}")
