"""How many trials a race saves over an even grid and over Optuna's samplers, replayed on tables of real results.

Each Parquet file in the folder has a row per configuration: its parameters, one of which is `lr`, and `scores`, a list
with one score per seed, higher being better. A question takes a parameter with six or more values as the axis and `lr`
as the nuisance, and fixes the others at a random row. A trial draws one of its cell's scores, with replacement, and a
cell's truth is their mean. Regret is (best − chosen) / (best − median cell), capped at 1. A saving is the trials that
a baseline uses, over the trials with which the race reaches that baseline's mean regret.
"""

import argparse
import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

from study.analysis.race_model import Candidates, fit
from study.scheduling.race_sampler import CANDIDATE, RaceSampler

FEWEST_AXIS_VALUES = 6
FULL_GRID_SEEDS = 3
TRIALS = 120  # of TPE, and of the race
BUDGETS = (10, 20, 30, 40, 60, 80, 120)

Trials = tuple[list[int], list[float]]  # each trial's cell, and its score


@dataclass(frozen=True)
class Question:
    table: str
    scores: np.ndarray  # [arms, rates, seeds]
    seed: int

    @cached_property
    def candidates(self) -> Candidates:
        """The cells, arm by arm, with both parameters scaled by rank."""
        ranks = np.array(list(np.ndindex(self.scores.shape[:2])))
        return Candidates(ranks / ranks.max(axis=0), np.zeros(2, dtype=bool), ranks[:, 0])

    @cached_property
    def regrets(self) -> np.ndarray:
        """The regret of choosing each cell. Where the median cell is the best, every worse one has 1."""
        truth = self.scores.mean(axis=2).ravel()
        scale = max(truth.max() - np.median(truth), 1e-12)
        return np.minimum((truth.max() - truth) / scale, 1)

    def draws(self, most: int) -> np.ndarray:
        """The scores of each cell's first trials, `[cells, most]`. Every policy meets the same ones."""
        scores = self.scores.reshape(-1, self.scores.shape[2])
        picks = np.random.default_rng(self.seed).integers(scores.shape[1], size=(most, len(scores)))
        return np.take_along_axis(scores, picks.T, axis=1)


def draw_questions(tables: dict[str, pd.DataFrame], count: int, seed: int) -> list[Question]:
    """Questions from the tables in turn, so that any beginning of the list covers them evenly."""
    generator = np.random.default_rng(seed)
    parameters = {name: table.drop(columns=["lr", "scores"]) for name, table in tables.items()}
    ranks = {name: frame.rank(method="dense").to_numpy() for name, frame in parameters.items()}
    axes = {name: np.flatnonzero(ranks[name].max(axis=0) >= FEWEST_AXIS_VALUES) for name in tables}
    names = [name for name in tables if len(axes[name])]
    if not names:
        raise SystemExit(f"No table has a parameter, other than lr, with {FEWEST_AXIS_VALUES} values or more.")
    questions = []
    for number in range(count):
        name = names[number % len(names)]
        axis = generator.choice(axes[name])
        fixed = np.delete(ranks[name], axis, axis=1)
        rows = tables[name][(fixed == generator.choice(fixed)).all(axis=1)]
        cells = rows.pivot(index=parameters[name].columns[axis], columns="lr", values="scores")
        scores = np.array(cells.to_numpy().tolist(), dtype=float)
        questions.append(Question(name, scores, int(generator.integers(2**31))))
    return questions


def replay_even(question: Question, rates: int, seeds: int) -> tuple[int, float]:
    """The trials and the regret of an even grid that takes the best mean. Its rates are the middles of equal strata."""
    arms, available, _ = question.scores.shape
    rates = min(rates, available)
    columns = ((np.arange(rates) + 0.5) * available / rates).astype(int)
    cells = np.arange(arms * available).reshape(arms, available)[:, columns].ravel()
    means = question.draws(seeds)[cells].mean(axis=1)
    return len(cells) * seeds, question.regrets[cells[means.argmax()]]


def replay_optuna(question: Question, sampler: optuna.samplers.BaseSampler, trials: int) -> Trials:
    """The trials of one of Optuna's samplers, which sees both parameters by rank and reads every earlier result."""
    arms, rates, _ = question.scores.shape
    draws = question.draws(trials)
    search = optuna.create_study(direction="maximize", sampler=sampler)
    tried, scores = [], []
    for _ in range(trials):
        trial = search.ask()
        cell = trial.suggest_int("arm", 0, arms - 1) * rates + trial.suggest_int("rate", 0, rates - 1)
        scores.append(draws[cell, tried.count(cell)])
        tried.append(cell)
        search.tell(trial, scores[-1])
    return tried, scores


def replay_race(question: Question, trials: int) -> Trials:
    """The trials of a race. Each is chosen while the one before is pending, as on two cores."""
    draws = question.draws(trials)
    sampler = RaceSampler(question.candidates)
    search = optuna.create_study(direction="maximize", sampler=sampler)
    tried, scores = [], []
    for number in range(trials):
        cell = search.ask(sampler.space).params[CANDIDATE]
        if number:
            search.tell(number - 1, scores[-1])
        scores.append(draws[cell, tried.count(cell)])
        tried.append(cell)
    return tried, scores


