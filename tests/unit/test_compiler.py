import sys
from pathlib import Path

import pytest

from tpf.pipeline.plan import InputForm

HEAD = """\
appName: payments
sources:
  inbox: {provider: filesystem, location: {root: inbox}, filter: {include: ["*.csv"]}}
input: {from: inbox}
"""
PAYMENTS = f"""{HEAD}\
steps:
  - {{name: Parse, service: steps.parse}}
  - name: Ask
    kind: await
    timeout: PT5M
    idempotency: {{fields: [id, sourceKey]}}
    await:
      transport: {{type: function, service: steps.provider}}
  - {{name: Paid, service: steps.paid}}
  - {{name: Refused, service: steps.refused}}
publish:
  outbox:
    provider: filesystem
    location: {{root: outbox}}
    payload: {{format: csv}}
output: {{to: outbox}}
"""


def edited(*pairs):
    text = PAYMENTS
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    return text


def steps(*services):
    return HEAD + "steps:\n" + "".join(f"  - {{name: {s}, service: steps.{s}}}\n" for s in services)


def test_types_are_followed_through_the_steps(compiling):
    plan = compiling.plan(PAYMENTS)
    assert [(s.cardinality, s.takes.name, s.bypassed, s.leaves.name) for s in plan.steps] == [
        ("ONE_TO_MANY", "Path", False, "Payment"),
        ("ONE_TO_ONE", "Payment", False, "Approved | Declined"),
        ("ONE_TO_ONE", "Approved", True, "Result | Declined"),
        ("ONE_TO_ONE", "Declined", True, "Result"),
    ]
    ask = plan.steps[1]
    assert (ask.config.timeout, ask.config.idempotency.fields) == (300, ("id", "source_key"))
    assert (ask.awaits.function.is_async, ask.awaits.function.context_parameter) == (True, "ctx")
    assert (plan.input.form, plan.warnings) == (InputForm.PATH, ())


def test_every_example_compiles_with_no_warning(compiling):
    folders = [file.parent for file in Path(__file__).parents[2].glob("config/*/pipeline.yaml")]
    assert folders
    for folder in folders:
        files = [file for file in folder.glob("*.yaml") if "appName:" in file.read_text()]
        assert [warning for plan in compiling.plans(*files) for warning in plan.warnings] == []


