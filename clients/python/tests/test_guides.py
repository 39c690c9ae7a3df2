"""Programs that are taken from the guides, and run as they stand there."""

import re

from servers import ROOT, eventually

# What the guide leaves to its reader. The model sends a word of the prompt at a time, up to "wait".
PROXY_SETUP = """
import asyncio, os
from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from weir_client import AsyncWeir, Refused, key_for

app = FastAPI()
weir = AsyncWeir.from_url(os.environ["REDIS_URL"], timeout=20)

def count_tokens(text):
    return len(text.split())

class model:
    async def stream(prompt, max_tokens):
        for word in prompt.split():
            await asyncio.sleep(600 if word == "wait" else 0)
            yield word + "\\n"
"""


def test_the_token_proxy_charges_what_was_sent_and_refuses_with_a_429(serve, server, tmp_path):
    guide = (ROOT / "docs/guides/token-proxy.md").read_text()
    [program] = re.findall(r"```python\n(.*?)```", guide, re.S)
    (tmp_path / "proxy.py").write_text(PROXY_SETUP + program)
    http = serve("asgi", "proxy:app", server.url, PYTHONPATH=str(tmp_path))

    for customer, prompt, words_read in [("a", "x y", 2), ("b", "x wait", 1), ("c", "wait x", 0)]:
        with http.stream(
            "GET", "/answer", params={"customer": customer, "prompt": prompt}
        ) as reply:
            lines = reply.iter_lines()
            assert [next(lines) for _ in range(words_read)] == prompt.split()[:words_read]
    eventually(lambda: [server.used(f"tokens:{name}") for name in "abc"] == [4, 3, 2])

    server.call("CL.TAKE", "tokens:d", "fixed 90k/h", "COST", 89_000)
    refusal = http.get("/answer", params={"customer": "d", "prompt": "x"})
    assert (refusal.status_code, "retry-after" in refusal.headers) == (429, True)
