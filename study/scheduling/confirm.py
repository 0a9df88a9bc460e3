"""The confirm stage: the finalists again, on fresh seeds and the test split."""

from study.analysis.ranking import finalists, standings
from study.analysis.suggestions import MAX_SEEDS
from study.planning.plan import Plan
from study.scheduling.stage import Search, unsettled
from study.storage.history import History
from study.storage.ledger import Ledger
from study.storage.records import Record, Request, Slot
from study.storage.results import estimated, row

ROUND_SEEDS = MAX_SEEDS
"""Round r trains seeds from r times this, so no round shares a seed with the search or with another round."""


def round_seeds_in_force(history: History, own: Request) -> int:
    finished = [outcome.launch.round_seeds for outcome in history.outcomes if outcome.round_has_ended]
    return max([own.confirm_seeds, *finished])


class ConfirmStage:
    def __init__(self, plan: Plan, ledger: Ledger, search: Search) -> None:
        self.plan, self.ledger, self.search = plan, ledger, search
        self.round_seeds = round_seeds_in_force(ledger, plan.request)
        self.seeds = self.round_seeds if plan.request.confirm_seeds else 0
        """Those that this launch trains for each finalist."""
        arms = search.arms if plan.confirm_all else min(search.arms, 2)
        self.trials = (arms + len(plan.space.baselines)) * self.seeds
        self.is_ahead = self.seeds > 0
        # While the search has trials to run, its winner may be a new one.
        self._to_propose = self.trials if search.unproposed else len(self._slots(self._rounds()))

    @property
    def unproposed(self) -> int:
        return self._to_propose if self.is_ahead else 0

    def asks_for(self, slot: Slot) -> bool:
        return slot.stage == "confirm" and slot.seed - slot.round * ROUND_SEEDS < self.round_seeds

    def propose(self) -> list[Slot]:
        """Call this once the search has ended. It records a new round if one is needed."""
        if not self.is_ahead:
            return []
        self.is_ahead, rounds = False, self._rounds()
        if len(rounds) > len(self.ledger.rounds):
            self.ledger.append("round", configurations=rounds[-1])
        return self._slots(rounds)

    def tell(self, record: Record) -> None:
        """A round's seeds are all chosen before it begins."""

    def _rounds(self) -> list[list[str]]:
        """The recorded rounds, and a new one if validation now names another configuration for a side of a claim."""
        searched = [record for record in self.ledger.records if self.search.asks_for(record.slot)]
        rows = [estimated(row(self.ledger, record), self.ledger.last_race) | {"counted": True} for record in searched]
        chosen = finalists(standings(rows, self.plan.objective), self.plan.confirm_all)
        rounds, names = self.ledger.rounds, [standing.configuration for standing in chosen]
        last = rounds[-1] if rounds else []
        sides = {standing.configuration for standing in chosen if standing.baseline or self.plan.confirm_all}
        if names and (names[:1] != last[:1] or not sides <= set(last)):
            return [*rounds, names]
        return rounds

    def _slots(self, rounds: list[list[str]]) -> list[Slot]:
        """What earlier rounds left unfinished, and then the last round."""
        if not rounds:
            return []
        last = len(rounds)
        slots = [
            record.slot for record in self.ledger.records if record.slot.round < last and self.asks_for(record.slot)
        ]
        for name in rounds[-1]:
            slots += [Slot(self.ledger.configurations[name], last, last * ROUND_SEEDS + n) for n in range(self.seeds)]
        return unsettled(slots, self.ledger)
