import pytest

from tidewheel.migration.commands import programs


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("a x && b || c; d | e &\nf", "a b c d e f"),
        ("A=1 B='x y' timeout 5m a --flag > out 2>&1", "a"),
        ("> out a", "a"),
        ("echo 'a; b' \"c | d\" e\\;f # g; h", "echo"),
        ('echo $(a x) y `b` z "$(c)"; V=$(d) e', "echo a b c d e"),
        ("a \\\n  not_this", "a"),
        ("if [ -f x ]; then a; else b; fi\nfor f in p q; do c $f; done", "a b c"),
        ("case $x in\n one|two) a ;;\n *) b ;;\nesac\nc", "a b c"),
        ("a <<'EOF' | b\nselect 1;\nfrom x\nEOF\nc", "a b c"),
        ("tidy() { a; }\ntidy", "a"),
        ("{% for x in y %} a {{ x | upper }}; {% endfor %} {{ params.tool }} run", "a"),
        ("n=$((x + y)); list=(p q); [[ a && b ]]; ./run.sh; $TOOL x", ""),
        ("echo 'never closed", "echo"),
    ],
)
def test_the_programs_that_a_script_starts(script, expected):
    assert programs(script) == expected.split()
