"""Turns pipeline files into checked plans, or reports all that is wrong with them."""

from collections.abc import Sequence
from pathlib import Path

from tpf.model.errors import ConfigError, Problem
from tpf.pipeline.claim_checks import with_claim_checks
from tpf.pipeline.config.document import PipelineConfig
from tpf.pipeline.connections import connect
from tpf.pipeline.file_plans import check_file_mappings
from tpf.pipeline.findings import Findings
from tpf.pipeline.input_plans import plan_input
from tpf.pipeline.lints import lint
from tpf.pipeline.output_plans import output_takes, plan_output, wanted_without_steps
from tpf.pipeline.plan import Plan, StepPlan
from tpf.pipeline.routing import report_forgotten
from tpf.pipeline.scope import Scope
from tpf.pipeline.step_plans import first_step_takes, plan_step
from tpf.pipeline.stores import check_stores
from tpf.pipeline.structure import read_section
from tpf.pipeline.user_code import Folder
from tpf.pipeline.yaml_file import read_yaml


def compile_pipelines(files: Sequence[Path]) -> list[Plan]:
    """One plan for each file, in order. Raises `ConfigError`. The steps' modules are imported."""
    reports = {file.absolute(): Findings(str(file)) for file in files}
    folders: dict[Path, Folder] = {}
    names: dict[str, str] = {}
    compiled = []
    for file, findings in reports.items():
        data = read_yaml(file, findings)
        config = read_section(PipelineConfig, data, findings) if data is not None else None
        if config is None:
            continue
        if (other := names.setdefault(config.app_name, findings.file)) != findings.file:
            message = f'{other} is called "{config.app_name}" too.'
            findings.error(("appName",), message, "Give each pipeline its own appName.")
        home = file.parent.resolve()
        if home not in folders:
            folders[home] = Folder(home)
        if plan := _compile(Scope(config, findings, folders[home]), home / file.name):
            compiled.append((plan, findings))
    plans = connect(compiled, names.keys())
    if problems := [each for findings in reports.values() for each in _ordered(findings.errors)]:
        raise ConfigError(problems)
    return plans


def _ordered(problems: list[Problem]) -> list[Problem]:
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.line)


def _compile(scope: Scope, file: Path) -> Plan | None:
    config = scope.config
    check_stores(scope)
    check_file_mappings(scope)
    if scope.findings.is_damaged(("steps",)) and not config.steps:
        return None
    wanted = first_step_takes(scope) if config.steps else wanted_without_steps(scope)
    start = plan_input(scope, wanted)
    flow = start.emits if start else None
    steps: list[StepPlan] = []
    for index in range(len(config.steps)):
        step = plan_step(scope, index, flow)
        flow = step.leaves if step else None
        steps += [step] if step else []
    steps = with_claim_checks(scope, steps)
    if start and flow and report_forgotten(scope, start.emits, steps, output_takes(scope)):
        flow = None
    output = plan_output(scope, flow)
    if scope.findings.errors:
        return None
    assert start is not None
    assert flow is not None
    lint(scope, steps, output)
    return Plan(config.app_name, file, config, start, tuple(steps), flow, output, warnings=())
