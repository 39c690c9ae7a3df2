"""Writes the list of methods and results at the end of the Python client's manual."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import get_type_hints

import weir_client
from weir_client import results

PAGE = Path(__file__).parents[1] / "docs/reference/python.md"
START = "```text\n"
CLASSES = {"weir": weir_client.Weir, "hold": weir_client.Hold, "site": weir_client.Prefetch}
# These are generic over the two styles.
RESULTS = {"from_url": "Weir", "hold": "Hold", "prefetch": "Prefetch", "limit": "a decorator"}


def line_for(owner: str, name: str, signature: inspect.Signature) -> str:
    parameters = [it for it in signature.parameters.values() if it.name != "self"]
    plain = inspect.Signature([it.replace(annotation=it.empty) for it in parameters])
    result = re.sub(r"[\w.]+\.", "", inspect.formatannotation(signature.return_annotation))
    return f"{'Weir' if name == 'from_url' else owner}.{name}{plain} -> {RESULTS.get(name, result)}"


def lines() -> Iterator[str]:
    for owner, kind in CLASSES.items():
        for name, method in inspect.getmembers(kind, inspect.isroutine):
            if not name.startswith("_"):
                yield line_for(owner, name, inspect.signature(method))
    yield ""
    for name, kind in inspect.getmembers(results, inspect.isclass):
        if kind.__module__ == results.__name__:
            properties = inspect.getmembers(kind, lambda member: isinstance(member, property))
            yield f"{name}: {', '.join([*get_type_hints(kind), *dict(properties)])}"


def page() -> str:
    before, _, _ = PAGE.read_text().rpartition(START)
    return before + START + "".join(f"{line}\n" for line in lines()) + "```\n"


if __name__ == "__main__":
    PAGE.write_text(page())
