"""Runs a project's pipelines inside the test's process."""

from contextlib import ExitStack

import pytest

from tpf.testing import Harness


@pytest.fixture
def harness(project):
    """`harness(*files, **options)` loads pipeline.yaml, or those files of `project`, in place and
    on the project's database. Call it again after an edit: the history stays."""
    with ExitStack() as stack:

        def load(*files, **options):
            paths = [project / file for file in files or ["pipeline.yaml"]]
            options = {"in_place": True, "database_url": project.database_url} | options
            return stack.enter_context(Harness(*paths, **options))

        yield load