def test_faults_of_every_kind_are_reported_together(compiling):
    text = edited(
        *("include", "inclde"),
        *("PT5M", "5 minutes"),
        *("sourceKey]", "amount]"),
        *("steps.refused", "steps.refuse"),
        *("root: outbox", "rot: outbox"),
    )
    assert compiling.problems(compiling.write(text)) == [
        '3: unknown key "inclde" in sources.inbox.filter. Did you mean "include"?',
        '9: steps[1].timeout: expected a duration such as PT30S, PT5M or P1D, but got "5 minutes".',
        '10: Payment has no field "amount". Use one of: id, source_key.',
        '14: steps has no "refuse". Did you mean "refused"?',
        '18: unknown key "rot" in publish.outbox.location. Did you mean "root"?',
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("appName: payments\n", "", '1: the pipeline needs "appName"'),
        ("appName", "app_name", 'Did you mean "appName"?'),
        ("input:", "platform: FUNCTION\ninput:", '4: platform is "FUNCTION"'),
        ("input:", "appName: b\ninput:", '4: "appName" is set twice, here and on line 1'),
        ("input:", "maxRejects: 120%\ninput:", "a percentage such as"),
        ("input:", "maxRunning: true\ninput:", "expected a number"),
        ('["*.csv"]', "[*.csv]", "3: this is not valid YAML"),
        ("    kind", "\tkind", "8: this is not valid YAML"),
        ("root: inbox", 'root: "${TPF_TEST_UNSET}"', "TPF_TEST_UNSET is not set"),
        ("from: inbox", "from: inbx", '4: there is no "inbx" under sources. Did you mean "inbox"?'),
        ("input: {from: inbox}\n", "", 'Add "input: {from: inbox}"'),
        ("provider: filesystem, ", "", '3: sources.inbox needs "provider"'),
        ("provider: filesystem,", "provider: filesytem,", 'Did you mean "filesystem"?'),
        ("filter:", "binding: b, filter:", 'there is no "b" under connectors'),
        ("filter:", "payload: {format: csv}, filter:", "format has no effect in reference mode"),
        ("filter:", "payload: {retain: true}, filter:", "retain needs a repository"),
        ("filter:", "after: {strategy: archive}, filter:", "and a prefix"),
        ("filter:", "poll: {schedule: daily}, filter:", "expected cron"),
        ("filter:", "poll: {interval: PT0S}, filter:", "longer than zero"),
        ("steps.parse", "stpes.parse", '6: there is no module "stpes". Did you mean "steps"?'),
        ("steps.parse", "steps.parse, cardinality: ONE_TO_ONE", "is ONE_TO_MANY by its annot"),
        ("steps.parse", "steps.parse, output: Result", "gives Payment, but this says Result"),
        ("steps.parse", "steps.parse, onError: reject", "would cut a stream short"),
        ("steps.parse", "steps.parse, terminal: true", 'is terminal, but "Ask" follows it'),
        ("steps.parse", "steps.parse, onTimeout: emit", "does not apply to a step of kind"),
        ("steps.paid", "steps.paid, input: Declined", "takes Approved, but its input says"),
        ("steps.paid", "steps.paid, input: Aproved", 'Did you mean "Approved"?'),
        ("name: Refused", "name: Paid", 'two steps are called "Paid"'),
        ("steps.refused", "steps.refused, terminal: true", "Result would pass the terminal"),
        ("    idempotency: {fields: [id, sourceKey]}\n", "", '7: await step "Ask" needs idemp'),
        ("fields: [id, sourceKey]", "", "set either fields"),
        ("type: function", "type: webhook", "a webhook transport needs request.url"),
        ("function, service: steps.provider", "interaction-api", '"Ask" needs an output'),
        (
            "timeout: PT5M",
            "timeout: PT5M\n    onTimeout: emit",
            "gives TimedOut[Payment], which no",
        ),
        ("payload: {format: csv}", "", "does not say how to write Result"),
        ("payload:", "grouping: {by: ib}\n    payload:", 'Result has no field "ib"'),
        ("payload:", 'naming: {keyTemplate: "{group}"}\n    payload:', 'Did you mean "groupKey"?'),
        ("payload:", 'naming: {keyTemplate: "../{groupKey}"}\n    payload:', "not a plain key"),
        ("payload:", 'naming: {keyTemplate: "{groupKey"}\n    payload:', "unmatched brace"),
        ("payload:", "upload: {objectSizeBytes: 9}\n    payload:", "needs {part}"),
        ("payload:", 'naming: {keyTemplate: "{groupKey}{part:s}"}\n    payload:', "this format"),
        ("payload:", "partitionBy: [id]\n    payload:", "no effect on an object target"),
        ("to: outbox", "to: outbox, consumes: {typeName: Payment}", "takes Payment, but is given"),
    ],
)
def test_one_mistake_is_one_problem(compiling, old, new, expected):
    assert expected in compiling.only_problem(edited(old, new))


def test_a_step_overrides_the_retry_settings_key_by_key(compiling):
    text = edited("steps.parse", "steps.parse, retry: {attempts: 2}") + "retry: {backoff: PT1S}"
    retries = [step.retry for step in compiling.plan(text).steps[:2]]
    assert [(retry.attempts, retry.backoff) for retry in retries] == [(2, 1), (4, 1)]


def test_streaming_needs_fields(compiling):
    text = edited(
        "fields: [id, sourceKey]", "scope: execution", "await:", "await:\n      start: streaming"
    )
    assert "12: start: streaming needs idempotency.fields" in compiling.only_problem(text)


def test_a_misplaced_step_is_told_where_to_go(compiling):
    line = "  - {name: Paid, service: steps.paid}\n"
    assert compiling.only_problem(edited(line, "", "  - name: Ask", f"{line}  - name: Ask")) == (
        '7: step "Paid" takes Approved, but only Payment reaches it. '
        'Did you mean to put it after "Ask"?'
    )


def test_a_forgotten_variant_is_refused_unless_the_output_names_it(compiling):
    text = edited("  - {name: Refused, service: steps.refused}\n", "")
    assert "gives Declined, which no later step takes" in compiling.only_problem(text)
    named = text.replace("to: outbox", "to: outbox, consumes: {type: Result | Declined}")
    assert compiling.plan(named).result.name == "Result | Declined"


