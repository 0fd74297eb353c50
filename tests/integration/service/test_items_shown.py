"""Whatever the engine can store, the API and the command line can show."""

import json

from tests.support.api import COMPLETE, PENDING

STEPS = """
    from pydantic import BaseModel

    class Note(BaseModel):
        text: str
        ratio: float

    def spoil(note: Note) -> Note:
        return Note.model_construct(text="a\\ud800\\0", ratio=float("nan"))
"""
PIPELINE = """
    appName: notes
    steps:
      - {name: Spoil, service: steps.spoil}
      - name: Ask
        kind: await
        output: steps.Note
        idempotency: {scope: execution}
        await: {transport: {type: interaction-api}}
      - {name: Spoil Again, service: steps.spoil}
"""
SPOILT = {"text": "a\ud800\0", "ratio": "NaN"}


def strictly(text):
    return json.loads(text, parse_constant=lambda name: f"bare {name}")


def test_half_a_character_and_nan_block_no_list(project, harness, api):
    project.write("steps.py", STEPS)
    project.write("pipeline.yaml", PIPELINE)
    h, note = harness(), {"text": "", "ratio": 1}
    client = api(h)

    def submit(**options):
        headers = {"Idempotency-Key": "k"}
        return client.post("/pipeline/ingest", json=note, headers=headers, params=options)

    def rows(path):
        return strictly(client.get(path).raise_for_status().text)["data"]

    submit(results=False)
    [execution] = h.run()
    [request] = rows(PENDING)
    assert request["requestPayload"] == SPOILT
    printed = project.tpf("executions", "interactions", execution.id, "--json").stdout
    assert strictly(printed)[0]["requestPayload"] == SPOILT
    client.post(COMPLETE, json={"interactionId": request["interactionId"], "responsePayload": note})
    h.run()
    assert rows(f"/api/executions/{execution.id}/result") == [SPOILT]
    assert rows("/api/pipelines/notes/checkpoints")[0]["item"] == SPOILT
    assert strictly(submit().text.splitlines()[-1])["items"] == [SPOILT]
