"""Holds that grow and shrink, and the cost `rest`."""

import pytest

from servers import eventually
from weir_client import REST, CommandError, HoldLost, Refusals, Unavailable, Usage

FUNDS = {"{t}plan": "fixed 20/1d", "{t}wallet": "total 50"}
PLAN, WALLET = FUNDS


def shares(decision):
    return [part.granted for part in decision.parts.values()]


def test_a_cart_changes_on_all_keys_or_none(weir, server):
    weir.set_stock("hats", 5)
    cart, terms = {"hats": "stock", "buyer": "total 4"}, {"id": "cart", "hold": 60, "amend": True}
    assert shares(weir.take(cart, cost=3, **terms)) == [3, 3]
    assert shares(weir.take(cart, cost=4, **terms)) == [4, 4]
    assert weir.take(cart, cost=4, **terms).reason == "replayed"
    assert not weir.take(cart, cost=5, **terms)
    assert list(map(server.used, cart)) == [4, 4]
    assert weir.take("hats", "stock", cost=0, **terms)
    assert list(map(server.used, cart)) == [0, 4]


def test_a_hold_grows_and_shrinks_and_settles_at_what_it_has(weir, server):
    with weir.hold("k", "total 10", cost=3) as hold:
        assert hold.amend(8).granted == server.used("k") == 8
        assert not hold.amend(11) and server.used("k") == 8
        assert hold.amend(12, force=True).reason == "forced"
        assert hold.amend(5).granted == server.used("k") == 5
        assert not hold.amend(11)
    assert server.used("k") == 5 and weir.id_status("k", hold.id).status == "settled"


def test_an_amendment_leaves_other_keys_and_the_running_cost_alone(weir, server):
    limits = {"a": "total 99", "b": "total 99", "c": "total 99"}
    with weir.hold(limits, cost=5) as hold:
        hold.set_cost({"a": 2})
        assert shares(hold.amend({"a": 10, "b": 7})) == [10, 7]
        assert list(map(server.used, limits)) == [10, 7, 5]
    assert list(map(server.used, limits)) == [2, 7, 5]


def test_a_hold_that_has_ended_does_not_grow(weir, server):
    with pytest.raises(HoldLost, match="released"), weir.hold("k", "total 9") as hold:
        weir.release("k", hold.id)
        hold.amend(2)
    assert hold.lost and server.used("k") == 0
    with pytest.raises(RuntimeError, match="under way"):
        hold.amend(2)


def test_an_amendment_whose_reply_is_lost_counts_once(connect, relay, server):
    with connect(relay.url).hold("k", "total 9", cost=2) as hold:
        relay.replies_to_cut, relay.cuts_start_with = 1, b"total"
        assert hold.amend(6).reason == "replayed"
    assert server.used("k") == 6


def test_an_outage_is_never_taken_for_a_refused_amendment(connect, relay, server):
    weir = connect(relay.url, timeout=1, on_error="allow")
    eventually(lambda: weir.take("k", "total 9", cost=2, id="cart", hold=60))
    relay.is_silent = True
    with pytest.raises(Unavailable) as outage:
        weir.take("k", "total 9", cost=6, id="cart", hold=60, amend=True)
    assert outage.value.may_have_run and outage.value.id == "cart"
    eventually(lambda: server.used("k") == 6)


def test_a_chain_is_taken_settled_and_refunded_in_the_order_of_its_keys(weir, server):
    assert weir.peek(FUNDS, cost={WALLET: REST, PLAN: 70})
    assert not weir.take(FUNDS, cost={WALLET: REST, PLAN: 71})
    assert shares(weir.take(FUNDS, cost={WALLET: " Rest", PLAN: 30}, id="x", hold=60)) == [20, 10]
    assert weir.settle(FUNDS, "x", {WALLET: REST, PLAN: 25})
    assert list(map(server.used, FUNDS)) == [20, 5]
    assert weir.refund(FUNDS, "x", {WALLET: REST, PLAN: 12})
    assert list(map(server.used, FUNDS)) == [12, 0]


@pytest.mark.parametrize(
    ("end", "used"),
    [
        (lambda hold: None, [20, 10]),
        (lambda hold: hold.settle(25), [20, 5]),
        (lambda hold: hold.set_cost({PLAN: 40}), [20, 20]),
        (lambda hold: hold.release(), [0, 0]),
    ],
)
def test_a_hold_on_a_chain_has_one_whole_cost(weir, server, end, used):
    with weir.hold(FUNDS, cost={PLAN: 30, WALLET: REST}) as hold:
        end(hold)
    assert list(map(server.used, FUNDS)) == used


