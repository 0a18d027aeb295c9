"""Markdown and Python as plain data. The page builds its own elements from these, so users' text is never HTML."""

import re
from functools import lru_cache
from textwrap import dedent

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from pygments.lexers.python import PythonLexer
from pygments.token import Token

Piece = str | dict[str, object]

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_WEB = re.compile(r"https?://|mailto:", re.IGNORECASE)
_KINDS = {
    Token.Comment: "comment",
    Token.String: "string",
    Token.Number: "number",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Name.Function: "name",
    Token.Name.Class: "name",
    Token.Name.Decorator: "name",
}
_MOST_COLOURED = 200_000


def outline(markdown: str) -> list[Piece]:
    """Text, and elements as {tag, children, href}. An image becomes a link, since showing it would call its host."""
    return _children(SyntaxTreeNode(_MARKDOWN.parse(dedent(markdown))))


def _children(node: SyntaxTreeNode) -> list[Piece]:
    return [piece for child in node.children for piece in _pieces(child)]


def _pieces(node: SyntaxTreeNode) -> list[Piece]:
    match node.type:
        case "text" | "softbreak":
            return [node.content if node.type == "text" else " "]
        case "code_inline" | "fence" | "code_block":
            return [{"tag": "code" if node.type == "code_inline" else "pre", "children": [node.content]}]
        case "link" | "image":
            target = str(node.attrs.get("href") or node.attrs.get("src"))
            return (
                [{"tag": "a", "href": target, "children": _children(node)}] if _WEB.match(target) else _children(node)
            )
    return [{"tag": node.tag, "children": _children(node)}] if node.tag and not node.hidden else _children(node)


@lru_cache(maxsize=16)
def highlight(source: str) -> list[list[tuple[str, str]]]:
    """Each line as its pieces: a kind, which may be empty, and the text."""
    coloured = len(source) <= _MOST_COLOURED
    lines: list[list[tuple[str, str]]] = [[]]
    for token, text in PythonLexer(stripnl=False).get_tokens(source) if coloured else [(Token.Text, source)]:
        kind = next((name for family, name in _KINDS.items() if token[: len(family)] == family), "")
        for number, part in enumerate(text.split("\n")):
            if number:
                lines.append([])
            line = lines[-1]
            line.append((kind, line.pop()[1] + part if line and line[-1][0] == kind else part))
    return lines if any(text for _, text in lines[-1]) else lines[:-1]
