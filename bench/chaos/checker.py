"""Verifies the promises from the files, the other parties' logs and plain SQL.

It imports nothing from the engine, and works out every expected byte by itself.
"""

import hashlib
import json
from collections import Counter, defaultdict
from types import SimpleNamespace

PROMISES = (
    "Once in",
    "Whole in",
    "Nothing vanishes",
    "Asked under one key, answered once",
    "Whole out",
    "Fails alone",
    "Flat memory",
)
ONCE_IN, WHOLE_IN, NOTHING_VANISHES, ASKED_ONCE, WHOLE_OUT, FAILS_ALONE, FLAT_MEMORY = PROMISES
MOST_MEMORY = 512 * 2**20
EXCUSED = ("WORKER_DIED", "BRANCH_FAILED")
"""Why a good file may need a retry: so many kills hit it or its child that it was blamed."""

# The final state cannot show a write that should never have been made, so Postgres notes those.
AUDIT = (
    "CREATE TABLE public.audit (what text, id text)",
    """CREATE FUNCTION public.audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO public.audit VALUES (TG_NAME, to_jsonb(OLD) ->> TG_ARGV[0]); RETURN NULL;
    END $$""",
    """CREATE TRIGGER ended_again AFTER UPDATE ON tpf.executions FOR EACH ROW
    WHEN (OLD.status = 'SUCCEEDED' AND (NEW.status, NEW.fence) <> (OLD.status, OLD.fence))
    EXECUTE FUNCTION public.audit('source_key')""",
    """CREATE TRIGGER asked_again AFTER UPDATE ON tpf.interactions FOR EACH ROW
    WHEN (OLD.state = 'answered'
        AND (NEW.state, NEW.sends, NEW.reply) IS DISTINCT FROM (OLD.state, OLD.sends, OLD.reply))
    EXECUTE FUNCTION public.audit('key')""",
)


def _numbers(file):
    return range(file.first, file.first + file.count)


def _csv(lines):
    return ("n,value\n" + "".join(f"{n},{value}\n" for n, value in lines)).encode()


