"""The table behind remembered refusals and local limits."""

from weir_client.recent import MOST_ENTRIES, Recent


def test_it_is_bounded_and_keeps_what_was_stored_last():
    table = Recent()
    for number in range(3 * MOST_ENTRIES):
        table.put(f"key {number}", number)
        table.put("busy", number)
    assert len(table) == MOST_ENTRIES
    assert table.get("key 0") is None
    assert table.get("busy") == table.get(f"key {number}") == number