@pytest.mark.parametrize(
    ("code", "cardinality", "is_async"),
    [
        ("def it(p: Payment) -> Result | None: ...", "ONE_TO_ONE", False),
        ("def it(p: 'Iterable[Payment]') -> Result: ...", "MANY_TO_ONE", False),
        ("async def it(p: Payment) -> AsyncIterator[Result]: yield", "ONE_TO_MANY", True),
        (
            "async def it(p: AsyncIterator[Payment]) -> AsyncIterator[Result]: yield",
            "MANY_TO_MANY",
            True,
        ),
        (
            "class it:\n def process(self, p: Payment, *, c: tpf.Context) -> Result: ...",
            "ONE_TO_ONE",
            False,
        ),
    ],
)
def test_annotations_give_the_cardinality(compiling, code, cardinality, is_async):
    step = compiling.plan(steps("parse", "it"), code).steps[1]
    assert (step.cardinality, step.service.is_async) == (cardinality, is_async)
    assert (step.emits.name, step.may_skip) == ("Result", "None" in code)
    assert (step.service.owner is not None) == code.startswith("class")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def it(p: Payment): ...", "does not say what it gives"),
        ("def it(p: Payment) -> Result: yield", "yields, but is not annotated so"),
        ("def it(p: Payment, q: int) -> Result: ...", "missing a required argument: 'q'"),
        ("def it() -> Result: ...", "cannot be called"),
        ("def it(p: 'Nowhere') -> Result: ...", "'Nowhere' is not defined"),
        ("def it(p: list[Payment]) -> Result: ...", "annotate them as Iterator[Payment]"),
        ("async def it(p: Iterator[Payment]) -> Result: ...", "wrong kind of stream"),
        ("class it:\n def __init__(s, a): ...\n def process(s, p) -> str: ...", "no arguments"),
        ("it = 3", "Name a function or a class"),
        ("def it(:", "SyntaxError"),
        ("import absent_package", "No module named 'absent_package'"),
        ("raise SystemExit(3)", "steps.py, line 32"),
    ],
)
def test_unusable_code_is_explained(compiling, code, expected):
    assert expected in compiling.only_problem(steps("parse", "it"), code)


@pytest.mark.parametrize(
    ("field", "expected"),
    [("list[Path]", 'field "it" is a Path'), ("SecretStr", "Secrets"), ("Plain", "no JSON form")],
)
def test_only_storable_items_cross_an_await(compiling, field, expected):
    code = f"""
    class Plain: ...
    @dataclass
    class Other:
        it: {field}
    def parse(file: Path) -> Iterator[Payment | Other]: ...
    """
    text = edited(
        "output: {to: outbox}", "", "  - {name: Paid", "  - {name: All, service: steps.all}\n#"
    )
    text = text.replace("  - {name: Refused", "#")
    assert expected in compiling.only_problem(text, code + "def all(it) -> Result: ...")


def test_an_aggregate_await_takes_and_gives_lists(compiling):
    code = "def provider(payments: list[Payment]) -> list[Status]: ..."
    ask = compiling.plan(PAYMENTS, code).steps[1]
    assert (ask.cardinality, ask.emits.name) == ("MANY_TO_MANY", "Approved | Declined")
    assert ask.awaits.request.name == "list[Payment]"
    assert ask.awaits.reply.name == "list[Approved | Declined]"
    problem = compiling.only_problem(
        edited("kind: await", "kind: await\n    cardinality: MANY_TO_ONE")
    )
    assert "takes Payment, but is given list[Payment]" in problem


def test_a_projector_makes_the_reply(compiling):
    text = edited(
        "      transport: {type: function, service: steps.provider}",
        "      transport: {type: interaction-api}\n"
        "      completion: {type: bool, projector: steps.project}",
    )
    ask = compiling.plan(text, "def project(p: Payment, ok: bool) -> Status: ...").steps[1]
    assert (ask.awaits.completion.name, ask.awaits.reply.name) == ("bool", "Approved | Declined")
    assert ask.config.await_.max_in_flight is None
    problem = compiling.only_problem(text, "def project(p: Payment, ok: str) -> Status: ...")
    assert "takes str, but is given bool" in problem


@pytest.mark.parametrize(
    ("takes", "form"),
    [("bytes", "bytes"), ("str", "text"), ("tpf.PayloadRef", "reference"), ("Any", "snapshot")],
)
def test_the_first_step_says_what_it_gets(compiling, takes, form):
    assert compiling.plan(steps("it"), f"def it(x: {takes}) -> str: ...").input.form == form


