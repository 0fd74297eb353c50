"""The loader's parts, memory and parallelism, over requests that are answered in memory."""

import random
import threading
import tracemalloc

import pytest

from tpf.connectors import budget
from tpf.connectors.multipart import Loader
from tpf.connectors.upload_options import UploadOptions
from tpf.model.errors import Outage, PermanentError

PART = 100_000
LIMIT = 4 * PART


class Requests:
    max_parts = 50

    def __init__(self):
        self.parts = {}
        self.objects = {}
        self.on_send = lambda: None

    def put(self, staged, data, expected):
        self.on_send()
        self.objects[staged.key] = [data]

    def begin(self, key, content_type):
        return key

    def put_part(self, key, upload_id, number, data):
        self.on_send()
        self.parts[key, str(number)] = data
        return str(number)

    def complete(self, staged, upload_id, parts, expected):
        self.objects[staged.key] = [self.parts[upload_id, part] for part in parts]

    def abort(self, key, upload_id):
        self.parts = {part: data for part, data in self.parts.items() if part[0] != key}

    def empty_uploads(self, key):
        return {}


@pytest.fixture
def requests():
    return Requests()


@pytest.fixture
def loader(requests, monkeypatch):
    monkeypatch.setattr(budget, "_DEFAULT_LIMIT", LIMIT)
    loader = Loader(requests, UploadOptions.model_construct(part_size_bytes=PART))
    yield loader
    loader.close()
    assert budget.PROCESS.sending == 0


def start(loader, key):
    return loader.stage(key, "worker", None, lambda note: None)


@pytest.mark.parametrize("seed", range(5))
def test_more_open_uploads_than_the_budget_holds_give_equal_parts_of_the_right_bytes(
    loader, requests, seed
):
    chance = random.Random(seed)
    uploads = {str(number): start(loader, str(number)) for number in range(30)}
    written = dict.fromkeys(uploads, b"")
    for key in chance.choices(list(uploads), k=150):
        data = chance.randbytes(chance.choice([0, 1, 5000, 70_000, PART, 2 * PART + 1]))
        uploads[key].write(data)
        written[key] += data
    assert not any(loader.commit([(upload.finish({}), None) for upload in uploads.values()]))
    for key, parts in requests.objects.items():
        assert b"".join(parts) == written.pop(key)
        assert all(len(part) == PART for part in parts[:-1])
    assert written == {}


def test_a_writer_runs_ahead_of_the_store_until_the_budget_is_used(loader, requests, monkeypatch):
    released = threading.Event()
    requests.on_send = released.wait
    upload, written, written_when_blocked = start(loader, "a"), 0, []
    wait = budget.PROCESS._changed.wait

    def note_and_wait(timeout=None):
        written_when_blocked.append(written)
        released.set()
        return wait(timeout)

    monkeypatch.setattr(budget.PROCESS._changed, "wait", note_and_wait)
    for written in range(10):  # noqa: B007
        upload.write(b"x" * PART)
    released.set()
    upload.finish({})
    assert 2 <= written_when_blocked[0] <= LIMIT // PART


def test_thousands_of_finished_small_objects_do_not_stay_in_memory(loader, requests):
    staged = []
    tracemalloc.start()
    for number in range(2000):
        upload = start(loader, str(number))
        upload.write(b"%010d" % number * 2000)
        staged.append(upload.finish({}))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4_000_000  # Of 40 MB written.
    assert not any(loader.commit([(one, None) for one in staged]))
    assert requests.objects == {str(n): [b"%010d" % n * 2000] for n in range(2000)}


def test_an_output_that_is_dropped_gives_its_memory_back(loader):
    before = budget.PROCESS.held
    upload = start(loader, "a")
    upload.write(b"x" * 1000)
    staged = upload.finish({})
    assert budget.PROCESS.held == before + 1000
    del upload, staged
    assert budget.PROCESS.held == before


def test_too_many_parts_fail_before_they_are_sent(loader, requests):
    upload = start(loader, "a")
    with pytest.raises(PermanentError, match=r"upload\.partSizeBytes"):
        upload.write(b"x" * (requests.max_parts * PART + 1))
    assert requests.parts == {}
    upload.write(b"x" * (requests.max_parts * PART))
    assert upload.finish({}).key_is_fixed


def test_a_failed_part_stops_the_writer(loader, requests):
    def fail():
        raise Outage("down")

    requests.on_send = fail
    upload = start(loader, "a")
    with pytest.raises(Outage):
        upload.write(b"x" * (40 * PART))
    with pytest.raises(Outage):
        upload.finish({})


def test_the_commits_of_a_batch_run_together(loader, requests):
    requests.on_send = threading.Barrier(4, timeout=30).wait
    staged = [start(loader, key).finish({}) for key in "abcd"]
    assert loader.commit([(one, None) for one in staged]) == [None] * 4