def best_draw_regrets(question: Question, trials: Trials) -> list[float]:
    """The regret, after each trial, of taking the cell with the best single score."""
    tried, scores = trials
    return [question.regrets[tried[np.argmax(scores[:count])]] for count in range(1, len(tried) + 1)]


def leader_regrets(question: Question, trials: Trials) -> list[float]:
    """The regret, after each trial, of taking the leader under the race's model."""
    tried, scores = trials
    leaders = [fit(question.candidates, tried[:count], scores[:count]).leader for count in range(1, len(tried) + 1)]
    return question.regrets[leaders].tolist()


def saving(race: np.ndarray, baseline_trials: float, baseline_regret: float) -> float | None:
    """The saving of a race with these regrets, `[questions, trials]`, or None if it never reaches the baseline's."""
    reached = np.flatnonzero(race.mean(axis=0) <= baseline_regret)
    if not len(reached):
        return None
    return float(baseline_trials / (reached[0] + 1))


def mean_and_error(regrets: np.ndarray) -> dict[str, float]:
    return {"regret": float(regrets.mean()), "error": float(regrets.std(ddof=1) / math.sqrt(len(regrets)))}


def beside_race(regrets: np.ndarray, race: np.ndarray) -> dict[str, float]:
    """A baseline's regret, and how far it is above the race's on the same questions."""
    excess = mean_and_error(regrets - race[: len(regrets)])
    return {**mean_and_error(regrets), "above_race": excess["regret"], "above_race_error": excess["error"]}


def summarise(questions: list[Question], race: np.ndarray, samplers: dict[str, np.ndarray]) -> dict:
    """The savings, and each policy's regret by budget. The arrays hold regrets, `[questions, trials]`."""
    most_rates = max(question.scores.shape[1] for question in questions)
    grids = {
        (rates, seeds): np.array([replay_even(question, rates, seeds) for question in questions]).T
        for rates in range(1, most_rates + 1)
        for seeds in range(1, FULL_GRID_SEEDS + 1)
    }
    even_trials, even = grids[most_rates, FULL_GRID_SEEDS]
    tpe = samplers["tpe"][:, -1]
    by_budget = {}
    for budget in BUDGETS:
        ours = race[:, budget - 1]
        row = {"race": mean_and_error(ours)}
        affordable = [regrets for trials, regrets in grids.values() if trials.mean() <= budget]
        if affordable:
            row["best_even"] = beside_race(min(affordable, key=np.mean), ours)
        for name, regrets in samplers.items():
            if budget <= regrets.shape[1]:
                row[name] = beside_race(regrets[:, budget - 1], ours)
        by_budget[budget] = row
    return {
        "questions": len(questions),
        "saving_over_even": saving(race, even_trials.mean(), even.mean()),
        "saving_over_tpe": saving(race, TRIALS, tpe.mean()),
        "even_trials": float(even_trials.mean()),
        "even_regret": float(even.mean()),
        "tpe_regret": float(tpe.mean()),
        "by_budget": by_budget,
    }


def replay(questions: list[Question], gp_questions: int, gp_trials: int) -> dict:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    race = [leader_regrets(question, replay_race(question, TRIALS)) for question in questions]
    samplers = {"tpe": []}
    for question in questions:
        trials = replay_optuna(question, optuna.samplers.TPESampler(seed=question.seed), TRIALS)
        samplers["tpe"].append(best_draw_regrets(question, trials))
    for question in questions[:gp_questions]:
        trials = replay_optuna(question, optuna.samplers.GPSampler(seed=question.seed), gp_trials)
        samplers.setdefault("gp_best_draw", []).append(best_draw_regrets(question, trials))
        samplers.setdefault("gp_leader", []).append(leader_regrets(question, trials))
    return summarise(questions, np.array(race), {name: np.array(regrets) for name, regrets in samplers.items()})


def print_summary(summary: dict) -> None:
    for name, baseline in (("even", "The full even grid"), ("tpe", f"TPE at {TRIALS} trials")):
        factor = summary[f"saving_over_{name}"]
        outcome = f"saves {factor:.1f}×" if factor else f"does not reach it in {TRIALS} trials"
        print(f"{baseline} has a regret of {summary[f'{name}_regret']:.3f}; the race {outcome}.")
    for budget, row in summary["by_budget"].items():
        regrets = ", ".join(f"{name} {cell['regret']:.3f} ± {cell['error']:.3f}" for name, cell in row.items())
        print(f"{budget:4} trials: {regrets}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", type=Path, required=True, metavar="FOLDER", help="a folder of Parquet tables")
    parser.add_argument("--questions", type=int, default=1000, metavar="N")
    parser.add_argument("--gp-questions", type=int, default=0, metavar="N", help="replay GPSampler on the first N")
    parser.add_argument("--gp-trials", type=int, default=60, metavar="N", help="the trials that GPSampler gets")
    parser.add_argument("--seed", type=int, default=0, help="decides the questions and the draws")
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    if flags.questions < 2 or flags.gp_questions == 1 or flags.gp_questions < 0:
        parser.error("an error of the mean needs two questions or more")
    tables = {path.stem: pd.read_parquet(path) for path in sorted(flags.tables.glob("*.parquet"))}
    if not tables:
        parser.error(f"{flags.tables} holds no .parquet file")
    summary = replay(draw_questions(tables, flags.questions, flags.seed), flags.gp_questions, flags.gp_trials)
    if flags.json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(summary)


if __name__ == "__main__":
    main()