def test_mappers_are_checked_and_planned(compiling):
    text = steps("it").replace("from: inbox", "from: inbox, emits: {mapper: steps.In}")
    text = text.replace("steps.it}", "steps.it, outboundMapper: steps.finalize, output: Result}")
    text += "publish: {o: {provider: stdio}}\noutput: {to: o, consumes: {mapper: steps.Out}}"
    code = """
    class In:
        def map(self, snapshot: tpf.ObjectSnapshot) -> Payment: ...
    def it(p: Payment) -> Status: ...
    class Out:
        def group_key(self, item: Result) -> str: ...
        def render(self, key, items) -> bytes: ...
    """
    plan = compiling.plan(text, code)
    assert (plan.input.form, plan.input.mapper.function.__name__) == ("snapshot", "map")
    assert (plan.steps[0].emits.name, plan.result.name) == ("Approved | Declined", "Result")
    assert plan.output.mapper.open_group is None
    assert plan.output.mapper.render.owner.__name__ == "Out"
    problem = compiling.only_problem(text, code.replace("item: Result", "item: Payment"))
    assert "group_key takes Payment, but is given Result" in problem


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("payload: {contentType: text/csv; charset=utf-8}", ("csv", None, "newVersion")),
        ('naming: {keyTemplate: "{groupKey}{part:03d}.jsonl.gz"}', ("jsonl", "gzip", "newVersion")),
        ("naming: {keyTemplate: latest.json}", ("json", None, "overwrite")),
    ],
)
def test_what_a_target_implies_is_filled_in(compiling, setting, expected):
    target = compiling.plan(edited("payload: {format: csv}", setting)).output.target
    assert (target.payload.format, target.payload.compression, target.on_conflict) == expected


@pytest.mark.parametrize(("template", "warnings"), [("{groupKey}", 1), ("{groupKey}.out", 0)])
def test_an_output_inside_the_source_is_a_warning(compiling, template, warnings):
    text = edited("root: outbox}", f'root: ./inbox}}\n    naming: {{keyTemplate: "{template}"}}')
    assert len(compiling.plan(text).warnings) == warnings


def test_an_archive_inside_the_source_is_a_warning(compiling):
    text = edited("filter:", "after: {strategy: archive, prefix: done/}, filter:")
    assert compiling.plan(text).warnings == ()
    [warning] = compiling.plan(text.replace("*.csv", "**/*.csv")).warnings
    assert "matches its filter" in warning.message


def test_values_keep_their_spelling_and_read_the_environment(compiling, monkeypatch):
    monkeypatch.setenv("TPF_TEST_CAP", "7")
    extra = "metadata: {version: 1.10, owner: '$${X} ${TPF_TEST_UNSET:-a: b}'}\n"
    config = compiling.plan(
        PAYMENTS + extra + "maxRunning: ${TPF_TEST_CAP}\nmaxRejects: 2.5%"
    ).config
    assert (config.metadata.version, config.metadata.owner) == ("1.10", "${X} a: b")
    assert (config.max_running, config.max_rejects.percent) == (7, 2.5)


@pytest.mark.parametrize("charset", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same(compiling, charset):
    file = compiling.write(PAYMENTS)
    [clean] = compiling.plans(file)
    file.write_bytes(PAYMENTS.replace("\n", "\r\n").encode(charset))
    assert compiling.plans(file)[0].config == clean.config


def test_aliases_that_multiply_are_refused(compiling):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    assert "past the limit" in compiling.only_problem(f"a0: &a0 x\n{levels}")


def test_each_folder_has_its_own_modules(compiling):
    code = """
    import rates
    def it(text: str) -> str:
        from pack.late import NAME
        return rates.NAME + NAME
    """
    files = []
    for name in "ab":
        files.append(compiling.write(steps("it").replace("payments", name), code, folder=name))
        (files[-1].parent / "pack").mkdir()
        for module in ("rates.py", "pack/late.py"):
            (files[-1].parent / module).write_text(f"NAME = {name!r}")
    assert [plan.steps[0].service.function("") for plan in compiling.plans(*files)] == ["aa", "bb"]
    assert "rates" not in sys.modules


def test_two_files_cannot_share_a_name(compiling):
    files = [compiling.write(PAYMENTS, folder=name) for name in "ab"]
    assert compiling.problems(*files) == [
        f'1: {files[0]} is called "payments" too. Give each pipeline its own appName.'
    ]


def test_a_damaged_file_never_crashes_the_compiler(compiling):
    assert compiling.refusals_after_damage(PAYMENTS, rounds=100) > 50
