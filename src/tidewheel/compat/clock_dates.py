"""Finding out whether a `start_date` is computed from the clock. Its value cannot tell us, so we read the source."""

import ast
import re
from collections.abc import Iterator, Sequence

_CLOCKS = frozenset({"now", "utcnow", "today", "yesterday", "tomorrow", "days_ago"})
_MENTION = re.compile(rf"\b({'|'.join(_CLOCKS)})\s*\(".encode())


def _name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
    return None


def _bindings(tree: ast.AST) -> Iterator[tuple[str | None, ast.expr]]:
    """Each name, key or keyword that is given a value, and each function with what it returns."""
    for node in ast.walk(tree):
        match node:
            case ast.Assign():
                yield from ((_name(target), node.value) for target in node.targets)
            case ast.AnnAssign(value=ast.expr() as value):
                yield _name(node.target), value
            case ast.keyword(arg="start_date"):
                yield "start_date", node.value
            case ast.Dict():
                for key, value in zip(node.keys, node.values, strict=True):
                    if isinstance(key, ast.Constant) and key.value == "start_date":
                        yield "start_date", value
            case ast.FunctionDef():
                yield from ((node.name, n.value) for n in ast.walk(node) if isinstance(n, ast.Return) and n.value)


class ClockDates:
    def __init__(self, sources: Sequence[bytes]) -> None:
        """The DAG file comes first, and then the user's modules that it imported."""
        self._trees = [ast.parse(source) for source in sources] if any(map(_MENTION.search, sources)) else []
        self._values: dict[str | None, list[ast.expr]] = {}
        for tree in self._trees:
            for name, value in _bindings(tree):
                self._values.setdefault(name, []).append(value)
        calls = (node for tree in self._trees[:1] for node in ast.walk(tree) if isinstance(node, ast.Call))
        self._own = {call.lineno: each.value for call in calls for each in call.keywords if each.arg == "start_date"}

    def moves(self, line: int | None, year: int) -> bool:
        """For the DAG made on this line, which starts in this year."""
        pending = [self._own[line]] if line in self._own else list(self._values.get("start_date", ()))
        seen: set[str | None] = {None}
        found = False
        while pending:
            for node in ast.walk(pending.pop()):
                name = _name(node)
                if isinstance(node, ast.Call) and _name(node.func) in _CLOCKS:
                    found = True
                elif isinstance(node, ast.Constant) and str(node.value)[:4] == str(year):
                    # The date is written out, so any clock that we met belongs to something else of the same name.
                    return False
                elif name not in seen:
                    seen.add(name)
                    pending += self._values.get(name, ())
        return found
