"""Turns a document into a search record: its title, and how often each word occurs."""

import re
from collections import Counter
from html.parser import HTMLParser

from pydantic import BaseModel

import tpf


class Document(BaseModel):
    key: str
    text: str


class SearchRecord(BaseModel):
    key: str
    title: str
    terms: dict[str, int]


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)


def read_document(snapshot: tpf.ObjectSnapshot) -> Document:
    return Document(key=snapshot.key, text=snapshot.text or "")


def strip_markup(document: Document) -> Document:
    if not document.key.lower().endswith(".html"):
        return document
    parser = _VisibleText()
    parser.feed(document.text)
    parser.close()
    return Document(key=document.key, text="\n".join(parser.pieces))


def index(document: Document) -> SearchRecord:
    title = document.text.strip().partition("\n")[0].strip("# \r")
    terms = Counter(re.findall(r"\w{3,}", document.text.casefold()))
    return SearchRecord(key=document.key, title=title, terms=dict(terms.most_common()))
