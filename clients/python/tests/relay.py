"""A TCP relay in front of a test server, which can lose replies."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, server):
        self.replies_to_cut = 0
        """This many of the next replies are lost, each with its connection."""
        self.cuts_start_with = b""
        """The first reply to be cut is one that has this text."""
        self.is_silent = False
        """Replies are lost, and the connections stay open."""
        self.holds_back = b""
        """A request that has this text is passed on only after `let_pass` is set."""
        self.is_holding, self.let_pass = threading.Event(), threading.Event()
        self.delay = 0
        """Each reply is this many seconds on its way."""
        self._connections, self._dropped = [], set()
        self._port = server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def drop_connections_silently(self):
        """As a NAT does that forgets them. New connections work."""
        self._dropped.update(self._connections)

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._port))
                self._connections += [client, server]
                for ends in [(client, server, False), (server, client, True)]:
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, carries_replies):
        with suppress(OSError):
            while data := source.recv(65536):
                if source in self._dropped:
                    continue
                if carries_replies:
                    time.sleep(self.delay)
                if carries_replies and self.replies_to_cut and self.cuts_start_with in data:
                    self.cuts_start_with = b""
                    self.replies_to_cut -= 1
                    break
                if not carries_replies and self.holds_back and self.holds_back in data:
                    self.is_holding.set()
                    self.let_pass.wait()
                if not (carries_replies and self.is_silent):
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
