"""The testing kit keeps a test away from everything real."""

import pytest

from tests.support.machine import free_port
from tests.support.toy import ask, write_pipeline
from tpf.model.errors import UsageError
from tpf.testing import Harness


def test_by_default_no_real_store_ledger_or_endpoint_is_touched(project, monkeypatch):
    webhook = {"type": "webhook", "request": {"url": f"http://127.0.0.1:{free_port()}/"}}
    write_pipeline(project, "parse", ask(transport=webhook, step={"output": "steps.Reply"}))
    project.write("inbox/real", "9")
    monkeypatch.setenv("TPF_DATABASE_URL", project.database_url)
    before = project.files("")

    with Harness(project / "pipeline.yaml") as pipeline:
        pipeline.put("a", "1")
        pipeline.run()
        [request] = pipeline.pending()
        pipeline.answer(request, pipeline.module().Reply(id="answered"))
        [execution] = pipeline.run()
        assert execution.outputs == ["a.out"]
        assert pipeline.outputs() == {"a.out": b'{"id":"answered"}\n'}

    assert [name for name in project.files("") if "__pycache__" not in name] == before
    assert project.sql("SELECT name FROM tpf.pipelines") == []
    name = pipeline.database_url.partition("?")[0].rpartition("/")[2]
    assert project.sql("SELECT 1 FROM pg_database WHERE datname = $1", name) == []


def test_a_step_and_a_provider_are_replaced_by_name(toy):
    pipeline = toy("parse", ask(), output=None, publish=None)
    pipeline.replace("parse", lambda file: [{"id": file.read_text().upper()}])
    pipeline.replace("ask", lambda row, ctx: {"id": f"{row.id} of {ctx.source_key}"})
    pipeline.put("a", "x")
    assert pipeline.run()[0].results == [{"id": "X of a"}]
    with pytest.raises(UsageError, match='Did you mean "parse"'):
        pipeline.replace("prase", print)


def test_a_pipeline_with_no_source_takes_values(toy):
    pipeline = toy(ask(), sources=None, input=None, output=None, publish=None)
    pipeline.submit({"id": "1"})
    assert pipeline.run()[0].results == [{"id": "1"}]