def test_mistakes_are_named_and_charge_nothing(weir, server):
    chain = {PLAN: 30, WALLET: REST}
    for call in [
        lambda: weir.take("k", "1/s", cost=REST),
        lambda: weir.take(FUNDS, cost=REST),
        lambda: weir.take(FUNDS, cost={PLAN: REST}),
        lambda: weir.settle(FUNDS, "x", {WALLET: 1, PLAN: REST}),
    ]:
        with pytest.raises(ValueError, match="follows another"):
            call()
    with pytest.raises(ValueError, match="amend needs"):
        weir.take(PLAN, "1/s", hold=60, amend=True)
    with pytest.raises(CommandError, match="AMEND"):
        weir.take(FUNDS, cost=chain, id="x", hold=60, amend=True)
    with pytest.raises(CommandError, match="BLOCK"):
        weir.take(FUNDS, cost=chain, block=1)
    assert server.call("DBSIZE") == 0
    with weir.hold(FUNDS | {"rate": "total 9"}, cost=chain) as hold:
        for cost in [0, {PLAN: 5}, {WALLET: 5}]:
            with pytest.raises(ValueError, match="can't be amended"):
                hold.amend(cost)
        assert hold.amend({"rate": 3})
    assert list(map(server.used, [*FUNDS, "rate"])) == [20, 10, 3]


@pytest.mark.parametrize("scheme", ["redis+cluster", "redis"])
def test_in_a_cluster_a_chain_or_an_amendment_needs_one_slot(connect, cluster, scheme):
    weir = connect(cluster.url.replace("redis+cluster", scheme))
    apart = {"a": "total 9", "b": "total 9"}
    for call in [
        lambda: weir.take(apart, cost={"b": REST}),
        lambda: weir.take(apart, id="x", hold=60, amend=True),
        lambda: weir.settle(apart, "x", {"a": 1, "b": REST}),
    ]:
        with pytest.raises(ValueError, match="common hash tag"):
            call()
    assert list(map(cluster.used, apart)) == [0, 0]

    limits = {"a": "total 9"} | FUNDS | {"b": "total 9"}
    assert shares(weir.take(limits, cost={PLAN: 30, WALLET: REST})) == [1, 20, 10, 1]
    with weir.hold(apart) as hold:
        assert hold.amend({"b": 4})
    assert list(map(cluster.used, limits)) == [2, 20, 10, 5]


def test_a_chain_in_an_outage(connect, server):
    allowing = connect(server.url, on_error="allow")
    local = connect(server.url, on_error="local", local_share=0.5)
    assert local.peek(FUNDS)
    server.kill()
    cost = {PLAN: 8, WALLET: REST}
    assert shares(allowing.take(FUNDS, cost=cost)) == [8, 0]
    # Half of each key is 10 and 25.
    answers = [local.take(FUNDS, cost=cost) for _ in range(5)]
    assert list(map(shares, answers)) == [[8, 0], [2, 6], [0, 8], [0, 8], [0, 0]]
    assert list(map(bool, answers)) == [True] * 4 + [False]


def test_info_lists_each_rule(weir):
    weir.take("k", "fixed 10/1h and fixed 100/1d", cost=4)
    hour, day = weir.info("k").rules
    assert hour == Usage("fixed 10/1h", 10, 4, 6, pytest.approx(3600, abs=60))
    assert day == Usage("fixed 100/1d", 100, 4, 96, pytest.approx(86400, abs=60))
    weir.incr("n")
    assert weir.info("n").rules == ()


def test_refusals_are_summed_by_reason_over_a_cluster(connect, cluster):
    weir = connect(cluster.url)
    for key in "abc":
        assert [bool(weir.take(key, "@why 1/1h")) for _ in range(3)] == [True, False, False]
        assert not weir.take(key, "@why 1/1h", cost=2)
    assert weir.take("d", "@why 1/1h lockout=1h") and not weir.take("d", "@why 1/1h lockout=1h")
    for key in "ab":
        weir.suspend(key, 60)
        assert not weir.take(key, "@why 1/1h")
    assert weir.refusals()["why"] == Refusals(limited=6, locked=1, suspended=2, other=3)
