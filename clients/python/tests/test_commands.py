"""Each command's method and result."""

import time

import pytest
from pytest import approx

from servers import eventually
from weir_client import FOREVER, AsyncWeir, Rule, Tally, Weir


def about(seconds):
    return approx(seconds, abs=20)


def test_both_clients_have_the_same_methods():
    blocking, awaiting = ({n for n in dir(it) if n[0] != "_"} for it in (Weir, AsyncWeir))
    assert blocking == awaiting
    assert {"take", "hold", "prefetch", "limit"} < blocking


def test_a_take_tells_all_that_the_server_decided(weir):
    first = weir.take("k", "2/h")
    assert first and (first.reason, first.limit, first.remaining) == ("ok", 2, 1)
    assert (first.retry_after, first.reset_after, first.granted) == (0, 1800, 1)
    assert (first.source, first.degraded) == ("inline", False)
    assert first.rules == (Rule(first.rules[0].text, 2, 3600, 1, 1800, 1800),)

    refused = weir.take("k", "2/h", cost=2)
    assert not refused and (refused.reason, refused.retry_after) == ("limited", about(1800))
    assert weir.take("k", "2/h", cost=3).retry_after is None


def test_a_limit_may_have_several_rules(weir):
    decision = weir.take("k", "10/h and fixed 3/d")
    assert [(rule.limit, rule.period) for rule in decision.rules] == [(10, 3600), (3, 86400)]
    assert (decision.limit, decision.remaining) == (3, 2)


def test_the_options_of_a_take(weir, server):
    assert weir.take("k", "total 5", cost=9, partial=True).granted == 5
    assert weir.take("k", "total 5", force=True).reason == "forced"
    assert weir.take("i", "total 5", id="a", keep=1000).reason == "ok"
    assert weir.take("i", "total 5", id="a").reason == "replayed"
    assert weir.id_status("i", "a").time_left == about(1000)
    assert weir.peek("i", "total 5", cost=4) and not weir.peek("i", "total 5", cost=5)
    assert server.used("i") == 1


def test_a_booking_says_how_long_to_sleep(weir):
    assert weir.book("k", "1/h", 0).retry_after == 0
    booked = weir.book("k", "1/h", 4000)
    assert booked and (booked.reason, booked.retry_after) == ("booked", about(3600))
    assert not weir.book("k", "1/h", 4000)


def test_several_keys_are_charged_in_one_call_or_not_at_all(weir, server):
    limits = {"wide": "total 10", "narrow": "fixed 3/h"}
    granted = weir.take(limits, cost={"narrow": 2})
    assert granted and (granted.limit, granted.remaining) == (3, 1)
    refused = weir.take(limits, cost=2)
    assert not refused and refused.retry_after == about(3600)
    assert {key: part.allowed for key, part in refused.parts.items()} == {
        "wide": True,
        "narrow": False,
    }
    assert weir.peek(limits)
    assert (server.used("wide"), server.used("narrow"), server.calls("cl.mtake")) == (1, 2, 2)


def test_an_id_that_only_some_keys_know_is_refused(weir):
    assert weir.take("known", "total 9", id="order")
    refused = weir.take({"known": "total 9", "new": "total 9"}, id="order")
    assert not refused and refused.reason == "conflict"


def test_keys_and_ids_are_any_bytes(weir, server):
    key, id = b"\xff\r\n {a}", b"\x00\r\n\xfe"
    assert weir.take(key, "total 2", id=id, hold=600)
    assert [hold.id for hold in weir.holds(key).holds] == [id]
    assert weir.info(key).fields["next_holds"][0][0] == id
    assert server.redis.keys() == [key]


def test_throttle(weir):
    assert weir.throttle("k", 0, 1, 3600)
    refused = weir.throttle("k", 0, 1, 3600)
    assert not refused and (refused.limit, refused.retry_after) == (1, about(3600))
    assert weir.throttle("k", 0, 1, 3600, 2).reason == "never"


def test_counters(weir):
    first = weir.incr("n", 2, maximum=3, ttl=600)
    assert first and (first.value, first.applied, first.ttl) == (2, 2, 600)
    assert not weir.incr("n", 2, maximum=3)
    assert weir.incr("n", 2, maximum=3, saturate=True).reason == "partial"
    assert weir.decr("n", if_equal=9).reason == "mismatch"
    assert weir.decr("n", 5, minimum=-2).value == weir.info("n").value == -2
    assert weir.decr("absent", must_exist=True).reason == "missing"
    assert weir.incr("huge", 10**30, initial=1, big=True).value == 10**30 + 1

    weir.incr("from", 50)
    assert weir.incr_all({"from": (-80, 0), "to": (80, None)}).reason == "limited"
    moved = weir.incr_all({"from": (-30, 0), "to": (30, None)})
    assert moved and [part.value for part in moved.parts.values()] == [20, 30]


