"""The client can send every option of every command that the module lists."""

import inspect
import runpy

import pytest
import redis

from servers import ROOT
from weir_client import FOREVER, REST, Weir

# Times are in seconds, with fractions, so `ttl` always goes out as PX. PACKED has what DETAIL has.
SAID_ANOTHER_WAY = {("CL.INCR", "EX"), ("CL.DECR", "EX"), ("CL.MINCR", "EX")}
SAID_ANOTHER_WAY |= {
    (f"CL.{it}", "DETAIL") for it in ["TAKE", "MTAKE", "PEEK", "MPEEK", "GIVEBACK"]
}
FOR_PEOPLE = {("CL.POLICY", "HELP"), ("CL.STATS", "HOUR"), ("CL.TOP", "HOUR")}


def use_every_option(weir):
    pair, terms = {"a": "9/s", "b": "9/s"}, {"hold": 60, "keep": 60}
    for number, keys in enumerate([("k", "9/s"), (pair,)]):
        weir.take(*keys, cost=2, force=True, id=f"id{number}", **terms)
        weir.take(*keys, cost=1, amend=True, id=f"id{number}", **terms)
        weir.take(*keys, leave=1, block=1, priority=1, tenant="t", weight=2)
        weir.peek(*keys, cost=2, leave="5%")
    chain, shared = {"plan": "9/s", "wallet": "total 9"}, {"plan": 10, "wallet": REST}
    weir.peek(chain, cost=shared)
    weir.take(chain, cost=shared, id="chain", hold=60)
    weir.settle(chain, "chain", shared)
    weir.refund(chain, "chain", shared)
    weir.take("k", "9/s", partial=True)
    assert weir.give_back("k", "9/s", 1).granted == 1
    weir.book("k", "9/s", 1)
    weir.drain("k", "9/s", leave=1)
    weir.throttle("old", 1, 1, 1)
    steps = {"saturate": True, "if_equal": 1, "ttl": 60, "big": True}
    weir.incr("n", maximum=9, initial=1, **steps)
    weir.decr("n", minimum=0, initial=1, **steps)
    weir.incr("n", must_exist=True)
    weir.decr("n", must_exist=True)
    weir.incr_all({"n": (1, None)}, must_exist=True, ttl=60)
    weir.renew("k", "id0", 60)
    weir.settle("k", "id0", 1)
    weir.refund("k", "id0")
    weir.release(pair, "id1")
    weir.id_status("k", "id0")
    weir.holds("k", after=b"0", count=1)
    weir.set_stock("seats", 1, only_if_new=True)
    weir.add_stock("seats", 1, id="truck", keep=60)
    weir.suspend("k", FOREVER)
    weir.resume("k")
    weir.set_override("k", "1/s", duration=60)
    weir.delete_override("k")
    weir.credit("purse", "wallet", 1, id="paid", keep=60, expires=60)
    weir.reset("k")
    weir.info("k")
    weir.set_policy("own", "1/s")
    weir.policy("own")
    weir.policies()
    weir.delete_policy("own")
    weir.share("shared", "1/s")
    weir.unshare("shared")
    weir.stats()
    weir.refusals()
    weir.reset_stats()
    for figure in ["refusals", "units", "shadowed"]:
        weir.top(by=figure)


def pairs(flat):
    return dict(zip(flat[::2], flat[1::2], strict=True))


def keywords_in(flat):
    """Those of a command, a subcommand or an argument, as COMMAND DOCS describes it."""
    fields = pairs(flat)
    if "token" in fields:
        yield fields["token"].upper()
    for argument in fields.get("arguments", []):
        yield from keywords_in(argument)
    for name, subcommand in pairs(fields.get("subcommands", [])).items():
        yield name.partition("|")[2].upper()
        yield from keywords_in(subcommand)


def test_every_keyword_of_every_command_reaches_the_server(server):
    if server.redis.info("server")["redis_version"].startswith("6."):
        pytest.skip("COMMAND DOCS came with Redis 7.0")
    connection = redis.Connection("127.0.0.1", server.port, decode_responses=True, protocol=2)
    connection.send_command("COMMAND", "DOCS")
    listed = {
        (name.upper(), word)
        for name, docs in pairs(connection.read_response()).items()
        if name.upper().startswith("CL.")
        for word in [name.upper(), *keywords_in(docs)]
    }
    connection.disconnect()
    assert {("CL.CREDIT", "KEEP"), ("CL.POLICY", "LIST"), ("CL.TOP", "SHADOWED")} < listed

    server.call("CONFIG", "SET", "slowlog-log-slower-than", 0)
    with Weir.from_url(server.url, timeout=20) as weir:
        use_every_option(weir)
    commands = [
        entry["command"].decode().upper().split() for entry in server.redis.slowlog_get(128)
    ]
    sent = {(words[0], word) for words in commands for word in words}
    assert listed - sent == SAID_ANOTHER_WAY | FOR_PEOPLE


@pytest.mark.parametrize(
    ("method", "left_out"),
    [
        ("hold", {"hold", "amend"}),
        ("book", {"partial", "force", "amend", "leave", "block", "priority", "tenant", "weight"}),
    ],
)
def test_the_other_forms_of_a_take_have_its_options(method, left_out):
    """A hold's HOLD is its `ttl` and its AMEND a method. None of the others goes with MAXWAIT."""
    take, other = (set(inspect.signature(getattr(Weir, it)).parameters) for it in ["take", method])
    assert take - other == left_out


def test_the_manual_lists_the_methods_as_they_are():
    reference = runpy.run_path(str(ROOT / "scripts/python_reference.py"))
    assert reference["PAGE"].read_text() == reference["page"](), "run scripts/python_reference.py"
