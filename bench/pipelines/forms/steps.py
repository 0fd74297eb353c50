"""One trivial step in each form, between a step that makes items and one that sums them up."""

from collections.abc import AsyncIterator, Iterator

from pydantic import BaseModel


class Item(BaseModel):
    n: int


def make(count: Item) -> Iterator[Item]:
    return (Item(n=n) for n in range(count.n))


def total(items: Iterator[Item]) -> Item:
    """Depends on the order."""
    return Item(n=sum(place * item.n for place, item in enumerate(items, 1)))


def one_to_one(item: Item) -> Item:
    return Item(n=item.n + 1)


def one_to_many(item: Item) -> Iterator[Item]:
    yield Item(n=item.n + 1)


def many_to_one(items: Iterator[Item]) -> Item:
    return Item(n=sum(item.n for item in items))


def many_to_many(items: Iterator[Item]) -> Iterator[Item]:
    for item in items:
        yield Item(n=item.n + 1)


async def async_one_to_one(item: Item) -> Item:
    return Item(n=item.n + 1)


async def async_one_to_many(item: Item) -> AsyncIterator[Item]:
    yield Item(n=item.n + 1)


async def async_many_to_one(items: AsyncIterator[Item]) -> Item:
    return Item(n=sum([item.n async for item in items]))


async def async_many_to_many(items: AsyncIterator[Item]) -> AsyncIterator[Item]:
    async for item in items:
        yield Item(n=item.n + 1)
