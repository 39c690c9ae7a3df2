"""Runs each line of its input through redis-py's cluster client, and writes the reply as RESP."""

import shlex
import sys

import redis


def resp(reply):
    if reply is None:
        return b"$-1\r\n"
    if isinstance(reply, int):
        return b":%d\r\n" % reply
    if isinstance(reply, bytes):
        return b"$%d\r\n%b\r\n" % (len(reply), reply)
    return b"*%d\r\n" % len(reply) + b"".join(map(resp, reply))


cluster = redis.RedisCluster.from_url(sys.argv[1], protocol=2)
for line in sys.stdin:
    try:
        answer = resp(cluster.execute_command(*shlex.split(line)))
    except (redis.ResponseError, redis.exceptions.ClusterError) as error:
        answer = f"-ERR {error}\r\n".encode()
    sys.stdout.buffer.write(answer)
    sys.stdout.buffer.flush()
