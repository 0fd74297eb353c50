"""Selections, records, tables, files, claim checks and hand-offs, as the compiler plans them."""

import subprocess
import sys
from pathlib import Path

import pytest

from tpf.model.errors import PermanentError
from tpf.model.reference import PayloadRef

HEAD = """
appName: documents
connectors: {local: {provider: filesystem.objects, version: 1}}
sources:
  inbox: {kind: object, provider: filesystem, binding: local, location: {root: inbox}}
"""
REF = PayloadRef(provider="filesystem", key="a.pdf")

BUNDLE = f"""{HEAD}
types:
  DocumentSet:
    fields: [[invoice, payload_ref], [termsSheet, payload_ref]]
  Batch:
    fields:
      - {{name: documents, repeated: payload_ref}}
  Manifest:
    fields: [[invoiceKey, string], {{name: pages, type: int32, optional: true}}]
  Outcome:
    variants: {{done: Manifest, later: Batch}}
input:
  from: inbox
  selection: {{mode: together, keys: {{invoice: a.pdf, termsSheet: b.pdf}}}}
  emits: {{typeName: DocumentSet}}
steps:
  - {{name: Describe, service: steps.describe, input: DocumentSet, output: Outcome}}
"""
DESCRIBE = "def describe(documents) -> dict: ...\n"

TABLE = """
appName: vendor
sources:
  inbox: {provider: filesystem, location: {root: inbox}, payload: {mode: records}}
input: {from: inbox}
publish:
  lake: {kind: table, provider: iceberg, table: a.b, location: {warehouse: lake}, mode: append}
output: {to: lake}
"""

FILES = f"""{HEAD}
input: {{from: inbox}}
publish:
  out: {{provider: filesystem, binding: local, location: {{root: out}}}}
types:
  Upload:
    fields: [[content, payload_ref]]
    mappings: {{file: {{type: pathlib.Path, options: {{maxBytes: 100}}}}}}
  Page:
    fields: [[content, payload_ref]]
    mappings: {{file: {{type: pathlib.Path, options: {{target: out, maxBytes: 50}}}}}}
  Scan:
    fields: [[documentId, uuid], [image, payload_ref], [original, payload_ref]]
    mappings:
      file:
        type: steps.ScanFiles
        options: {{fields: [documentId, image, original], materializeFields: [image]}}
  Thumbnail:
    fields: [[documentId, uuid], [small, payload_ref]]
    mappings:
      file:
        type: steps.Small
        options: {{fields: [small], publishFields: [small], carryFields: [documentId], target: out}}
steps:
  - {{name: Split, service: steps.split, input: Upload, output: Page}}
  - {{name: Number, service: steps.number, output: Scan}}
  - {{name: Shrink, service: steps.shrink}}
"""
FILE_CODE = """
@dataclass
class ScanFiles:
    document_id: UUID
    image: Path
    original: tpf.PayloadRef
@dataclass
class Small:
    small: Path | None
def split(file: Path) -> Iterator[Path]: ...
def number(page: "Page") -> dict: ...
def shrink(files: ScanFiles) -> Small: ...
"""

CLAIM = f"""{HEAD}
input: {{from: inbox}}
repository: {{provider: filesystem, filesystem: {{root: repository}}}}
messages:
  Parsed:
    fields:
      - {{number: 1, name: docId, type: string}}
      - {{name: text, type: string, optional: true, referenceable: {{refField: textRef}}}}
      - {{number: 3, name: textRef, type: payload_ref, optional: true}}
steps:
  - {{name: Read, service: steps.read}}
  - {{name: Chunk, service: steps.chunk}}
materialization:
  aspects:
    - {{name: a, position: AFTER_STEP, targetSteps: [Read], action: reference,
       message: Parsed, fields: [text]}}
    - {{name: b, position: BEFORE_STEP, scope: GLOBAL, action: dereference,
       message: Parsed, fields: [text]}}
"""
CLAIM_CODE = """
def read(text: str) -> "Parsed": ...
def chunk(parsed: "Parsed") -> Iterator[str]: ...
"""
MARKED = """
class Parsed(BaseModel):
    doc_id: str
    text: Annotated[str | None, tpf.Referenceable("text_ref")] = None
    text_ref: tpf.PayloadRef | None = None
"""

