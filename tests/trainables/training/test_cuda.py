"""The rarer paths, on a GPU: each must keep its tensors there. The common ones are in the contract suite."""

from dataclasses import replace

import pytest
import torch

from tests.trainables.attacks.helpers import images, network, survivors
from tests.trainables.methods.cases import CASES, on, small
from tests.trainables.training import packs
from trainables.data.named import load_data
from trainables.losses.alpha import SHAPES
from trainables.method import METHODS
from trainables.randomness import stream
from trainables.training.messages import Assignment
from trainables.training.pace import trial_seconds
from trainables.training.pack import Pack
from trainables.training.trial import Trial

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

SHORT = {"epochs": 2, "batch_size": 256, "attack_steps": 1, "finetune_epochs": 1, "drift_steps": 2, "eval_every": 1}
VARIATIONS = [
    *((name, {}) for name in CASES),
    *(("advcl", {"alpha_schedule": shape, "cluster_weight": 0}) for shape in (*SHAPES, "learned")),
    *(("acl", {"protocol": protocol}) for protocol in ("lp", "aff")),
    ("advcl", {"variant": "advcl", "network": "resnet", "encoder": "4x4", "flip": "true"}),
]


@pytest.fixture(scope="module")
def colored():
    """Enough images for ClusterFit's largest number of clusters."""
    return load_data("color-digits", {"train_size": 512, "val_size": 20, "test_size": 20})


def trial(name, data, resume=None, saved=None, **changes):
    params = small(name, **SHORT | changes)
    assignment = Assignment(trial=0, method=CASES[name][0], params=params, seed=0, score_test=True, prunable=True)
    return Trial(assignment, METHODS, on("cuda", data), resume, saved)


def finished(run):
    while (update := run.advance()).state == "unfinished":
        pass
    assert update.state == "complete", update.error
    assert all(tensor.is_cuda for tensor in run.loop.method.state_dict().values())
    return update


def test_a_tensor_or_a_generator_of_the_host_is_refused():
    """Or a mock GPU would pass everything."""
    there, here = torch.ones(3, device="cuda"), torch.ones(3)
    for mistake in (lambda: there + here, lambda: here[there.long()], lambda: there.uniform_(generator=stream("cpu"))):
        with pytest.raises(RuntimeError, match="device"):
            mistake()
    with torch.autocast("cuda", torch.bfloat16):
        assert (there @ there[:, None]).dtype == torch.bfloat16


@pytest.mark.parametrize(("name", "changes"), VARIATIONS, ids=str)
def test_a_trial_resumes_and_scores_every_task(name, changes, colored):
    first = trial(name, colored, **changes).advance(0, save=True)
    assert first.state == "unfinished", first.error
    run = trial(name, colored, first.checkpoint, **changes)
    assert run.loop.steps == 1
    assert "test/robust_accuracy" in finished(run).points[-1].metrics


@pytest.mark.parametrize(("first", "second"), [("vae", "avae_ss"), ("simclr", "simclr, alf")])
def test_a_trial_starts_from_a_checkpoint(first, second, colored):
    finished(trial(second, colored, saved=finished(trial(first, colored)).checkpoint, init="given"))


def test_pseudo_labels_and_images_to_pretrain_on_may_be_given(colored):
    data = replace(colored, pretraining=replace(colored), pseudo_labels=torch.arange(512)[:, None] % 3)
    finished(trial("advcl", data, pseudo_labels="given", pretrain_data="other"))


@pytest.mark.parametrize("case", packs.CASES)
def test_a_pack_stays_whole_in_bf16_and_across_a_resume(case, digits, monkeypatch):
    data = on("cuda", digits)
    monkeypatch.delattr("trainables.training.trial.score_alone")
    before = Pack(packs.trials(data, case, precision="bf16")).advance(0, save=True)
    pack = Pack(packs.trials(data, case, resume=[update.checkpoint for update in before], precision="bf16"))
    updates = before + packs.finish(pack)
    assert [(u.state, u.error, u.notice) for u in updates] == [
        (state, None, None) for state in ("unfinished", "complete") for _ in range(3)
    ]
    assert pack.width >= 3


@pytest.mark.parametrize(("name", "members"), [("avae_ss", 3), ("advcl", 1)])
def test_a_dry_run_can_time_steps(name, members, colored):
    assert trial_seconds(METHODS[name], small(name), on("cuda", colored), members) > 0


def test_autoattack_breaks_what_it_does_on_the_host():
    pytest.importorskip("pyautoattack")
    model, x = network(4), images(12)
    expected = survivors("autoattack", model, x, 0.08)
    assert survivors("autoattack", model.cuda(), x.cuda(), 0.08).equal(expected)
