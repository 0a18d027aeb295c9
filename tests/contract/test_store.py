from concurrent.futures import ThreadPoolExecutor

import pytest

from tidewheel.engine.ports import DUE, MAX_FIELDS, Key

KEY = Key("dag#orders", "run#1")
# moto does not make a conditional write atomic.
racing = pytest.mark.parametrize("store", ["sqlite", "ministack"], indirect=True)


def test_an_item_that_does_not_exist_is_empty(store):
    assert store.get(KEY) == {}
    assert store.get_many([]) == []
    assert store.query(KEY.partition, None, None) == []
    store.delete(KEY)


def test_values_keep_their_type(store):
    item = {"text": "día 😀\n\0", "digits": "1", "one": 1, "zero": 0, "low": -(2**63), "high": 2**63 - 1}
    item |= {"raw": bytes(range(256)), "no text": "", "no bytes": b""}
    assert store.write(KEY, {}, item) == (True, item)
    assert {name: (value, type(value)) for name, value in store.get(KEY).items()} == {
        name: (value, type(value)) for name, value in item.items()
    }
    assert store.write(KEY, item, {"one": 2}).ok
    assert store.write(KEY, {"one": 1}, {"one": 3}) == (False, item | {"one": 2})


def test_any_name_is_a_plain_field(store):
    item = dict.fromkeys(["status", "a.b", "c[0]", "#0", ":0", "0", "é"], 1)
    assert store.write(KEY, dict.fromkeys(item), item) == (True, item)
    assert store.write(KEY, item, dict.fromkeys(item)) == (True, {})


def test_a_write_changes_only_the_fields_it_names(store):
    store.write(KEY, {}, {"kept": 1, "changed": 1, "removed": 1})
    written = store.write(KEY, {"kept": 1, "added": None}, {"changed": "x", "removed": None, "added": 2, "no": None})
    assert written == (True, {"kept": 1, "changed": "x", "added": 2})
    assert store.get(KEY) == written.item


@pytest.mark.parametrize("expect", [{"a": 2}, {"a": "1"}, {"a": None}, {"c": 1}, {"a": 1, "b": "x"}])
def test_a_failed_condition_changes_nothing_and_returns_the_item(store, expect):
    item = {"a": 1, "b": b"x"}
    store.write(KEY, {}, item)
    assert store.write(KEY, expect, {"a": 5, "b": None, DUE: 1}) == (False, item)
    assert store.get(KEY) == item
    assert list(store.due(10)) == []


def test_a_failed_condition_creates_nothing(store):
    assert store.write(KEY, {"a": 1}, {"b": 1}) == (False, {})
    assert store.query(KEY.partition, None, None) == []


def test_a_write_may_only_check(store):
    store.write(KEY, {}, {"a": 1})
    assert store.write(KEY, {"a": 1}, {}) == (True, {"a": 1})
    assert store.write(KEY, {"a": 2}, {}) == (False, {"a": 1})


def test_a_write_takes_the_most_fields_allowed(store):
    item = {f"a long name for field number {number}": number for number in range(MAX_FIELDS // 2)}
    assert store.write(KEY, dict.fromkeys(item), item) == (True, item)
    assert store.write(KEY, item, dict.fromkeys(item)) == (True, {})


def test_delete_removes_the_item_and_its_due_time(store):
    store.write(KEY, {}, {DUE: 1})
    store.delete(KEY)
    assert (store.get(KEY), list(store.due(10))) == ({}, [])


def test_get_many_keeps_order_gaps_and_repeats(store):
    for number in range(0, 230, 10):
        store.write(Key(f"p{number}", "s"), {}, {"n": number})
    numbers = [*range(229, -1, -1), 0, 0, 10]
    found = store.get_many([Key(f"p{number}", "s") for number in numbers])
    assert found == [{} if number % 10 else {"n": number} for number in numbers]


def test_query_is_in_byte_order_within_inclusive_bounds(store):
    # By UTF-16 code units the last two would be the other way round.
    sorts = ["10", "9", "B", "a", "a#1", "é", "\uffff", "😀"]
    for sort in reversed(sorts):
        store.write(Key("p", sort), {}, {"sort": sort})
    store.write(Key("p2", "a"), {}, {"sort": "another partition's"})

    def query(*bounds, **options):
        return [sort for sort, _ in store.query("p", *bounds, **options)]

    assert store.query("p", None, None) == [(sort, {"sort": sort}) for sort in sorts]
    assert query("B", "a#1") == ["B", "a", "a#1"]
    assert query("a", "a") == ["a"]
    assert query("a#", None) == sorts[4:]
    assert query("", "B") == query(None, "B") == sorts[:3]
    assert query("a", "B") == query(None, "") == query(None, None, limit=0) == []
    assert query(None, None, limit=2) == sorts[:2]
    assert query(None, "a", limit=2, reverse=True) == ["a", "B"]


def test_query_reads_past_a_megabyte(store):
    for sort in "abcdef":
        store.write(Key("p", sort), {}, {"text": sort * 300_000})
    assert [item["text"][0] for _, item in store.query("p", None, None)] == list("abcdef")
    assert [sort for sort, _ in store.query("p", None, None, limit=5, reverse=True)] == list("fedcb")


def test_due_follows_the_field(store):
    times = {Key(f"p{number % 3}", f"s{number}"): 1_800_000_000_000 + number for number in range(40)}
    for key, due in times.items():
        assert store.write(key, {}, {DUE: due, "other": 1}).item == {DUE: due, "other": 1}
    store.write(Key("p0", "never"), {}, {"other": 1})
    keys = list(times)
    assert sorted(store.due(times[keys[29]])) == sorted(list(times.items())[:30])

    store.write(keys[0], {}, {DUE: None})
    store.write(keys[1], {}, {DUE: 2_000_000_000_000})
    store.write(keys[2], {}, {"other": 2})
    store.write(keys[39], {DUE: times[keys[39]]}, {DUE: 0})
    assert dict(store.due(times[keys[2]])) == {keys[2]: times[keys[2]], keys[39]: 0}


@racing
def test_one_racer_wins_a_claim_and_the_rest_see_who(store):
    def claim(racer):
        return [store.write(Key("race", f"{turn}"), {"owner": None}, {"owner": racer}) for turn in range(20)]

    with ThreadPoolExecutor(8) as pool:
        turns = zip(*pool.map(claim, range(8)), strict=True)
    for results in turns:
        (winner,) = [racer for racer, written in enumerate(results) if written.ok]
        assert {written.item["owner"] for written in results} == {winner}


@racing
def test_racing_writes_lose_nothing(store):
    def add(racer):
        item, added = store.write(KEY, {}, {f"racer {racer}": 1}).item, 0
        while added < 10:
            ok, item = store.write(KEY, {"total": item.get("total")}, {"total": item.get("total", 0) + 1})
            added += ok

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(6)))
    assert store.get(KEY) == {"total": 60} | {f"racer {racer}": 1 for racer in range(6)}
