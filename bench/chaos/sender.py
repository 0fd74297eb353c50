"""Sends files of numbered rows, and logs what it sent."""

import asyncio
import json
from typing import NamedTuple

SHARES = {"files": 0.45, "s3": 0.25, "table": 0.26, "webhook": 0.037, "fanout": 0.003}
_TABLE_EVERY = 5
"""A commit is dear, so a table gets fewer and larger files."""
_PART_BYTES = 5 * 1024 * 1024


class Sent(NamedTuple):
    flow: str
    key: str
    first: int
    count: int
    width: int
    fate: str
    """`SUCCEEDED`, or the error code with which it must fail."""

    def content(self):
        rows = "".join(f"{n},{self.width}\n" for n in range(self.first, self.first + self.count))
        return f"n,width\n{rows}{'one,two' if self.fate == 'INVALID_DATA' else ''}".encode()


class Sender:
    def __init__(self, folder, s3, log):
        self.sent = []
        self._folder = folder
        self._s3 = s3
        self._log = log
        self._next = 1
        self._due = dict.fromkeys(SHARES, 0.0)
        self._turns = 0

    def plan(self, flow, count, width=3, fate="SUCCEEDED"):
        sent = Sent(flow, f"{self._next:08}.csv", self._next, count, width, fate)
        self._next += count
        self.sent.append(sent)
        print(json.dumps(sent._asdict() | {"size": len(sent.content())}), file=self._log)
        return sent

    async def put(self, sent):
        await asyncio.to_thread(self._put, sent)

    async def send_shares(self, rows, last=False):
        self._turns += 1
        files = []
        for flow, share in SHARES.items():
            self._due[flow] += rows * share
            if self._due[flow] > 0 and (flow != "table" or last or self._turns % _TABLE_EVERY == 1):
                count = max(2, int(self._due[flow]) + 1)
                self._due[flow] -= count
                files.append(self.plan(flow, count))
        for sent in files:
            await self.put(sent)

    async def send_bait(self, flow):
        """A small file, so that a fault has something to strike. `upload` is two parts on S3."""
        wide = flow == "upload"
        await self.put(self.plan("s3", 60, _PART_BYTES // 50) if wide else self.plan(flow, 2))

    async def send_slowly(self, seconds):
        """Writes in place, and stalls for longer than the source's `settle`."""
        sent = self.plan("files", 100)
        lines = sent.content().splitlines(keepends=True)
        with self._path(sent).open("wb", buffering=0) as file:
            file.write(b"".join(lines[:50]))
            await asyncio.sleep(seconds)
            file.write(b"".join(lines[50:]))

    def _path(self, sent):
        return self._folder / "in" / sent.flow / sent.key

    def _put(self, sent):
        if sent.flow == "s3":
            self._s3.put_object(Bucket="chaos", Key=f"in/{sent.key}", Body=sent.content())
        else:
            hidden = self._folder / f"{sent.key}.sending"
            hidden.write_bytes(sent.content())
            hidden.rename(self._path(sent))
