"""The reader of replies, on a real server's bytes however they are cut."""

import socket

import pytest
import redis

from weir_client.transport.resp import ReplyReader

TEXTS = [b"", b"\r", b"\n", b"\r\n", b"a\r\n\r\n:1\r", b"*2\r\n\xff"]


def test_replies_read_the_same_in_pieces_of_any_size(server):
    commands = [("ECHO", text) for text in TEXTS]
    commands += [("GET", "absent"), ("EVAL", "return {-7, {}, {{'x'}, false}}", 0), ("QUIT",)]
    commands.insert(0, ("CL.TAKE", "k", "bad"))
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"".join(redis.Connection().pack_commands(commands)))
        stream = b"".join(iter(lambda: connection.recv(4096), b""))

    for size in range(1, len(stream) + 1):
        reader = ReplyReader()
        pieces = [stream[start : start + size] for start in range(0, len(stream), size)]
        error, *replies = [reply for piece in pieces for reply in reader.feed(piece)]
        assert isinstance(error, redis.ResponseError) and "bad limit" in str(error)
        assert replies == [*TEXTS, None, [-7, [], [[b"x"], None]], b"OK"]


@pytest.mark.parametrize("data", [b"", b"\r\n", b"HTTP/1.1 400 Bad Request\r\n", b"%1\r\n"])
def test_anything_else_ends_the_connection(data):
    with pytest.raises(redis.ConnectionError):
        ReplyReader().feed(data)