ORDERS = """
appName: orders
steps:
  - name: Create
    service: steps.create
    checkpoint: {invariants: [steps.positive]}
    branchTo: [{pipeline: fraud, policy: AUX_REQUIRED}]
  - {name: Close, service: steps.close}
"""
ORDER_CODE = """
class Order(BaseModel, frozen=True):
    id: str
    total: Decimal
    note: str | None = None
def create(payment: Payment) -> Order: ...
def positive(order: Order) -> bool: ...
def close(order: Order) -> Result: ...
"""
FRAUD = "appName: fraud\nsteps: [{name: Score, service: steps.score}]"
FRAUD_CODE = """
class Candidate(BaseModel):
    total: Decimal
def score(order: Candidate) -> Result: ...
"""


def edit(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def test_declared_types_need_no_class(compiling):
    plan = compiling.plan(BUNDLE, DESCRIBE)
    assert plan.input.form == "bundle"
    assert plan.input.bundle_keys == {"invoice": "a.pdf", "termsSheet": "b.pdf"}
    assert plan.input.emits.coerce({"invoice": REF, "termsSheet": REF}).termsSheet == REF
    item = plan.result.coerce({"invoiceKey": "k"})
    assert plan.result.encode(item) == b'{"done":{"invoiceKey":"k","pages":null}}'
    assert plan.result.parse('{"done": {"invoiceKey": "k", "added": 1}}') == item
    for faulty in ({"invoiceKey": "k", "page": 1}, {"invoiceKey": "k", "pages": 2**31}):
        with pytest.raises(PermanentError, match="page"):
            plan.result.coerce(faulty)


def test_a_class_takes_the_place_of_the_declared_type_that_it_agrees_with(compiling):
    code = """
    @dataclass
    class DocumentSet:
        invoice: tpf.PayloadRef
        terms_sheet: tpf.PayloadRef
    def describe(documents: DocumentSet) -> dict: ...
    """
    assert compiling.plan(BUNDLE, code).input.bundle_keys["terms_sheet"] == "b.pdf"
    problems = compiling.problems(compiling.write(BUNDLE, edit(code, "tpf.PayloadRef", "str")))
    assert 'DocumentSet has "invoice" as PayloadRef here, but str in its class' in problems[0]


def test_a_batch_goes_into_a_repeated_field(compiling):
    text = edit(BUNDLE, "keys: {invoice: a.pdf, termsSheet: b.pdf}", "into: documents")
    text = text.replace(": DocumentSet", ": Batch")
    assert compiling.plan(text, DESCRIBE).input.bundle_into == "documents"


def test_rows_stay_columnar_unless_a_step_takes_one(compiling):
    assert (compiling.plan(TABLE).input.form, compiling.plan(TABLE).input.row) == ("batches", None)
    rows = compiling.plan(TABLE + "steps: [{name: a, service: steps.paid}]").input
    assert (rows.form, rows.row.__name__) == ("records", "Approved")
    code = "import pyarrow as pa\ndef it(batch: pa.RecordBatch) -> pa.RecordBatch: ..."
    text = edit(TABLE, "from: inbox", "from: inbox, emits: {type: steps.Payment}")
    batches = compiling.plan(text + "steps: [{name: a, service: steps.it}]", code).input
    assert (batches.form, batches.row.__name__) == ("batches", "Payment")


def test_compiling_imports_no_heavy_library(compiling):
    script = (
        "import pathlib, sys; from tpf.pipeline.compiler import compile_pipelines;"
        "compile_pipelines([pathlib.Path(sys.argv[1])]);"
        "print(sorted({'pyarrow', 'boto3', 'pyiceberg', 'sqlalchemy'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", script, compiling.write(TABLE)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"


def test_file_steps_take_and_give_records_of_references(compiling):
    plan = compiling.plan(FILES, FILE_CODE)
    split, number, shrink = plan.steps
    assert plan.input.form == "reference"
    assert isinstance(plan.input.mapper.function(REF), split.accepts)
    assert (split.files.input.view, split.files.input.files) == (Path, ("content",))
    assert (split.files.input.max_bytes, split.files.output.max_bytes) == (100, 50)
    assert (split.emits.name, number.files, shrink.takes.name) == ("Page", None, "Scan")
    staged, returned = shrink.files.input, shrink.files.output
    assert staged.fields == {"document_id": "documentId", "image": "image", "original": "original"}
    assert (staged.files, returned.files) == (("image",), ("small",))
    assert (returned.carried, returned.target_name) == ({"documentId": "documentId"}, "out")
    assert (plan.result.name, plan.warnings) == ("Thumbnail", ())


def test_a_bare_reference_is_staged_for_a_path_step(compiling):
    plan = compiling.plan(edit(FILES, "input: Upload, ", ""), FILE_CODE)
    assert (plan.input.form, plan.input.mapper) == ("reference", None)
    assert plan.steps[0].files.input.record is PayloadRef


@pytest.mark.parametrize("in_python", [False, True])
def test_aspects_become_actions_on_their_steps(compiling, in_python):
    text = CLAIM[: CLAIM.index("messages")] + CLAIM[CLAIM.index("steps:") :] if in_python else CLAIM
    read, chunk = compiling.plan(text, MARKED * in_python + CLAIM_CODE).steps
    [stored], [loaded] = read.after, chunk.before
    assert (read.before, chunk.after) == ((), ())
    assert (stored.action, loaded.action) == ("reference", "dereference")
    assert (stored.field, stored.is_text) == ("text", True)
    assert stored.ref_field == ("text_ref" if in_python else "textRef")


def test_a_disabled_aspect_does_nothing(compiling):
    text = edit(CLAIM, "name: a,", "name: a, enabled: false,")
    assert compiling.plan(text, CLAIM_CODE).steps[0].after == ()


CASES = {
    "bundle": (BUNDLE, DESCRIBE),
    "table": (TABLE, ""),
    "files": (FILES, FILE_CODE),
    "claim": (CLAIM, CLAIM_CODE),
    "orders": (ORDERS, ORDER_CODE),
}


@pytest.mark.parametrize(
    ("case", "old", "new", "expected"),
    [
        ("bundle", ", termsSheet: b.pdf", "", 'nothing fills "termsSheet"'),
        ("bundle", "invoice: a.pdf", "invoce: a.pdf", 'Did you mean "invoice"?'),
        ("bundle", "[invoice, payload_ref]", "[invoice, string]", "must be PayloadRef"),
        ("bundle", "[invoiceKey, string]", "[invoiceKey, strng]", 'Did you mean "string"?'),
        ("bundle", "[invoiceKey, string]", "[invoiceKey, Outcome]", "contains itself"),
        ("bundle", "[invoiceKey, string]", "[pages, string]", "repeats a name"),
        ("bundle", "[invoiceKey, string]", "[invoiceKey]", "expected [name, type]"),
        ("table", "append", "overwritePartition, partitionBy: [day]", "selection.mode"),
        ("table", "a.b", "b", "needs a namespace"),
        ("table", "mode: append", "manifest: m", "manifest has no effect on a table"),
        ("table", "warehouse", "warehous", 'Did you mean "warehouse"?'),
        ("table", "mode: records", "mode: text", "str has no fields to make columns of"),
        ("table", "from: inbox", "from: inbox, backlog: {limit: 1}", "backlog applies only"),
        ("files", "target: out, ", "", "whose files need a target"),
        ("files", "target: out, ", "target: ou, ", 'Did you mean "out"?'),
        ("files", "target: out, ", "target: out, key: a.txt, ", "every file would get this key"),
        ("files", ", output: Page", "", "are removed when it returns"),
        ("files", "[documentId, image, original]", "[image, documentId, original]", "order"),
        ("files", "[documentId, image, original]", "[documentId, image]", 'lacks "original"'),
        ("files", ", materializeFields: [image]", "", '"original" as PayloadRef, not Path'),
        ("files", "Fields: [image]", "Fields: [image, documentId]", "not a payload_ref field"),
        ("files", "[[documentId, uuid], [small", "[[documentId, date], [small", "is given UUID"),
        ("claim", "refField: textRef", "refField: other", 'Parsed has no field "other"'),
        ("claim", "payload_ref, optional: true", "payload_ref", "must be an optional payload_ref"),
        ("claim", "type: payload_ref", "type: string", "must be an optional payload_ref"),
        ("claim", "text, type: string", "text, repeated: string", "one string or bytes"),
        ("claim", "string, optional: true", "string", "must be optional"),
        ("claim", "fields: [text]", "fields: [docId]", "is not referenceable"),
        ("claim", "fields: [text]", "fields: [body]", 'has no field "body"'),
        ("claim", "message: Parsed", "message: Parse", 'Did you mean "Parsed"?'),
        ("claim", "[Read]", "[Reed]", 'there is no step "Reed"'),
        ("claim", "AFTER_STEP", "BEFORE_STEP", 'step "Read" takes no Parsed'),
        ("claim", "AFTER_STEP", "AFTER", 'Did you mean "AFTER_STEP"?'),
        ("claim", "repository: {", "#", "needs a repository"),
        ("orders", "steps.positive", "steps.paid", "takes Approved, but is given Order"),
        (
            "orders",
            "checkpoint: {invariants: [steps.positive]}",
            "observeBy: [{pipeline: b, policy: CHECKPOINT_ONLY}]",
            "is no checkpoint",
        ),
    ],
)
def test_a_broken_rule_is_named(compiling, case, old, new, expected):
    text, code = CASES[case]
    problems = compiling.problems(compiling.write(edit(text, old, new), code))
    assert any(expected in problem for problem in problems), problems


@pytest.mark.parametrize("case", CASES)
def test_a_damaged_file_never_crashes_the_compiler(compiling, case):
    assert compiling.refusals_after_damage(*CASES[case], rounds=60) > 30


def pair(compiling, fraud=FRAUD, code=FRAUD_CODE):
    return compiling.write(ORDERS, ORDER_CODE, "a"), compiling.write(fraud, code, "b")


@pytest.mark.parametrize("union", [False, True])
def test_a_handed_item_fits_the_other_pipelines_own_type(compiling, union):
    code = FRAUD_CODE
    if union:
        code = code.replace(": Candidate", ": Candidate | Result").replace("Candidate", "Order")
    orders, fraud = compiling.plans(*pair(compiling, code=code))
    create = orders.steps[0]
    assert (orders.input.form, orders.input.emits.name, orders.warnings) == ("value", "Payment", ())
    assert [callee.path for callee in create.invariants] == ["steps.positive"]
    order = create.gives.coerce({"id": "1", "total": "9.50"})
    sent = create.gives.encode_for(order, tagged=create.handoffs[0].tagged)
    assert (create.handoffs[0].tagged, str(fraud.input.emits.parse(sent).total)) == (union, "9.50")


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("country: str", 'it has no "country"'),
        ("id: int", '"id" may be string, where integer is expected'),
        ("note: str", '"note" may be null'),
    ],
)
def test_a_contract_that_does_not_fit_is_refused(compiling, field, expected):
    [problem] = compiling.problems(*pair(compiling, code=edit(FRAUD_CODE, "total: Decimal", field)))
    assert expected in problem


def test_a_cycle_is_refused(compiling):
    back = edit(FRAUD, "}]", ", branchTo: [{pipeline: orders, policy: AUX_OPTIONAL}]}]")
    problems = compiling.problems(*pair(compiling, back, edit(FRAUD_CODE, "Result", "Payment")))
    assert problems[0] == "7: these pipelines form a cycle: orders -> fraud -> orders."


def test_a_pipeline_that_is_not_given_is_a_warning(compiling):
    [warning] = compiling.plan(ORDERS, ORDER_CODE).warnings
    assert '"fraud" is not among these files' in warning.message


@pytest.mark.parametrize(
    ("old", "new", "lint", "expected"),
    [
        (", frozen=True", "", "inPlaceUpdates", "can be updated in place"),
        ("note", "status", "statusFields", 'has a "status" field'),
    ],
)
def test_a_lint_can_be_switched_off(compiling, old, new, lint, expected):
    text, code = edit(ORDERS, "branchTo", "#"), edit(ORDER_CODE, old, new)
    [warning] = compiling.plan(text, code).warnings
    assert expected in warning.message
    assert compiling.plan(f"{text}lints: {{{lint}: false}}", code).warnings == ()
