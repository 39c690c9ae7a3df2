"""`Decision.crossed` tells one caller, and never a second, that a share of a quota is used."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from weir_client import REST


def crossings(decisions, share=0.8):
    return [number for number, it in enumerate(decisions, 1) if it.crossed(share)]


def test_one_of_many_concurrent_callers_crosses_each_share(weir):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: weir.take("k", "fixed 100/1d"), range(120)))
    for share, used in [(0.07, 7), (0.555, 56), (0.8, 80), (1, 100)]:
        assert [100 - it.remaining for it in answers if it.crossed(share)] == [used]


@pytest.mark.parametrize(
    "limit",
    [
        "total 20",
        "fixed 16/1h and fixed 20/1d",
        "fixed 20/1d and sliding 16/1h lockout=1h",
        "fixed 20/1d and fixed 10/1w shadow",
    ],
)
def test_the_quota_is_the_longest_enforced_rule(weir, limit):
    assert crossings(weir.take("k", limit, cost=4) for _ in range(7)) == [4]


def test_a_call_that_charged_nothing_crosses_nothing(connect, server):
    weir = connect(server.url, on_error="local", local_share=1)
    terms = {"cost": 8, "id": "x"}
    assert crossings(weir.take("k", "fixed 10/1d", **terms) for _ in range(2)) == [1]
    answers = [weir.peek("k", "fixed 10/1d"), weir.take("k", "fixed 10/1d", cost=8)]
    answers += [weir.take("k", "fixed 10/1d", cost=0), weir.take("off", "off", cost=99)]
    answers.append(weir.take("trial", "fixed 10/1d shadow", cost=9))
    server.kill()
    answers.append(weir.take("new", "fixed 10/1d", cost=9))
    assert answers[-1] and answers[-1].degraded and crossings(answers) == []


def test_a_debt_does_not_cross_again(weir):
    assert crossings(weir.take("k", "total 10", cost=4, force=True) for _ in range(5)) == [2]
    assert crossings(weir.book("b", "10/1h", 9000, cost=4) for _ in range(5)) == [2]
    assert crossings(weir.take("p", "total 10", cost=7, partial=True) for _ in range(3)) == [2]


def test_a_suspension_does_not_look_like_use(weir):
    weir.suspend("k", 60)
    answers = [weir.take("k", "total 10", cost=3, force=True) for _ in range(2)]
    assert all(answers) and answers[0].rules[0].remaining == 0 and crossings(answers) == []


def test_several_keys(weir):
    limits = {"rate": "total 5", "plan": "total 10", "over": "total unlimited"}
    answers = [weir.take(limits, cost={"plan": 6, "over": REST}) for _ in range(6)]
    assert crossings(answers) == [2, 4]
    assert [it.crossed(0.8, "plan") for it in answers] == [False, True] + [False] * 4
    with pytest.raises(ValueError, match="'other' is not"):
        answers[0].crossed(0.8, "other")
    for share in [0, 80, float("nan")]:
        with pytest.raises(ValueError, match="such as 0.8"):
            answers[0].crossed(share)


@pytest.mark.parametrize("keys", [("k", "total 10"), ({"k": "total 10"},)])
def test_a_growing_hold_crosses_by_what_it_adds(weir, keys):
    with weir.hold(*keys, cost=5) as hold:
        answers = [hold.decision, *map(hold.amend, [7, 9, 9, 10, 8])]
        answers.append(weir.take(*keys, cost=9, id=hold.id, hold=60, amend=True))
    assert crossings(answers) == crossings(pickle.loads(pickle.dumps(answers))) == [3]


def test_one_spender_of_a_prefetched_batch_crosses(weir, server):
    site = weir.prefetch("k", "total 1000", max_age=60)
    answers = [site.take() for _ in range(1000)]
    assert all(answers) and server.calls("cl.take") < 100
    assert all(len(crossings(answers, percent / 100)) == 1 for percent in range(1, 101))
