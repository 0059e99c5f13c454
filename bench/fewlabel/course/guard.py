"""Notices when a student's code replaces something that our cells call, such as `torch.allclose`, and puts it back."""

import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

ABSENT = object()


def _members(owner: Any, words: set[str]) -> dict[str, Any]:
    members = getattr(owner, "__dict__", {})
    found = {word: members[word] for word in words & members.keys()}
    return found | {"__code__": owner.__code__} if isinstance(owner, FunctionType) else found


def _reachable(names: dict[str, Any], words: set[str]) -> list[tuple[str, Any, dict[str, Any]]]:
    """Each object that `words` lead to from `names`: its dotted name, itself, and its members among the `words`."""
    queue, found = list(names.items()), {}
    for path, owner in queue:
        if id(owner) not in found:
            found[id(owner)] = path, owner, (members := _members(owner, words))
            queue += [(f"{path}.{word}", member) for word, member in sorted(members.items())]
    return list(found.values())


def _acts(value: Any) -> bool:
    return callable(value) or isinstance(value, ModuleType | property)


def _acting(names: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in names.items() if _acts(each)}


@contextmanager
def guarded(names: dict[str, Any], words: set[str], allowed: set[str] | None) -> Iterator[list[str]]:
    """Yields a list, which afterwards names what was replaced among the builtins, `names` and their members.

    `words` are the names that our cells mention. Whatever is `allowed` may be replaced. If that is None, the
    replacements are listed, but stay.
    """
    changed: list[str] = []
    watched = {name: names[name] for name in sorted(words & names.keys())}
    tables = [(vars(builtins), _acting(vars(builtins))), (names, _acting(watched))]
    owners = _reachable(watched, words)

    def must_restore(name: str) -> bool:
        if allowed is None or name not in allowed:
            changed.append(name)
        return allowed is not None and name not in allowed

    yield changed
    for table, saved in tables:  # the builtins come first, since the lines below need them
        for name, old in saved.items():
            if table.get(name) is not old and must_restore(name):
                table[name] = old
    for path, owner, before in owners:
        now = _members(owner, words)
        for word in before.keys() if isinstance(owner, ModuleType) else before.keys() | now.keys():  # a module may grow
            old, new = before.get(word, ABSENT), now.get(word, ABSENT)
            if old is not new and (_acts(old) or _acts(new) or word == "__code__") and must_restore(f"{path}.{word}"):
                delattr(owner, word) if old is ABSENT else setattr(owner, word, old)
