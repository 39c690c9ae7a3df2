"""The obvious use gives the right result, in every store."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from werkzeug.test import Client

import weir_client
from servers import eventually
from weir_client import FOREVER, REST, AsyncWeir, CommandError, Refused, Weir, wsgi


@pytest.fixture(params=["module", "no module", "memory"])
def store(request, start):
    """The arguments of `from_url`."""
    if request.param == "memory":
        return {"url": "memory://"}
    has_module = request.param == "module"
    return {"url": start(module=has_module).url, "module": has_module, "timeout": 20}


@pytest.fixture
def weir(store):
    with Weir.from_url(**store) as weir:
        yield weir


def used(weir, key):
    return info.used if (info := weir.info(key)) else 0


def test_callers_wait_on_empty_stock_until_it_is_restocked(weir):
    weir.set_stock("seats", 0)
    with ThreadPoolExecutor(30) as pool:
        buyers = [pool.submit(weir.take, "seats", "stock", block=30) for _ in range(30)]
        assert not weir.take("pause", "total 0", block=0.3)
        assert not any(it.done() for it in buyers)
        weir.add_stock("seats", 30)
        assert all(it.result() for it in buyers)


def test_the_rule_that_keeps_a_caller_waiting_longest_has_refused(weir):
    assert weir.take("k", "10/m and 12/d", cost=10)
    assert weir.take("k", "10/m and 12/d", cost=5).refused_by.text == "gcra 12/1d"


def test_a_crossing_does_not_depend_on_the_order_of_rules(weir):
    rules = ["fixed 1000/1h", "sliding 100/1h"]
    for key, order in [("a", rules), ("b", rules[::-1])]:
        assert weir.take(key, " and ".join(order), cost=90).crossed(0.8)


def test_a_local_share_is_exact_and_needs_no_earlier_call(server):
    weir = Weir.from_url(server.url, on_error="local", local_share=0.29)
    server.kill()
    assert sum(weir.take("k", "100/d").allowed for _ in range(50)) == 29


def test_one_cost_for_requests_and_tokens_is_an_error(weir):
    limits = {"requests": "total 5000", "tokens": "total 9000"}
    with weir.hold(limits, cost={"tokens": 4000}) as hold:
        for mistake in (hold.set_cost, hold.settle):
            with pytest.raises(ValueError, match="give a cost for each key"):
                mistake(1250)
        hold.settle({"tokens": 1250})
    assert [used(weir, key) for key in limits] == [1, 1250]

    assert weir.take(limits, cost={"tokens": 4000}, id="call", hold=60)
    with pytest.raises(CommandError, match="for each key"):
        weir.settle(limits, "call", 1250)


def test_one_cost_settles_a_chain_once(weir):
    weir.credit("wallet", "wallet", 100)
    chain = {"plan": "calendar 10/month", "wallet": "wallet"}
    assert weir.take(chain, cost={"plan": 30, "wallet": REST}, id="call", hold=60)
    assert weir.settle(chain, "call", 25)
    assert (used(weir, "plan"), weir.peek("wallet", "wallet").remaining) == (10, 85)


@pytest.mark.parametrize(("ending", "tokens"), [("cancelled", 4000), ("failed", 0)])
def test_cancelled_work_stays_charged_but_for_stock_and_slots(store, ending, tokens):
    async def main():
        weir, has_begun = AsyncWeir.from_url(**store), asyncio.Event()
        await weir.set_stock("seats", 1)

        async def work():
            limits = {"tokens": "total 9000", "slots": "concurrent 1"}
            async with weir.hold(limits, cost={"tokens": 4000}), weir.hold("seats", "stock"):
                has_begun.set()
                await asyncio.sleep(600 if ending == "cancelled" else 0)
                raise ZeroDivisionError

        task = asyncio.create_task(work())
        await has_begun.wait()
        if ending == "cancelled":
            task.cancel()
        with suppress(asyncio.CancelledError, ZeroDivisionError):
            await task
        infos = [await weir.info(key) for key in ["tokens", "slots", "seats"]]
        return [info.used if info else 0 for info in infos]

    assert asyncio.run(main()) == [tokens, 0, 0]


def test_amending_one_line_of_a_cart_leaves_the_others(weir):
    cart = {"a": "stock", "b": "stock"}
    for item in cart:
        weir.set_stock(item, 10)
    assert weir.take(cart, cost={"a": 4, "b": 1}, id="cart", hold=60)
    assert weir.take(cart, cost={"b": 3}, id="cart", hold=60, amend=True)
    assert [weir.stock(item).held for item in cart] == [4, 3]


def test_a_chain_has_the_sum_of_its_keys(weir):
    chain = {"plan": "calendar 1000/month", "wallet": "wallet"}
    decision = weir.take(chain, cost={"plan": 1, "wallet": REST})
    assert decision.headers()["X-RateLimit-Remaining"] == "999"


def test_a_suspension_needs_a_time(weir):
    with pytest.raises(TypeError, match="FOREVER"):
        weir.suspend("k", None)
    assert weir.suspend("k", 0) == 0 and weir.take("k", "9/s")
    assert weir.suspend("k", FOREVER) is None and weir.take("k", "9/s").reason == "suspended"


def hello(environ, start_response):
    start_response("200 OK", [])
    return [b"hi"]


def passed(app, count, path="/", **headers):
    client = Client(app)
    answers = [client.get(path, headers=headers, environ_base=CALLER) for _ in range(count)]
    return sum(it.status_code == 200 for it in answers)


CALLER = {"REMOTE_ADDR": "192.0.2.1"}


def test_two_middlewares_with_the_default_prefix_count_apart(weir):
    inner = wsgi.RateLimitMiddleware(hello, weir, "1000/d")
    assert passed(wsgi.RateLimitMiddleware(inner, weir, "10/h"), 20) == 10
    assert weir.info(weir_client.address_key("192.0.2.1")).limit == 10


def test_routes_with_named_limits_count_apart_and_an_upgrade_keeps_its_count(weir):
    limits = {"/export": "@export 5/d", "/": "@read 1000/h"}
    app = wsgi.RateLimitMiddleware(hello, weir, lambda request: limits[request.path])
    assert (passed(app, 1, "/export"), passed(app, 4), passed(app, 9, "/export")) == (1, 4, 4)
    limits["/export"] = "@pro_export 8/d"
    assert passed(app, 9, "/export") == 3
    weir.suspend(weir_client.address_key("192.0.2.1"), 60)
    assert passed(app, 1) == 0


@pytest.mark.parametrize(
    ("override", "before", "exports", "reads"),
    [("x2", 0, 10, 20), ("x2", 2, 8, 20), ("x2", 9, 5, 20), ("x0.4", 0, 2, 4), ("off", 9, 30, 30)],
)
def test_a_callers_factor_scales_each_route_that_counts_apart(
    weir, override, before, exports, reads
):
    limits = {"/export": "@export fixed 5/5h", "/": "@read 10/h"}
    app = wsgi.RateLimitMiddleware(hello, weir, lambda request: limits[request.path])
    caller = weir_client.address_key("192.0.2.1")
    passed(app, before, "/export")
    weir.set_override(caller, override)
    assert (passed(app, 30, "/export"), passed(app, 30)) == (exports, reads)
    weir.suspend(caller, 60)
    assert passed(app, 1) == 0
    weir.resume(caller)
    weir.delete_override(caller)
    assert passed(app, 9, "/export") == max(5 - before - exports, 0)


def test_one_middleware_charges_a_seat_and_its_organisation_or_neither(weir):
    app = wsgi.RateLimitMiddleware(
        hello,
        weir,
        "total 5",
        key=lambda request: request.headers.get("X-User"),
        also=lambda request: {weir_client.key_for("org", request.headers["x-ORG"]): "total 7"},
    )
    assert [passed(app, 9, **{"X-User": it, "X-Org": "acme"}) for it in ["ada", "bo"]] == [5, 2]
    assert [used(weir, key) for key in ["http:ada", "http:bo", "org:acme"]] == [5, 2, 7]


def test_also_never_replaces_the_limit_of_a_requests_own_key(weir):
    app = wsgi.RateLimitMiddleware(
        hello,
        weir,
        "total 5",
        key=lambda request: request.headers.get("X-User"),
        also=lambda request: {weir_client.address_key(request.address): "off"},
    )
    assert [passed(app, 9), passed(app, 2, **{"X-User": "ada"})] == [5, 2]
    weir.suspend(weir_client.address_key("192.0.2.1"), 60)
    assert passed(app, 1, **{"X-User": "ada"}) == 0


def test_a_test_moves_the_clock():
    weir = Weir.from_url("memory://", clock=(clock := weir_client.TestClock()))
    assert [weir.take("k", "2/h").allowed for _ in range(3)] == [True, True, False]
    clock.advance(1799.5)
    assert weir.take("k", "2/h").retry_after == 0.5
    clock.advance(0.5)
    assert weir.take("k", "2/h")
    with pytest.raises(ValueError, match="from 0 up"):
        clock.advance(-1)


def test_a_refusal_can_leave_a_worker_process(weir):
    with pytest.raises(Refused) as refusal, weir.hold({"k": "total 1"}, cost=2, id="job"):
        pytest.fail("the block ran")
    copy = pickle.loads(pickle.dumps(refusal.value)).decision
    assert (copy.id, copy.parts["k"].reason, copy.refused_by.text) == ("job", "never", "total 1")


def test_a_credential_provider_is_asked_again_when_its_token_has_changed(connect, server):
    class Tokens:
        token = "first"

        def get_credentials(self):
            return "app", self.token

    server.call("ACL", "SETUSER", "app", "on", ">first", "~*", "+@all")
    weir = connect(server.url, credential_provider=(tokens := Tokens()), on_error="refuse")
    assert weir.take("k", "total 9")
    tokens.token = "second"
    server.call("ACL", "SETUSER", "app", "resetpass", ">second")
    server.call("CLIENT", "KILL", "USER", "app")

    def is_back():
        with suppress(weir_client.Denied):
            return weir.take("k", "total 9")

    assert eventually(is_back).remaining == 7
