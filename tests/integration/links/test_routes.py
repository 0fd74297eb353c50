"""The cursor and lineage over HTTP."""

from tests.support.toy import numbers, step

READ = "/api/pipelines/toy/checkpoints"


def test_a_cursor_goes_on_where_it_stopped_and_only_for_its_own_step(linked, api):
    h = linked(step("parse", checkpoint=True), "echo", step("child", checkpoint=True))
    client = api(h)
    empty = client.get(READ).json()
    h.put("a", numbers(3))
    [e] = h.run()

    first = client.get(READ, params={"limit": 2, "cursor": empty["next"]}).json()
    rest = client.get(READ, params={"cursor": first["next"]}).json()
    assert (empty["data"], len(first["data"])) == ([], 2)
    assert rest["data"] == [
        {"executionId": str(e.id), "sourceKey": "a", "position": 3, "item": {"id": "3"}}
    ]
    assert client.get(READ, params={"cursor": rest["next"]}).json() == rest | {"data": []}
    assert client.get(READ, params={"step": "parse", "cursor": rest["next"]}).status_code == 422
    assert "parse, child" in client.get(READ, params={"step": "echo"}).json()["detail"]


def test_lineage_names_the_object_and_record(linked, api):
    h = linked("parse")
    h.put("a", numbers(3))
    [e] = h.run()
    client = api(h)
    [hop] = client.get(f"/api/executions/{e.id}/items/2/lineage").json()["hops"]
    assert (hop["sourceKey"], hop["record"], hop["objects"][0]["sizeBytes"]) == ("a", 2, 5)
    assert client.get(f"/api/executions/{e.id}/items/4/lineage").status_code == 404
