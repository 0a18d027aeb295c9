from hypothesis import given, settings
from hypothesis import strategies as st

from tidewheel.runner.logs import Masker


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.text("abé", min_size=1, max_size=5), max_size=3), st.text("abé ", max_size=30), st.integers(1, 7))
def test_chunks_make_no_difference_and_no_secret_shows(secrets, text, size):
    masker, data = Masker(secrets), text.encode()
    shown = b"".join(masker.feed(data[start : start + size]) for start in range(0, len(data), size)) + masker.flush()
    hidden = {
        at + step
        for secret in secrets
        for at in range(len(text))
        if text.startswith(secret, at)
        for step in range(len(secret))
    }
    assert shown.decode() == masker.text(text)
    assert shown.decode().replace("*", "") == "".join(letter for at, letter in enumerate(text) if at not in hidden)


def test_a_secret_is_masked_as_python_and_json_quote_it():
    secret = 'pä"ss\\word\n'
    assert Masker([secret]).text(f"{secret!r} " + r'"p\u00e4\"ss\\word\n"') == "'***' \"***\""


def test_output_that_cannot_start_a_secret_is_not_held_back():
    assert Masker(["secret"]).feed(b"50% done, se") == b"50% done, "
