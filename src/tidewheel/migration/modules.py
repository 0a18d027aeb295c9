"""One of the user's Python files, read and never executed."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_ELSEWHERE = re.compile(r"virtualenv|external_?python|docker|kubernetes|pyspark", re.IGNORECASE)
"""Operators and decorators whose function runs in an environment of its own."""
_NEVER_TRUE = re.compile(r"(\w+\.)?TYPE_CHECKING|__name__ == '__main__'")
_CATCHES_IMPORTS = re.compile(r"\b(ImportError|ModuleNotFoundError)\b")


class Module:
    def __init__(self, file: str, name: str, source: bytes) -> None:
        self.file = file
        self._package = name if file.endswith("/__init__.py") else name.rpartition(".")[0]
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self.tree = ast.Module([], [])  # Loading the file says what is wrong with it.
        self.definitions = {node.name: node for node in self.tree.body if isinstance(node, Definition)}
        self.aliases: dict[str, str] = {}
        """The full name of each that is imported."""
        self.stars: list[str] = []
        self.changes_path = b"sys.path" in source
        self.optional: set[ast.AST] = set()
        """Imports whose failure the file is ready for."""
        self.starting_at: dict[int, Definition | ast.Lambda] = {}
        self._elsewhere: set[str] = set()
        self.locals: dict[ast.AST, ast.expr | None] = {}
        """What each use of a function's own name stands for, if the function binds it only once."""
        for node in ast.walk(self.tree):
            self._note(node)
        self.constants = _bound(self.live(self.tree))

    def dotted(self, node: ast.expr) -> str:
        """The full name that an expression refers to, as far as imports tell; empty if it is no name."""
        attributes = []
        while isinstance(node, ast.Attribute):
            attributes.append(node.attr)
            node = node.value
        return ".".join([self.aliases.get(node.id, node.id), *attributes[::-1]]) if isinstance(node, ast.Name) else ""

    def imported(self, node: ast.Import | ast.ImportFrom) -> list[str]:
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        parts = self._package.split(".")
        base = parts[: len(parts) - node.level + 1] if node.level else []
        return [".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names]

    def live(self, top: ast.AST) -> Iterator[ast.AST]:
        """The nodes under `top` that a worker may execute, in order. A module's definitions are left out."""
        pending = [top]
        while pending:
            yield (node := pending.pop())
            children: list[ast.AST] = list(ast.iter_child_nodes(node))
            match node:
                case ast.Module():
                    children = [child for child in children if not isinstance(child, Definition)]
                case ast.Expr(ast.Constant()) | ast.keyword("doc" | "doc_md" | "description"):
                    children = []
                case ast.If(ast.Name() | ast.Attribute() | ast.Compare(ast.Name("__name__"))):
                    if _NEVER_TRUE.fullmatch(ast.unparse(node.test)):
                        children = list(node.orelse)
                case ast.FunctionDef() if self._runs_elsewhere(node):
                    children = list(node.decorator_list)
            pending += reversed(children)

    def _runs_elsewhere(self, function: ast.FunctionDef) -> bool:
        decorators = (each.func if isinstance(each, ast.Call) else each for each in function.decorator_list)
        return function.name in self._elsewhere or any(_ELSEWHERE.search(self.dotted(each)) for each in decorators)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Import() | ast.ImportFrom():
                for alias, name in zip(node.names, self.imported(node), strict=True):
                    if alias.name == "*":
                        self.stars.append(name.removesuffix(".*"))
                    elif alias.asname or isinstance(node, ast.ImportFrom):
                        self.aliases[alias.asname or alias.name] = name
            case ast.Try(handlers=handlers):
                if any(each.type and _CATCHES_IMPORTS.search(ast.unparse(each.type)) for each in handlers):
                    self.optional.update(ast.walk(node))
            case ast.Call(function, keywords=keywords):
                for keyword in keywords:
                    named = keyword.arg == "python_callable" and isinstance(keyword.value, ast.Name)
                    if named and _ELSEWHERE.search(self.dotted(function)):
                        self._elsewhere.add(ast.unparse(keyword.value))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.starting_at[min(each.lineno for each in [node, *node.decorator_list])] = node
                own = _bound(inside := list(ast.walk(node)))
                self.locals |= {each: own[each.id] for each in inside if isinstance(each, ast.Name) and each.id in own}
            case ast.Lambda():
                self.starting_at.setdefault(node.lineno, node)


def _bound(nodes: Iterable[ast.AST]) -> dict[str, ast.expr | None]:
    """The names that these nodes bind, each with its value if it has only one."""
    values: dict[str, ast.expr] = {}
    bindings: Counter[str] = Counter()
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                bindings[name] += 1
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                values[name] = value
    return {name: values.get(name) if count == 1 else None for name, count in bindings.items()}
