"""Waiting for a call of the Rust client: in a thread, in an asyncio task, or in a greenlet."""

import asyncio
import os
import sys
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from ._native import Call, Mailbox

T = TypeVar("T")

mailbox_of_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, Mailbox] = WeakKeyDictionary()
mailbox_of_hub: WeakKeyDictionary[Any, tuple[Mailbox, Any]] = WeakKeyDictionary()
"""For each of gevent's hubs, with the watcher of the mailbox's socket."""
spare_mailboxes: list[Mailbox] = []


def may_block() -> bool:
    """False under gevent, where blocking the thread would stop every greenlet."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey is None or not monkey.is_module_patched("socket")


def keep_a_spare_mailbox() -> None:
    """A flood may have taken every file by the time of the first call."""
    if not spare_mailboxes:
        spare_mailboxes.append(Mailbox())


def new_mailbox() -> Mailbox:
    try:
        return spare_mailboxes.pop()
    except IndexError:
        return Mailbox()


def wait(call: Call[T]) -> T:
    if type(call) is not Call:
        return cast(T, call)
    return call.wait() if may_block() else wait_in_greenlet(call)


async def awaited(call: Call[T]) -> T:
    if type(call) is not Call:
        return cast(T, call)
    loop = asyncio.get_running_loop()
    mailbox = mailbox_of_loop.get(loop)
    if mailbox is None:
        mailbox = mailbox_of_loop[loop] = new_mailbox()
        loop.add_reader(mailbox.fileno(), mailbox.deliver)
    future: asyncio.Future[T] = loop.create_future()
    ticket, is_first = mailbox.post(call, future)
    if is_first:
        loop.call_soon(mailbox.send)
    try:
        return await future
    except BaseException:
        mailbox.cancel(ticket)
        raise


def wait_in_greenlet(call: Call[T]) -> T:
    from gevent import get_hub
    from gevent.event import AsyncResult

    hub = get_hub()
    if hub not in mailbox_of_hub:
        mailbox = new_mailbox()
        mailbox_of_hub[hub] = mailbox, hub.loop.io(mailbox.fileno(), 1)
    mailbox, watcher = mailbox_of_hub[hub]
    # A watcher that stayed on would keep `gevent.wait()` from ever returning.
    if not watcher.active:
        watcher.start(mailbox.deliver)
    future = AsyncResult()
    ticket, _ = mailbox.post(call, future)
    try:
        mailbox.send()
        return cast(T, future.get())
    finally:
        mailbox.cancel(ticket)
        if mailbox.is_idle():
            watcher.stop()


def forget_mailboxes() -> None:
    """A child that read its parent's sockets would take the parent's wake-ups."""
    for _, watcher in mailbox_of_hub.values():
        watcher.stop()
    mailbox_of_hub.clear()
    mailbox_of_loop.clear()
    spare_mailboxes.clear()


os.register_at_fork(after_in_child=forget_mailboxes)
