"""The confirm stage: the finalists again, on fresh seeds and the test split, look by look."""

from study.analysis.looks import planned_looks
from study.analysis.ranking import finalists, standings
from study.analysis.verdict import judge
from study.planning.plan import Plan
from study.scheduling.stage import Search, unsettled
from study.storage.ledger import Ledger
from study.storage.records import Record, Slot, confirm_seed
from study.storage.results import estimated, results_table, row


def looks_asked_for(plan: Plan) -> list[int]:
    """Return the seeds at each look of a new round."""
    first = plan.request.confirm_seeds
    if not first:
        return []
    # Without a baseline there is no claim to decide, and a smoke test has to stay quick.
    if plan.request.plans_looks and plan.space.baselines and plan.scale != "smoke":
        return planned_looks(first)
    return [first]


class ConfirmStage:
    def __init__(self, plan: Plan, ledger: Ledger, search: Search) -> None:
        self.plan, self.ledger, self.search = plan, ledger, search
        self.asked = looks_asked_for(plan)
        self._spending = ledger.spending
        self._proposed_seeds = 0
        self.is_ahead = bool(self.asked)
        """Whether it may still propose trials."""

        arms = search.arms if plan.confirm_all else min(search.arms, 2)
        sides = arms + len(plan.space.baselines)
        # While the search has trials to run, its winner may be a new one.
        rounds = ledger.rounds if search.unproposed else self._rounds()
        looks = (self._looks_of(len(rounds)) if self.asked else []) or [0]
        self.seeds = looks[0]
        """The fewest that each finalist ends this launch with."""
        self.fewest_trials = sides * self.seeds
        self.trials = sides * max([*looks, *self.asked] if search.unproposed else looks)
        self._to_propose = self.trials if search.unproposed else self._trials_left(rounds)

    @property
    def unproposed(self) -> int:
        return self._to_propose if self.is_ahead else 0

    def asks_for(self, slot: Slot) -> bool:
        return slot.stage == "confirm" and slot.seed_number < max(self._looks_of(slot.round), default=0)

    def propose(self) -> list[Slot]:
        """Call this when no trial is running. It returns one look's trials, and records a round that is new."""
        slots: list[Slot] = []
        if self.is_ahead and not self._proposed_seeds:
            rounds = self._rounds()
            if len(rounds) > len(self.ledger.rounds):
                self.ledger.append("round", configurations=rounds[-1])
            self._proposed_seeds = self._looks_of(len(rounds))[0]
            slots = self._first_slots(rounds)
        rounds = self.ledger.rounds
        looks = self._looks_of(len(rounds))
        while self.is_ahead and not slots:
            later = [seeds for seeds in looks if seeds > self._proposed_seeds]
            if not (rounds and later) or self._is_decided(len(rounds), self._proposed_seeds):
                self.is_ahead = False
            else:
                slots, self._proposed_seeds = self._slots(rounds, self._proposed_seeds, later[0]), later[0]
        if self.is_ahead:
            self._to_propose = len(self._slots(rounds, self._proposed_seeds, looks[-1]))
            self.is_ahead = self._proposed_seeds < looks[-1]
        return slots

    def tell(self, record: Record) -> None:
        """A look's seeds are all chosen before it begins."""

    def _looks_of(self, round: int) -> list[int]:
        return self._spending.looks_in_force(round, self.asked, self.plan.request.plans_looks)

    def _is_decided(self, round: int, seeds: int) -> bool:
        """Whether the study has taken this look or a later one, and its verdict leaves no claim open."""
        table = results_table(self.ledger)
        has_looked = len(table.about.rounds) == round and table.about.confirm_seeds >= seeds
        return has_looked and not judge(table).is_undecided

    def _trials_left(self, rounds: list[list[str]]) -> int:
        if not (rounds and self.asked):
            return 0
        first, looks = self._first_slots(rounds), self._looks_of(len(rounds))
        later = self._slots(rounds, looks[0], looks[-1])
        if not first and later and self.ledger.launches and self._is_decided(len(rounds), looks[0]):
            return 0
        return len(first) + len(later)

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

    def _first_slots(self, rounds: list[list[str]]) -> list[Slot]:
        """What earlier rounds left unfinished of their first look, and then the last round's first look."""
        earlier = [record.slot for record in self.ledger.records if 0 < record.slot.round < len(rounds)]
        wanted = [slot for slot in earlier if slot.seed_number < self._looks_of(slot.round)[0]]
        return unsettled(wanted, self.ledger) + self._slots(rounds, 0, self._looks_of(len(rounds))[0])

    def _slots(self, rounds: list[list[str]], start: int, stop: int) -> list[Slot]:
        """The last round's trials that are still to run, with its seeds from number `start` up to `stop`."""
        slots = [
            Slot(self.ledger.configurations[name], len(rounds), confirm_seed(len(rounds), number))
            for name in (rounds[-1] if rounds else [])
            for number in range(start, stop)
        ]
        return unsettled(slots, self.ledger)
