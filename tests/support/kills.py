"""Kills `tpf run` with SIGKILL at seeded moments, and runs it again."""

import random
import time

from tests.support.machine import wait_until


def run_with_kills(project, *files, seed, kills=3, within=0.3, ready=None, processes=1):
    """Kills the whole process group `kills` times, then runs undisturbed to the end.

    Each kill comes a seeded 0 to `within` seconds after `ready(n)` is true, for n from 0. By
    default that is once the new run has claimed an execution. Returns how many kills met a live
    execution: assert on it, or the test may prove nothing.
    """
    chance, landed = random.Random(seed), 0
    command = ("run", *(files or ["pipeline.yaml"]), "--processes", processes)
    for number in range(kills):
        known = [row[0] for row in project.sql("SELECT id FROM tpf.workers")]
        process = project.start(*command)

        def is_time(number=number, known=known, process=process):
            if process.poll() is not None:
                return True
            if ready is not None:
                return ready(number)
            return project.sql("SELECT 1 FROM tpf.executions WHERE worker_id <> ALL($1)", known)

        wait_until(is_time, timeout=120, interval=0.02)
        time.sleep(chance.uniform(0, within))
        assert process.poll() in (None, 0), process.output + process.log
        process.kill_group()
        landed += bool(project.sql("SELECT 1 FROM tpf.executions WHERE finished_at IS NULL"))
    project.tpf(*command)
    return landed
