"""Where an object's `doneFile` marker may be."""


class Markers:
    def __init__(self, template: str, prefix: str) -> None:
        self._template = template
        self._top = prefix[: prefix.rfind("/") + 1]
        self.are_shared = "{key}" not in template
        """Whether one marker can stand for several objects."""

    def of(self, key: str) -> list[str]:
        """Beside the object. A fixed name may also be in any folder above, up to the prefix."""
        folder, slash, name = key.rpartition("/")
        own = self._template.format(key=name, stem=name.rpartition(".")[0] or name)
        found = [folder + slash + own]
        while own == self._template and len(folder + slash) > len(self._top):
            folder, slash, _ = folder.rpartition("/")
            found.append(folder + slash + own)
        return found
