"""From typed settings to a plan."""

import re
from dataclasses import fields, make_dataclass, replace
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import FloatDistribution, IntDistribution

from search_spaces import Arm
from search_spaces.catalogue import BUILT_IN, find_sweep, questions
from search_spaces.sweep_rho import sweep_rho
from study.planning import settings
from study.planning.distributions import listed_values
from study.planning.planner import make_plan
from study.scheduling.outline import outline
from study.scheduling.schedule import Schedule
from study.storage.ledger import Ledger
from tests.study.commands import SWEEPS
from trainables.errors import BadInput
from trainables.methods import AVAE, VAE


def plan(*typed, sweep=sweep_rho, **flags):
    return make_plan("sweep_rho", sweep, typed=typed, **flags)


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("scale", ["smoke", "quick", "paper"])
def test_every_built_in_sweep_plans_at_every_scale_on_a_small_set(name, scale):
    planned = make_plan(*find_sweep(name), scale=scale, data="digits")
    assert planned.question == questions()[name]
    assert planned.definition.value("train_size") == len(planned.data.train) <= 4000
    assert not planned.idle
    assert planned.request.confirm_seeds == (5 if scale == "paper" else 3)


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("scale", ["smoke", "quick", "paper"])
def test_every_arm_of_a_built_in_sweep_has_its_rate_and_its_noise_tuned(name, scale):
    space = make_plan(*find_sweep(name), scale=scale, data="digits").space
    for arm in (*space.arms, *space.baselines):
        wanted = {"lr", "sigma2"} & arm.method.parameters_by_name().keys()
        if space.with_defaults(arm.method, arm.pins).get("learn_sigma2") or name == "sweep_sigma2_init":
            wanted.discard("sigma2")  # It is learned, or holding it is what the baseline is for.
        if (name, arm.name) in [("sweep_fast_at", "published"), ("sweep_finetune", "as_it_came")]:
            wanted.discard("lr")  # One is a given recipe, and the other does not train.
        own = {key.removeprefix(f"{arm.name}.") for key in space.varied if "." in key}
        assert wanted <= own | (space.varied.keys() - arm.pins.keys()), arm.name


