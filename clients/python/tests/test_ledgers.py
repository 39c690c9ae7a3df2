"""Two of the larger examples on a cluster. Each test keeps a ledger of what its callers were told,
and compares it with the servers' counts, which it reads without the client."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from conftest import PATIENT
from servers import Cluster, eventually
from weir_client import Refused, Weir


def written(node):
    return node.redis.info("replication")["master_repl_offset"]


def test_the_sale_loses_and_oversells_nothing_when_a_failover_drops_writes(load, start):
    cluster = Cluster(start)
    doomed = cluster.owner("{sale}")
    heir = cluster.add_replica(doomed)
    sale = load("flash_sale", cluster.url)
    stock = {"hat": 60, "mug": 40, "shirt": 20}
    sale.open_sale(stock)
    paid, still_open, answers, is_over = [], [], [], threading.Event()

    def shop(seed):
        dice = random.Random(seed)
        while not is_over.is_set():
            cart = sale.Cart(f"buyer{dice.randrange(60)}")
            for _ in range(3):
                wanted = {item: dice.randrange(3) for item in dice.sample(list(stock), 2)}
                answers.append(cart.edit(**wanted))
            fate = dice.random()
            if cart.items and fate < 0.5:
                assert cart.pay() == "bought"
                paid.append(cart)
            elif cart.items and fate < 0.6:
                still_open.append(cart)
            else:
                cart.leave()

    with sale.weir, ThreadPoolExecutor(6) as pool:
        shoppers = [pool.submit(shop, seed) for seed in range(6)]
        try:
            eventually(lambda: len(paid) >= 8)
            # The replica is cut off, so the primary takes writes that die with it.
            heir.call("CONFIG", "SET", "masterauth", "wrong")
            doomed.call("CLIENT", "KILL", "TYPE", "replica")
            eventually(lambda: not heir.follows_its_primary())
            eventually(lambda: written(doomed) > written(heir) + 2000)
            doomed.kill()
            heir.call("CONFIG", "SET", "masterauth", "")
            heir.call("CLUSTER", "FAILOVER", "TAKEOVER")
            paid_before, answered_before = len(paid), len(answers)
            doomed.start()  # It comes back empty, as the new replica.
            eventually(lambda: len(answers) > answered_before + 500, 60)
        finally:
            is_over.set()
        for shopper in shoppers:
            shopper.result()

    assert len(paid) > paid_before
    assert set(answers) == {"held", "not enough left", "too many for one buyer"}
    for item, units in stock.items():
        sold, held = (sum(it.items.get(item, 0) for it in carts) for carts in (paid, still_open))
        levels = heir.call("CL.STOCK", sale.STOCK[item], "ADD", 0)[1:4]
        assert levels == [units - sold - held, held, sold] and sold + held <= units
    by_buyer = Counter()
    for cart in paid + still_open:
        by_buyer[cart.buyer] += sum(cart.items.values())
    for buyer in (f"buyer{number}" for number in range(60)):
        assert heir.used(f"{{sale}}:buyer:{buyer}") == by_buyer[buyer] <= 4


def test_the_token_proxy_charges_for_each_token_that_was_sent(load, cluster):
    proxy, sent, endings = load("token_proxy", cluster.url), Counter(), Counter()
    proxy.RATE = "sliding 20000/1h"  # No token leaves the window while the test runs.
    wallets = {"poor": 0, "modest": 4_000, "rich": 50_000, "greedy": 2_500, "crowd": 6_000}
    lock = threading.Lock()

    def model(dice, pieces, breaks):
        for _ in range(dice.randrange(*pieces)):
            tokens = dice.choice([40, 130, 310, 310, 1200])
            yield "x" * tokens, tokens
        if breaks:
            raise ConnectionError

    def ask(team, seed, pieces=(1, 10)):
        dice, read, ending = random.Random(f"{team} {seed}"), 0, "whole"
        try:
            with closing(proxy.stream(team, model(dice, pieces, breaks=seed % 3 == 0))) as texts:
                for text in texts:
                    read += len(text)
                    if seed % 3 == 1 and read > seed * 200:
                        ending = "abandoned"
                        break
        except Refused:
            ending = "cut off" if read else "refused"
        except ConnectionError:
            ending = "broken"
        with lock:
            sent[team] += read
            endings[ending, read > proxy.STEP] += 1

    with Weir.from_url(cluster.url, timeout=PATIENT) as proxy.weir, ThreadPoolExecutor(4) as pool:
        for team, tokens in [*wallets.items()] * 2:
            assert proxy.top_up(team, tokens, "payment")
        for team in ["poor", "modest", "rich"]:
            for seed in range(30):
                ask(team, seed)
        ask("greedy", 2, pieces=(999, 1000))
        list(pool.map(ask, ["crowd"] * 40, range(40)))

    assert all(endings[it, True] for it in ["whole", "abandoned", "cut off", "broken"]), endings
    assert endings["refused", False]
    for team, wallet in wallets.items():
        keys = [proxy.key(team, name) for name in ["rate", "slots", "plan", "wallet"]]
        rate, slots, plan, paid = map(cluster.used, keys)
        assert (rate, slots, plan + paid) == (sent[team], 0, sent[team])
        assert plan <= 5_000 and paid <= wallet
        assert cluster.owner(keys[3]).call("CL.PEEK", keys[3], "total 0")[2] == wallet - paid
        assert all(cluster.owner(key).call("CL.HOLDS", key)[1] == [] for key in keys)
        if team != "crowd":  # There, one answer may hold the allowance while another pays.
            assert plan == min(sent[team], 5_000)
            assert 0 <= min(5_000 + wallet, 20_000) - sent[team] < proxy.STEP + 1200


def test_the_token_proxy_starts_no_answer_in_an_outage(load, server):
    server.kill()
    proxy = load("token_proxy", server.url)
    with proxy.weir, pytest.raises(Refused, match="unavailable"):
        next(proxy.stream("ada", [("word", 1)]))
