"""Which programs a shell script starts, and which of them Lambda has."""

import re
from collections.abc import Iterator

from tidewheel.migration.project import UNKNOWN

# Lambda's Python runtimes are built on the minimal image of Amazon Linux 2023: bash, coreutils and little else.
_BASH = """. : [ [[ alias bg bind break builtin caller cd continue declare dirs disown echo enable eval exit export
    false fg getopts hash jobs kill let local mapfile popd printf pushd pwd read readarray readonly return set shift
    shopt source test times trap true type typeset ulimit umask unalias unset wait"""
_COREUTILS = """arch b2sum base32 base64 basename basenc cat chgrp chmod chown cksum comm cp csplit cut date dd df dir
    dirname du expand expr factor fmt fold groups head id install join link ln logname ls md5sum mkdir mkfifo mktemp mv
    nl nproc numfmt od paste pr printenv readlink realpath rm rmdir seq sha1sum sha256sum sha512sum shred shuf sleep
    sort split stat stty sum sync tac tail tee touch tr truncate tsort tty uname unexpand uniq unlink wc whoami yes"""
ON_LAMBDA = frozenset(f"{_BASH} {_COREUTILS} awk bash curl egrep fgrep gawk grep pip python python3 sed sh".split())

PACKAGES = {"aws": "awscli", "dbt": "dbt-core", "papermill": "papermill", "soda": "soda-core", "scrapy": "scrapy"}
"""Commands that a requirement brings."""
INSTEAD = {
    "find": "Use a glob",
    "gunzip": "Use `python -m gzip -d`",
    "gzip": "Use `python -m gzip`",
    "hostname": "Use `uname -n`",
    "mysql": "Use SQLExecuteQueryOperator",
    "psql": "Use SQLExecuteQueryOperator",
    "scp": "Use SFTPOperator",
    "sftp": "Use SFTPOperator",
    "spark-submit": "Submit the job to EMR or Glue",
    "ssh": "Use SSHOperator",
    "tar": "Use `python -m tarfile`",
    "unzip": "Use `python -m zipfile -e`",
    "wget": "Use curl",
    "which": "Use `command -v`",
    "zip": "Use `python -m zipfile -c`",
}

_OPAQUE = re.compile(r"\{\{.*?\}\}|\$\{[^}]*\}|\$?\(\(.*?\)\)|\[\[ .*? \]\]|(?<==)\([^)]*\)", re.DOTALL)
_UNSAID = re.compile(r"\{%.*?%\}|\{#.*?#\}|\\\n", re.DOTALL)
_HEREDOC = re.compile(r"""(?<!<)<<-?\s*['"\\]?(\w+)['"]?([^\n]*)\n.*?(?:^\s*\1\s*$|\Z)""", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*) | (?P<redirect>[\d&]?[<>]+&?(?!\()) | (?P<end>;;|[<>$]\(|[\n;&|()`])
    | (?P<word>(?:'[^']*'|"(?:\\.|\$\([^()]*\)|[^"\\])*"|\\.|\$(?!\()|[^\s;&|()<>`'"\\$])+)""",
    re.VERBOSE | re.DOTALL,
)
_FUNCTION = re.compile(r"(?<![\w-])(?:function\s+([\w-]+)|([\w-]+)\s*\(\s*\))")
_BEFORE = re.compile(
    r"if|then|elif|else|while|until|do|time|exec|env|nice|nohup|timeout|stdbuf|[!{]|\w+\+?=.*|-.*|[\d.]+[smh]?",
    re.DOTALL,
)
"""Words after which the command is still to come."""
_NOT_PROGRAMS = frozenset({"fi", "done", "esac", "for", "select", "case", "command"})


def programs(script: str) -> list[str]:
    """Those named plainly. What is computed, or given by its path, is passed over."""
    script = _HEREDOC.sub(r"\2\n", _OPAQUE.sub(UNKNOWN, _UNSAID.sub(" ", script)))
    own = {name for pair in _FUNCTION.findall(script) for name in pair} | _NOT_PROGRAMS
    words = _first_words(_FUNCTION.sub("\n", script))
    return [word for word in words if re.fullmatch(r"[A-Za-z][\w.+-]*", word) and word not in own]


def _first_words(script: str) -> Iterator[str]:
    at_start, in_pattern, is_target = True, False, False
    outer: list[bool] = []
    """For each substitution that is open, whether the command around it was still to come."""
    for token in _TOKEN.finditer(script):
        kind, text = token.lastgroup, token[0]
        if in_pattern:
            in_pattern, at_start = text not in (")", "esac"), True
        elif kind == "end":
            if text.endswith("(") or (text == "`" and not outer):
                outer.append(at_start)
                at_start = True
            else:
                at_start = outer.pop() if text in (")", "`") and outer else True
            in_pattern = text == ";;"
        elif kind == "word":
            if text.startswith('"') or "=" in text:
                for inner in re.findall(r"\$\(([^()]*)\)", text):
                    yield from _first_words(inner)
            if at_start and not is_target and not _BEFORE.fullmatch(text):
                at_start, in_pattern = False, text == "case"
                yield text
        is_target = kind == "redirect"