def test_the_default_name_says_what_is_unusual():
    assert plan().name == plan(data="digits").name == "sweep_rho"
    assert plan(scale="smoke", data="Color-Digits").name == "sweep_rho-smoke-color-digits"
    assert plan(scale="paper", data="digits").name == "sweep_rho-paper-digits"


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("rho=0.9,0.95", ["rho = 0.95, 0.90,", "rho=.9,0.9,95e-2", "ρ=[0.9, 0.95]", "rho=0.9;rho=0.95"]),
        ("rho=0.8,0.9", ["rho=0.8\u00a0,0.9"]),
        ("lr=0.001", ["lr=1e-3", "LR=1E-03", "lr=1e−3", "lr=1/1000", "lr=0.001:0.001", "lr=0.001\r", "lr='0.001'"]),
        ("lr=1e-4:1e-2:log", ["lr=0.0001 : 0.01 : LOG", "lr=1e-4:1e-2:log;lr=1e-4:1e-2:log"]),
        ("batch_size=1000", ["batch-size=1e3", "batch_size=1_000", "batch_size=1000.0", "batch_size=１０００"]),
        ("encoder=64x32", ["encoder=64X32", "encoder=64×32", "encoder=64 x 32"]),
        ("batch_norm=false", ["batch_norm=False", "batch_norm=0", "batch_norm=no"]),
        ("network=conv", ["network=Conv", "network = CONV "]),
        ("sigma2=0.5", ["σ²=1/2"]),
        ("baselines=none", ["baselines=None"]),
        ("probe_penalty=0.01,1", ["probe-penalty = 1, 1e-2,", "probe_penalty=[1/100, 1.0, 1]"]),
        ("attack=pgd", ["attack=PGD"]),
    ],
)  # fmt: skip
def test_values_as_people_type_them_give_the_same_study(clean, typed):
    expected = plan(clean)
    assert (expected.space.axis, expected.definition) != (plan().space.axis, plan().definition)
    for variant in typed:
        planned = plan(*variant.split(";"))
        assert (planned.space.axis, planned.definition) == (expected.space.axis, expected.definition), variant


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("rho", "not KEY=VALUE"),
        ("rho=,", "has no values"),
        ("rho=-0.1", "nearest valid value is 0$"),
        ("rho=0.5:1", "nearest valid value is 0.999"),
        ("rho=0.9:0.5", "write rho=0.5:0.9"),
        ("rho=0:0.9:log", "must start above 0"),
        ("rho=0:0.9:0.1", "LOW:HIGH:log"),
        ("rho=0,95", "decimal comma; write rho=0.95"),
        ("latent=1,024", "commas separate values"),
        ("lr=nan", "not a number"),
        ("lr=inf", "not a number"),
        ("lr=1/0", "not a number"),
        ("lr=0", "out of range"),
        ("epochs=2.5", "not a whole number"),
        ("epochs=1e999", "not a whole number"),
        ("batch_size=1", "nearest valid value is 2"),
        ("eps=8", r"did you mean 8/255\?"),
        ("sigma2=0,5", "write sigma2=0.5, or sigma2=0.0,5 for two values"),
        ("rho=0,5,0,95", "write rho=0.5,0.95$"),
        ("encoder=256,256", "write encoder=256x256 for that"),
        ("decoder=[512, 256]", "write decoder=512x256 for that, or decoder=256,512"),
        ("lr=1e-2:1e-4:log", "write lr=1e-4:1e-2:log$"),
        ("encoder=256x", "write 256x256"),
        ("encoder=0", "write 256x256"),
        ("encoder=99999", "nearest valid width is 16384"),
        ("encoder=64:128", "takes a list"),
        ("batch_norm=maybe", "true or false"),
        ("eps=0.1,0.2", "eps defines the score"),
        ("attack_steps=5:20", "attack_steps defines the score"),
        ("val_size=100,200", "val_size defines the score"),
        ("train_size=4001", "nearest valid value is 4000"),
        ("baselines=vea", "nearest is 'vae'"),
        ("network=resent", "nearest is 'resnet'"),
        ("preprocessing=plain,logit", "preprocessing defines the score"),
        ("seeds=3", "use --seeds"),
        ("probe_penalty=0.01:1", "takes a list"),
        ("probe_penalty=-1", "out of range"),
        ("attack=pdg", "nearest is 'pgd'"),
        ("attack=pgd,worst", "attack defines the score"),
        ("references=some", "references"),
    ],
)
def test_bad_settings_name_their_cause(typed, message):
    with pytest.raises(BadInput, match=message):
        plan(typed)


@given(st.sampled_from(list(AVAE.parameters_by_name().values())), st.text("0123456789.,:/-ex logn[]", max_size=12))
def test_any_text_is_refused_or_gives_legal_values(parameter, text):
    try:
        choice = settings.distribution(parameter, text)
    except BadInput:
        return
    for value in listed_values(choice) or (choice.low, choice.high):
        assert type(getattr(AVAE.Config(**{parameter.name: value}), parameter.name)) is type(parameter.default)


def test_settings_fix_list_or_range():
    planned = plan("eps=8/255", "lr=1e-3", "latent=8:32", "epochs=1,2,3", "rho=0.9")
    assert (planned.definition.value("eps"), planned.definition.value("lr")) == (8 / 255, 1e-3)
    assert listed_values(planned.space.axis["rho"]) == (0.9,)
    assert list(planned.space.nuisance) == ["epochs", "latent", "sigma2"]
    assert planned.space.nuisance["latent"] == IntDistribution(8, 32)
    assert planned.request.trials == 3, "every listed value is tried unless --trials says otherwise"
    assert plan("rho=0.1:0.9:log").space.axis["rho"] == FloatDistribution(0.1, 0.9, log=True)


def test_a_key_reaches_every_method_that_has_it_but_never_a_pin():
    baselines = [VAE, Arm(AVAE, {"sigma2": 1, "lr": 1e-4}, name="pinned")]
    planned = plan("sigma2=0.2", "decoder_noise=true,false", sweep=replace(sweep_rho, baselines=baselines))
    point = {"rho": 0.5, "lr": 0.1, "decoder_noise": True}
    vae, pinned = (planned.space.configuration(point, baseline).params for baseline in planned.space.baselines)
    assert (vae["sigma2"], pinned["sigma2"], pinned["lr"]) == (0.2, 1.0, 1e-4)
    assert "decoder_noise" not in vae
    assert [list(planned.space.nuisance_of(baseline)) for baseline in planned.space.baselines] == [
        ["lr"],
        ["decoder_noise"],
    ]


