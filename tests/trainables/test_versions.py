"""The version of the training code."""

import ast

import pytest

from trainables.versions import code_digest

CODE = 'def double(x):\n    """Twice."""\n    return 2 * x  # not 3\n'


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDY_DATA", str(tmp_path / "data"))

    def digest(code):
        (tmp_path / "module.py").write_text(code)
        return code_digest(tmp_path)

    return digest


def test_only_the_code_counts(digest_of):
    assert digest_of(CODE) == digest_of("# New.\ndef double( x ):\n    return 2*x\n")
    assert digest_of(CODE) != digest_of(CODE.replace("2", "3"))


def test_the_same_bytes_are_parsed_once(digest_of, monkeypatch):
    digest = digest_of(CODE)
    with monkeypatch.context() as patch:
        patch.delattr(ast, "parse")
        assert digest_of(CODE) == digest


def test_a_damaged_or_unwritable_cache_changes_nothing(digest_of, tmp_path, monkeypatch):
    digest = digest_of(CODE)
    (kept,) = tmp_path.glob("data/*/*")
    kept.write_bytes(b"\xff")
    assert digest_of(CODE) == digest
    monkeypatch.setenv("STUDY_DATA", str(kept / "below-a-file"))
    assert digest_of(CODE) == digest
