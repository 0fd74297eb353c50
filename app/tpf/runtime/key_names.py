"""Reads what a person typed as a key: whole, below the prefix, or as a path or URL."""

import os

from tpf.connectors.protocol import Store


def spellings(text: str) -> list[str]:
    """On a command line, a name is first a path from the current folder."""
    return list(dict.fromkeys([os.path.abspath(text), text]))


def keys_in(store: Store, name: str) -> list[str]:
    """The keys that the name may stand for, the likeliest first."""
    if store.provider == "filesystem" and os.path.isabs(name):
        folder, file = os.path.split(name)
        root = os.path.join(os.path.realpath(store.container), "")
        path = os.path.join(os.path.realpath(folder), file)
        return [path.removeprefix(root)] if path.startswith(root) and path != root else []
    if name.startswith(top := store.address("x").removesuffix("x")):
        return [name.removeprefix(top)]
    folder = store.prefix.removesuffix("/") + "/"
    return list(
        dict.fromkeys([name, store.prefix + name, folder + name] if store.prefix else [name])
    )
