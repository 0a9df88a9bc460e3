import pytest

from study.storage.ledger import Ledger
from study.storage.records import Configuration, Launch, Request, Slot
from tests.study.analysis.tables import DEFINITION
from trainables.errors import BadInput
from trainables.training.messages import Point, Update

SLOT = Slot(
    Configuration(
        "rho=0.9", "rho=0.9", "avae", "avae", {"rho": 0.9}, baseline=False, sampled=False, from_range=False, varied=[]
    ),
    0,
    0,
)


def begin_launch(ledger, code_version):
    request = Request({}, seeds=1, trials=1, confirm_seeds=0)
    launch = dict.fromkeys(Launch.__dataclass_fields__) | {"request": request, "requests": [request], "withdrawn": []}
    launch |= {"looks": [], "classes": {"a": [1, 1, 1]}, "code_version": code_version}
    ledger.define(DEFINITION)
    ledger.append("launch", **Launch(**launch).to_json())


def points(*epochs, time_ms):
    return [Point(epoch, time_ms, {"train/loss": 1 / epoch}) for epoch in epochs]


@pytest.fixture
def ledger(tmp_path):
    """One trial that logged three epochs, was cut off, and finished from its checkpoint at the first."""
    ledger = Ledger(tmp_path)
    with ledger.writing():
        begin_launch(ledger, "old")
        ledger.start(SLOT)
        ledger.update(Update(trial=0, points=points(1, time_ms=1), checkpoint=b"state", precision="bf16"))
        ledger.update(Update(trial=0, points=points(2, 3, time_ms=1), precision="bf16", compiled=True))
        begin_launch(ledger, "new")
        ledger.start(SLOT)
        assert ledger.resume_state(0).read_bytes() == b"state"
        final = points(2, 3, 4, time_ms=2)
        ledger.update(Update(trial=0, state="complete", points=final, checkpoint=b"weights", precision="fp32"))
    return ledger


def test_repeated_epochs_are_kept_once_and_mixed_attempts_are_remembered(ledger):
    (record,) = Ledger(ledger.folder).records
    assert record == ledger.records[0]
    assert record.curve == points(1, 2, 3, time_ms=1) + points(4, time_ms=2)
    assert (record.precisions, record.code_versions, record.compiled) == ({"bf16", "fp32"}, {"old", "new"}, True)
    assert [path.read_bytes() for path in (ledger.folder / "checkpoints").iterdir()] == [b"weights"]


def test_a_log_cut_at_any_byte_opens_and_can_be_extended(ledger):
    whole = ledger.log.read_bytes()
    for length in range(0, len(whole), 7):
        ledger.log.write_bytes(whole[:length])
        cut = Ledger(ledger.folder)
        assert not any(record.settled for record in cut.records)
        with cut.writing():
            cut.define(DEFINITION)
            cut.append("round", configurations=["a"])
        assert Ledger(ledger.folder).rounds == [["a"]]
        assert ledger.log.read_bytes().startswith(whole[: whole.rfind(b"\n", 0, length) + 1])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b'"definition"', b"\0\0", "line 1 of .* is damaged"), (b'"format": 2', b'"format": 3', "upgrade")],
)
def test_a_log_with_no_definition_or_of_a_newer_format_is_refused(ledger, old, new, message):
    ledger.log.write_bytes(ledger.log.read_bytes().replace(old, new, 1))
    with pytest.raises(BadInput, match=message):
        Ledger(ledger.folder)


@pytest.mark.parametrize(("last_best", "kept"), [(None, {b"peak", b"last"}), (3, {b"last"})])
def test_the_best_epochs_checkpoint_is_kept_unless_it_is_the_last(tmp_path, last_best, kept):
    ledger = Ledger(tmp_path)
    with ledger.writing():
        begin_launch(ledger, "a")
        ledger.start(SLOT)
        ledger.update(Update(trial=0, points=points(1, 2, time_ms=1), best_epoch=2, best=b"peak", checkpoint=b"state"))
        ledger.update(
            Update(trial=0, state="complete", points=points(3, time_ms=1), best_epoch=last_best, checkpoint=b"last")
        )
    assert {path.read_bytes() for path in (tmp_path / "checkpoints").iterdir()} == kept
    assert Ledger(tmp_path).best_checkpoint(0).read_bytes() == (b"last" if last_best else b"peak")


def test_blank_lines_and_windows_line_ends_change_nothing(ledger):
    ledger.log.write_bytes(b"\xef\xbb\xbf" + ledger.log.read_bytes().replace(b"\n", b"\r\n \n") + b"\n")
    assert (Ledger(ledger.folder).records, Ledger(ledger.folder).damaged_lines) == (ledger.records, [])


@pytest.mark.parametrize("lines", [1, 4], ids=["a new log", "an older log"])
def test_a_state_that_the_log_never_saw_is_not_resumed_from(tmp_path, lines):
    ledger = Ledger(tmp_path)
    with ledger.writing():
        begin_launch(ledger, "a")
        ledger.start(SLOT)
        ledger.update(Update(trial=0, points=points(1, time_ms=1), checkpoint=b"state"))
    with Ledger(tmp_path).writing():
        assert ledger.resume_state(0).exists()
    ledger.log.write_bytes(b"".join(ledger.log.read_bytes().splitlines(keepends=True)[:lines]))
    other = Ledger(tmp_path)
    with other.writing():
        other.start(SLOT)
    assert not other.resume_state(0).exists()