class Checker:
    def __init__(self, folder, sql, s3):
        self.broken = {promise: [] for promise in PROMISES}
        self.figures = {}
        self._folder, self._sql, self._s3 = folder, sql, s3
        self._sent = [SimpleNamespace(**json.loads(line)) for line in self._log("sent")]
        self._good = [file for file in self._sent if file.fate == "SUCCEEDED"]
        self._replies = {}

    async def check(self, retried, peak_memory):
        self.figures["files sent"] = len(self._sent)
        self.figures["rows sent"] = sum(file.count for file in self._sent)
        await self._executions()
        await self._requests()
        await self._rejects()
        await self._table()
        self._outputs()
        for pipeline, key, code, message in retried:
            if code not in EXCUSED:
                self.broken[FAILS_ALONE].append(f"{pipeline} {key} failed, {code}: {message}")
        self.figures["largest process, MiB"] = peak_memory >> 20
        if peak_memory > MOST_MEMORY:
            self.broken[FLAT_MEMORY].append(f"a process held {peak_memory >> 20} MiB")

    def _log(self, name):
        return (self._folder / f"{name}.log").read_text().splitlines()

    def _rows(self, flow):
        return {n: file for file in self._good if file.flow == flow for n in _numbers(file)}

    def _each_once(self, where, expected, found):
        found = Counter(found)
        if lost := expected - found.keys():
            self.broken[NOTHING_VANISHES].append(f"{where} lacks {len(lost)}, from row {min(lost)}")
        if extra := [n for n, times in found.items() if times > (n in expected)]:
            self.broken[ONCE_IN].append(
                f"{where} has {len(extra)} too often, from row {min(extra)}"
            )

    async def _executions(self):
        rows = await self._sql(
            """SELECT e.source_key, e.status, e.error_code, e.error_message, e.objects, p.name
            FROM tpf.executions e JOIN tpf.pipelines p ON p.id = e.pipeline_id"""
        )
        self.figures["executions"] = len(rows)
        fates, by_key = {file.key: file.fate for file in self._sent}, defaultdict(list)
        for key, status, code, message, objects, pipeline in rows:
            key = key.removeprefix("in/")
            if objects:
                by_key[key].append(json.loads(objects)[0][1])
            if (code if status == "FAILED" else status) != fates.get(key, "SUCCEEDED"):
                promise = FAILS_ALONE if status == "FAILED" else NOTHING_VANISHES
                self.broken[promise].append(f"{pipeline} {key} is {status}: {message}")
        for file in self._sent:
            sizes = by_key[file.key]
            if not sizes:
                self.broken[NOTHING_VANISHES].append(f"{file.key} was never admitted")
            elif set(sizes) != {file.size}:
                self.broken[WHOLE_IN].append(f"{file.key} of {file.size} bytes came in as {sizes}")
            elif len(sizes) > 1:
                self.broken[ONCE_IN].append(f"{file.key} has {len(sizes)} executions")
        for kind, error in await self._sql("SELECT kind, error FROM tpf.chores"):
            self.broken[NOTHING_VANISHES].append(f"a chore is left, {kind}: {error}")
        for what, id_ in await self._sql("SELECT * FROM public.audit"):
            if what == "ended_again":
                self.broken[WHOLE_OUT].append(f"{id_} was ended again after it had succeeded")
            else:
                self.broken[ASKED_ONCE].append(f"{id_} changed after its reply was recorded")

    async def _requests(self):
        keys, arrivals, report = defaultdict(set), Counter(), self.broken[ASKED_ONCE].append
        for what, n, key, interaction, value in map(str.split, self._log("provider")):
            if what == "bounced":
                report(f"a good reply was answered with {n}")
                continue
            keys[int(n)].add(key)
            arrivals[interaction] += 1
            if what == "took":
                self._replies[int(n)] = value
        self.figures["requests"] = arrivals.total()
        self.figures["requests that were repeats"] = arrivals.total() - len(keys)
        for n, used in keys.items():
            if len(used) > 1:
                report(f"row {n} was asked under {len(used)} keys")
        if len(set().union(*keys.values())) < len(keys):
            report("two rows shared a key")
        if unwanted := keys.keys() - self._rows("webhook").keys():
            report(f"{len(unwanted)} rows of bad files were asked for")
        # With the audit, this shows that nothing was handed out for sending after its reply.
        sends = dict(await self._sql("SELECT key::text, sends FROM tpf.interactions"))
        for interaction, times in arrivals.items():
            if times > sends.get(interaction, 0):
                report(f"{interaction} arrived {times} times, more than the database knows")

    async def _rejects(self):
        rows = await self._sql("SELECT payload FROM tpf.items WHERE kind = 'reject'")
        expected = {n for n in self._rows("files") if n % 97 == 0}
        self._each_once("the list of rejects", expected, (json.loads(r[0])["n"] for r in rows))

    async def _table(self):
        from pyiceberg.table import StaticTable

        numbers, used = [], set()
        if (await self._sql("SELECT to_regclass('iceberg_tables')"))[0][0]:
            for [location] in await self._sql("SELECT metadata_location FROM iceberg_tables"):
                scan = StaticTable.from_metadata(location).scan()
                numbers += scan.to_arrow()["n"].to_pylist()
                used |= {task.file.file_path for task in scan.plan_files()}
        self._each_once("the table", self._rows("table").keys(), numbers)
        stored = len(list(self._folder.glob("warehouse/**/*.parquet")))
        self.figures["table files left to orphan removal"] = stored - len(used)

    def _expected(self, file):
        if file.flow == "webhook":
            return _csv((n, self._replies.get(n)) for n in _numbers(file))
        kept = (n for n in _numbers(file) if file.flow != "files" or n % 97)
        return _csv((n, "x" * file.width) for n in kept)

    def _stored(self, flow):
        """Every name in the target, hidden ones too, with its bytes."""
        if flow != "s3":
            top = self._folder / "out" / flow
            for path in filter(lambda path: path.is_file(), top.rglob("*")):
                yield str(path.relative_to(top)), path.read_bytes()
            return
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket="chaos", Prefix="out/")
        for key in (found["Key"] for page in pages for found in page.get("Contents", ())):
            yield key[4:], self._s3.get_object(Bucket="chaos", Key=key)["Body"].read()

    def _outputs(self):
        report = self.broken[WHOLE_OUT].append
        for flow in ("files", "s3", "webhook", "fanout"):
            due = {file.key: file for file in self._good if file.flow == flow}
            for name, data in self._stored(flow):
                if name not in due:
                    report(f"{flow}/{name} is an orphan")
                elif data != self._expected(due.pop(name)):
                    report(f"{flow}/{name} has the wrong bytes")
            self.broken[NOTHING_VANISHES] += [f"{flow}/{name} is missing" for name in due]
        for flow, name, digest in map(str.split, self._log("seen")):
            path = self._folder / "out" / flow / name
            if not path.exists() or digest != hashlib.sha256(path.read_bytes()).hexdigest():
                report(f"{flow}/{name} was visible before it was whole")
        rows = self._rows("fanout")
        whole = {_csv([(n, "x" * file.width)]): n for n, file in rows.items()}
        for flow in ("required", "optional"):
            found = []
            for name, data in self._stored(flow):
                if data in whole and not name.startswith("."):
                    found.append(whole[data])
                else:
                    report(f"{flow}/{name} is an orphan")
            self._each_once(f"the {flow} branch", rows.keys(), found)
        # MinIO lists uploads reliably only for a whole key.
        for key in (f"out/{file.key}" for file in self._good if file.width > 1000):
            if self._s3.list_multipart_uploads(Bucket="chaos", Prefix=key).get("Uploads"):
                report(f"s3/{key} has an upload that was left open")