def test_stock_through_a_hold_a_sale_and_a_refund(weir):
    assert weir.stock("seats").reason == "missing"
    assert weir.set_stock("seats", 10) and not weir.set_stock("seats", 99, only_if_new=True)
    assert [weir.add_stock("seats", 2, id="truck").available for _ in range(2)] == [12, 12]
    cart = weir.take("seats", "stock", cost=4, hold=60).id
    assert weir.renew("seats", cart, 900)
    status = weir.id_status("seats", cart)
    assert (status.status, status.units, status.time_left) == ("held", 4, about(900))
    assert weir.settle("seats", cart, 3)
    assert weir.release("seats", cart).reason == "settled"
    assert weir.refund("seats", cart, 1)
    levels = weir.stock("seats")
    assert (levels.available, levels.held, levels.sold) == (11, 0, 1)
    assert weir.id_status("seats", "other") is None


def test_holds_are_listed_in_pages(weir):
    for number in range(5):
        weir.take("pool", "concurrent 9", id=f"job{number}", hold=100 * (number + 1))
    pages = [weir.holds("pool", count=2)]
    while pages[-1].cursor is not None:
        pages.append(weir.holds("pool", after=pages[-1].cursor, count=2))
    assert len(pages) == 3
    assert [hold.id for page in pages for hold in page.holds] == [b"job%d" % n for n in range(5)]


def test_controls(weir):
    assert weir.suspend("k", 600) == about(600)
    assert weir.take("k", "total 2").reason == "suspended"
    assert weir.suspend("k", FOREVER) is None
    assert (weir.resume("k"), weir.resume("k")) == (True, False)

    weir.set_override("k", "total 7", duration=600)
    decision = weir.take("k", "total 2")
    assert (decision.source, decision.limit) == ("override", 7)
    assert (weir.delete_override("k"), weir.delete_override("k")) == (True, False)

    assert [weir.credit("wallet", "total 0", 5, id="paid").limit for _ in range(2)] == [5, 5]
    assert not weir.credit("wallet", "total 0", -6)

    weir.take("spent", "fixed 5/h", cost=2)
    info = weir.info("spent")
    assert (info.type, info.limit, info.used, info.remaining) == ("fixed", 5, 2, 3)
    assert weir.reset("spent") and weir.peek("spent", "fixed 5/h").remaining == 5
    assert weir.delete("wallet") and weir.info("wallet") is None


def test_policies_and_statistics(weir):
    weir.set_policy("api", "total 1")
    assert [weir.take("k", "@api 9/s").allowed for _ in range(3)] == [True, False, False]
    assert weir.policies() == {"api": "total 1"} and weir.policy("api") == "total 1"
    assert weir.stats()["api"] == Tally(allowed=1, refused=2, shadowed=0, units=1)
    assert weir.top() == [(b"k", 2)] and weir.top(by="shadowed") == []
    weir.reset_stats()
    assert weir.top() == []
    assert weir.delete_policy("api") and weir.policy("api") is None


def test_shared_policies(weir):
    weir.share("api", "total 4")
    decision = weir.take("k", "@api 9/s")
    assert (decision.source, decision.limit) == ("shared", 4)
    assert (weir.unshare("api"), weir.unshare("api")) == (True, False)


@pytest.mark.parametrize("remember", [False, True])
def test_a_flood_of_refusals_reaches_the_server_unless_they_are_remembered(
    connect, server, remember
):
    weir = connect(server.url, remember_refusals=remember)
    started = time.monotonic()
    waits = [weir.take("k", "fixed 1/h").retry_after for _ in range(200)]
    assert waits[0] == 0 and waits[1:] == [about(3600)] * 199
    if remember:
        assert server.calls("cl.take") <= 3 + time.monotonic() - started
    else:
        assert server.calls("cl.take") == 200


def test_a_refusal_is_remembered_for_its_wait_or_a_second_and_only_for_the_same_call(
    connect, server
):
    weir = connect(server.url, remember_refusals=True)
    weir.take("short", "fixed 1/300ms")
    time.sleep(weir.take("short", "fixed 1/300ms").retry_after)
    assert weir.take("short", "fixed 1/300ms")

    weir.take("k", "total 3", cost=2, id="first")
    assert not weir.take("k", "total 3", cost=2)
    assert weir.take("k", "total 3", cost=2, id="first") and weir.take("k", "total 3")
    server.call("DEL", "k")
    time.sleep(1)
    assert weir.take("k", "total 3", cost=2)


def test_credit_remembers_its_id_for_as_long_as_it_is_told(weir):
    def repeat(id, keep):
        return weir.credit("wallet", "total 0", 5, id=id, keep=keep).reason

    assert repeat("long", 86_400) == repeat("brief", 0.05) == "ok"
    eventually(lambda: repeat("brief", 0.05) == "ok")
    assert repeat("long", 86_400) == "replayed"


def test_a_refusal_names_its_rule(weir):
    limit = "fixed 2/h and fixed 2/d and fixed 5/w and fixed 1/m shadow"
    assert weir.take("k", limit, cost=2).refused_by is None
    assert weir.take("k", limit).refused_by.text == "fixed 2/1d"
    assert weir.take({"j": "total 1", "k": limit}).refused_by.text == "fixed 2/1d"
    weir.take("login", "9/s and fixed 1/h lockout=1d")
    assert weir.take("login", "9/s and fixed 1/h lockout=1d").refused_by.text.startswith("fixed")
    weir.suspend("k", 60)
    assert weir.take("k", limit).refused_by is None
