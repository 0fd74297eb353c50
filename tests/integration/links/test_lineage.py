"""From an output item back to its source."""

import json
import random
from itertools import chain, repeat

import pytest

from tests.support.linked import of, to
from tests.support.toy import ask, numbers
from tpf.links import origins
from tpf.runtime.lineage import NoLineage, trace

CODE = """
def times(row: Row) -> Iterator[Row]:
    yield from [row] * int(row.amount)

def total(rows: Iterator[Row]) -> Row:
    return Row(id=str(sum(1 for _ in rows)))

def shout(text: str) -> Row:
    return Row(id=text.upper())

def note(reply: Reply) -> Reply:
    return reply
"""


def hops(h, execution, item):
    database = h.node.database
    return database.start(database.query(trace, execution.id, item)).result().hops


def stored(project):
    return project.sql("SELECT count(*) FROM tpf.items")[0][0]


@pytest.mark.parametrize("output", [{"to": "outbox"}, None])
def test_items_lead_to_their_records_through_drops_and_expansions(linked, monkeypatch, output):
    monkeypatch.setattr(origins, "_RUNS_PER_ROW", 4)
    counts = random.Random(7).choices([0, 1, 1, 1, 2, 3], k=40)
    expected = list(chain.from_iterable(repeat(n, count) for n, count in enumerate(counts, 1)))
    settings = {"output": None, "publish": None} if output is None else {}
    h = linked("parse", "times", code=CODE, **settings)
    h.put("a", " ".join(f"{n}={count}" for n, count in enumerate(counts, 1)))
    [e] = h.run()
    assert [hops(h, e, n + 1)[0].record for n in range(len(expected))] == expected
    for beyond in (0, len(expected) + 1):
        with pytest.raises(NoLineage, match="no output item"):
            hops(h, e, beyond)


def test_nothing_is_stored_where_item_n_is_record_n(linked, project):
    h = linked("parse", ask(), "note", code=CODE)
    h.put("a", numbers(30))
    [e] = h.run()
    [hop] = hops(h, e, 17)
    assert (hop.origin, hop.record, hop.objects[0].key, stored(project)) == ("record", 17, "a", 0)
    assert [(s.name, s.request_count) for s in hop.steps] == [("parse", 0), ("ask", 1), ("note", 0)]
    assert str(hop.steps[1].requests[0].interaction_id) == dict(h.module().calls)["17"]
    with pytest.raises(NoLineage):
        hops(h, e, 31)


@pytest.mark.parametrize(
    ("steps", "origin", "record", "rows_stored"),
    [
        (["shout"], "wholeInput", None, 0),
        (["parse"], "record", 1, 1),
        (["parse", "total"], "manyRecords", None, 1),
        (["parse", "shuffle"], "manyRecords", None, 1),
    ],
)
def test_a_single_item_claims_only_what_is_known(
    linked, project, steps, origin, record, rows_stored
):
    h = linked(*steps, code=CODE)
    h.put("a", "x")
    [e] = h.run()
    [hop] = hops(h, e, 1)
    assert (hop.origin, hop.record, stored(project)) == (origin, record, rows_stored)


def test_a_grandchilds_item_leads_to_the_source_record(linked):
    children = {"main": [to("child", seen="CHECKPOINT_ONLY")], "seen": ["note"]}
    h = linked("parse", to("times", main="AUX_REQUIRED"), "echo", children=children, code=CODE)
    h.put("a", "x=0 y=2 z=1")
    h.run()
    [grandchild] = [e for e in of(h, "seen") if e.results == [{"id": "z"}]]
    found = hops(h, grandchild, 1)
    assert [(hop.pipeline, hop.handed_on_by, hop.policy, hop.item) for hop in found] == [
        ("seen", None, None, 1),
        ("main", "child", "CHECKPOINT_ONLY", 1),
        ("toy", "times", "AUX_REQUIRED", 3),
    ]
    assert [step.name for step in found[-1].steps] == ["parse", "times"]
    assert (found[-1].source_key, found[-1].record) == ("a", 3)


def test_records_of_objects_read_together_lead_to_their_own_object(linked):
    start = {"from": "inbox", "selection": {"mode": "together"}}
    h = linked("echo", source={"payload": {"mode": "records"}}, input=start)
    h.put("a.csv", "id\n1\n2\n")
    h.put("b.csv", "id\n3\n4\n")
    [e] = h.run()
    found = [hops(h, e, n)[0] for n in (2, 3)]
    assert [([o.key for o in hop.objects], hop.record) for hop in found] == [
        (["a.csv"], 2),
        (["b.csv"], 1),
    ]


def test_a_row_out_of_a_batch_leads_to_the_batch_and_to_no_one_record(linked):
    code = """
    import pyarrow

    def unpack(batch: pyarrow.RecordBatch) -> Iterator[Row]:
        yield from [Row(id=str(batch["id"][0]))] * len(batch)
    """
    h = linked("unpack", source={"payload": {"mode": "records"}}, code=code)
    h.put("a.csv", "id\n" + numbers(50).replace(" ", "\n"))
    [e] = h.run()
    [hop] = hops(h, e, 40)
    first_of_its_batch = int(json.loads(h.outputs()["a.csv.out"].splitlines()[39])["id"])
    assert (hop.origin, hop.record) == ("batch", first_of_its_batch)
    assert first_of_its_batch < 40
