"""One TLS context for all of a client's connections, since making one takes 20 ms of CPU."""

import os
import socket
import ssl
from contextlib import suppress
from threading import Lock
from typing import Any

import redis.asyncio

from ..forks import start_in_each_process

FILE_OPTIONS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")


class SharedContext:
    """The context that redis-py makes of the `ssl_` options. It follows renewed certificates."""

    def __init__(self, options: dict[str, Any]) -> None:
        check_certificates(options)
        self._options = options
        self._files = [options[name] for name in FILE_OPTIONS if options.get(name)]
        self._load()
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        self._lock = Lock()

    def get(self) -> ssl.SSLContext:
        # While a renewal is half done, the files don't fit together and the old context stays.
        with self._lock, suppress(OSError):
            if self._change_times() != self._loaded_times:
                self._load()
        return self._context

    def _change_times(self) -> list[int]:
        return [os.stat(file).st_mtime_ns for file in self._files]

    def _load(self) -> None:
        times = self._change_times()
        self._context = redis.asyncio.SSLConnection(**self._options).ssl_context.get()
        self._loaded_times = times

    def wrap(self, plain: socket.socket, host: str, patience: float) -> ssl.SSLSocket:
        """Does the handshake on a blocking socket.

        A timeout on the whole handshake would count this thread's waits for the CPU too, so only
        each wait for the server has one.
        """
        tls = self.get().wrap_socket(plain, server_hostname=host, do_handshake_on_connect=False)
        try:
            while True:
                tls.settimeout(0)
                with suppress(ssl.SSLWantReadError, ssl.SSLWantWriteError):
                    tls.do_handshake()
                    break
                tls.settimeout(patience)
                socket.socket.recv(tls, 1, socket.MSG_PEEK)
        except BaseException:
            tls.close()
            raise
        tls.settimeout(patience)
        return tls


def check_certificates(options: dict[str, Any]) -> None:
    """Names the option whose file is bad, which the error from redis-py would not."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authorities = [options.get(f"ssl_{name}") for name in ("ca_certs", "ca_path", "ca_data")]
    own = [options.get(f"ssl_{name}") for name in ("certfile", "keyfile", "password")]
    try:
        if any(authorities):
            context.load_verify_locations(*authorities)
    except OSError as error:
        raise ValueError(f"ssl_ca_certs or ssl_ca_data can't be used: {error}") from error
    try:
        if own[0]:
            context.load_cert_chain(own[0], own[1], own[2])
    except OSError as error:
        raise ValueError(f"ssl_certfile and ssl_keyfile can't be used: {error}") from error
