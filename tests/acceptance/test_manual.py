"""The manual's commands do what it says, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.machine import CHECKOUT, free_port, wait_until

README = CHECKOUT / "README.md"
PAGES = sorted((CHECKOUT / "docs").glob("*.md"))
BLOCK = re.compile(r"^```(\w*) ?(.*)\n((?s:.*?))^```$", re.MULTILINE)


def serve(project, line, port):
    server = project.start(*shlex.split(line)[1:], "--port", port, "--processes", 1)
    server.wait_for_log("poller.ready")


def shows(output, expected):
    """The expected lines come in this order. `…` stands for any text."""
    lines = iter(output.splitlines())
    patterns = [re.escape(line).replace("…", ".*") for line in expected.splitlines()]
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def test_the_readmes_commands_work(project):
    blocks = [body for kind, _, body in BLOCK.findall(README.read_text()) if kind == "sh"]
    *commands, last = [line for line in "".join(blocks).splitlines() if line.startswith("tpf ")]

    output = "".join(project.tpf(*shlex.split(line)[1:]).stdout for line in commands)

    assert shows(output, "…: SUCCEEDED\n  It published …/demo/outbox/…")
    serve(project, last, free_port())


def test_the_tutorial_works_from_an_empty_folder(project):
    port = str(free_port())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | project.env | {"PATH": path, "no_proxy": "*"}

    def run(script, expected, status):
        script = script.replace("8080", port)
        if "INTERACTION_ID" in script:
            [[key]] = project.sql("SELECT key FROM tpf.interactions")
            script = script.replace("INTERACTION_ID", str(key))
        result = subprocess.run(
            ["sh", "-ec", script], cwd=project.root, env=env, capture_output=True, text=True
        )
        print(script, result.stdout, result.stderr)
        assert "Warning: pipeline.yaml" not in result.stderr
        return result.returncode == status and shows(result.stdout, expected)

    blocks = BLOCK.findall((CHECKOUT / "docs/tutorial.md").read_text())
    for (kind, note, body), following in zip(blocks, [*blocks[1:], ("", "", "")], strict=True):
        how, _, value = note.partition("=")
        step = body, following[2] if following[0] == "text" else "", value
        if how in ("file", "append"):
            project.write(value, ((project.read(value) if how == "append" else "") + body).encode())
        elif how == "background":
            serve(project, body, port)
        elif how == "eventually":
            wait_until(lambda step=step: run(*step[:2], 0))
        elif kind == "sh":
            assert run(*step[:2], int(value or 0))

    assert project.files("outbox") == ["april.csv", "march.csv"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    text = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def test_every_relative_link_resolves():
    broken = []
    for page in (README, *PAGES):
        for link in links(page):
            name, _, anchor = link.partition("#")
            file = page.parent / name if name else page
            if not file.exists() or (anchor and anchor not in anchors(file)):
                broken.append(f"{page.name}: {link}")

    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES} - set(links(README)) == set()