@pytest.mark.parametrize("typed", ["rho=0.5,0.9", "rho=0.5:0.9"])
def test_a_study_too_large_is_refused_before_it_is_built(tmp_path, typed):
    with pytest.raises(BadInput, match="over 100,000 trials, which is the limit"):
        Schedule(plan(typed, trials=10**9), Ledger(tmp_path))


def test_a_users_method_may_be_reformatted_and_its_axis_widened_but_not_changed(tmp_path):
    def definition(old, new):
        (path := tmp_path / "mine.py").write_text((SWEEPS / "paced.py").read_text().replace(old, new))
        return make_plan(*find_sweep(str(path))).definition

    original = definition("", "")
    assert definition("(0.06)", "(0.06)  # a comment") == definition("[0.5,", "[0.1, 0.5,") == original
    assert definition("(0.06)", "(0.07)") != original


MANY_RATES = "lr=" + ",".join(str(n / 1000) for n in range(1, 71))


@pytest.mark.parametrize(
    ("sweep", "typed", "idle"),
    [
        ("sweep_rho", ["sigma2_lr=0.1", "epochs=1"], {"sigma2_lr": "learn_sigma2=false"}),
        ("sweep_rho", ["sigma2_lr=0.1", "learn_sigma2=false,true", MANY_RATES], {}),
        ("sweep_gamma", ["finetune_lr=1"], {"finetune_lr": "protocol=probe"}),
        ("sweep_gamma", ["variant=rocl", "alpha_schedule=none"], {"gamma": "alpha_schedule=none"}),
        ("compare_contrastive", ["alpha_max=0.9"], {}),
    ],
)
def test_a_key_that_changes_no_trial_is_named(sweep, typed, idle, tmp_path):
    planned = make_plan(*find_sweep(sweep), scale="smoke", typed=typed)
    assert planned.idle == idle
    text = outline(Schedule(planned, Ledger(tmp_path)), "a machine")
    assert all(f"no effect  {key} while {reason}" in text for key, reason in idle.items())
    assert ("no effect" in text) == bool(idle)


def test_the_last_value_of_a_large_grid_decides_the_gpu_share_too():
    assert plan("rho=" + ",".join(str(n / 100) for n in range(70))).gpu_share == 0.25
    assert plan("network=mlp,resnet", "sigma2=" + ",".join(map(str, range(1, 71)))).gpu_share == 1


def test_a_list_that_could_be_one_value_is_named_and_a_repeated_key_is_always_a_list():
    assert plan("encoder=32,64").origin.notes["lists"] == "encoder=32,64 is a list of 2 values; for one, write 32x64"
    assert listed_values(plan("encoder=64", "encoder=32").space.nuisance["encoder"]) == ("32", "64")
    assert listed_values(plan("kl_warmup=0", "kl_warmup=5").space.nuisance["kl_warmup"]) == (0, 5)


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (float | None, "0.1", 0.1),
        ("Optional[int]", "None", None),
        ("None | bool", "yes", True),
        (int | float, "2.5", 2.5),
        (Literal["a", "b"], "b", "b"),
        (tuple[int, int], "1", BadInput),
        (float, "none", BadInput),
    ],
    ids=str,
)
def test_a_users_parameter_gets_values_of_its_type(annotation, text, expected):
    (parameter,) = fields(make_dataclass("Config", [("mine", annotation, "a" if text == "b" else 1)]))
    if expected is BadInput:
        with pytest.raises(BadInput, match="mine"):
            settings.value(parameter, text)
    else:
        assert repr(settings.value(parameter, text)) == repr(expected)


@pytest.mark.parametrize(
    "typed", ["eps=8", "lr=1e-2:1e-4:log", "rho=0.9:0:log", "kl_warmup=0,5", "encoder=64,32", "encoder=64:32", "rho=2"]
)
def test_what_a_refusal_suggests_is_accepted(typed):
    key = typed.partition("=")[0]
    with pytest.raises(BadInput) as refusal:
        plan(typed)
    advice = re.split("; |: ", str(refusal.value))[-1]
    suggested = re.findall(rf"(?:{key}=|mean |value is )([\w./:,-]*\w)", advice)
    assert suggested and all(plan(f"{key}={text}") for text in suggested)
