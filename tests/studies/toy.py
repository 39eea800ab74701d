"""A consortium in one process, and a mechanism small enough to show the protocol alone: each person is one number."""

from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import pytest
import yaml

from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.analyses.owner.gate import Cost
from ppml_hf.analyses.rounds import Check, OutOfRounds, Question
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.storage.records import encoded
from ppml_hf.studies import messages
from ppml_hf.studies.entry import join_study
from ppml_hf.studies.mailbox import Mailbox, StudyStatus
from ppml_hf.studies.owner.cohort import Cohort
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.signing import study_keygen
from ppml_hf.studies.study import Study
from tests.support import samples

UNIT = 2**16
NAMES = ("east", "north", "south", "west")


class Count(Question, frozen=True):
    """A histogram of the people's numbers."""

    bins: int = 4


class Above(Check, frozen=True):
    limit: int


class Numbers:
    questions, exact = Count | Above, None

    def __init__(self, numbers):
        self.numbers = numbers

    def cost(self, question):
        return Cost(values=getattr(question, "bins", 1), work=1)

    def answer(self, questions):
        return [self._vote(own) if isinstance(own, Above) else self._count(own) for own in questions]

    def _count(self, question):
        return Answer(UNIT * np.bincount(self.numbers % question.bins, minlength=question.bins), UNIT, UNIT)

    def _vote(self, question):
        votes = np.where(self.numbers > question.limit, UNIT, -UNIT).sum(keepdims=True)
        return Answer(votes, UNIT, UNIT, ["its numbers are too large"])


@contextmanager
def open_cohort(study, data, seat):
    numbers = np.array(data, np.int64)
    held_out = seat.held_out(range(len(numbers)))
    validating = Numbers(numbers[held_out]) if study.holdout else None
    yield Cohort(Numbers(numbers[~held_out]), validating, repr(list(data)), "person", ("number",), "some people")


def asking(*rounds):
    """A planner of fixed questions, which returns each round's totals."""
    totals = []
    try:
        for questions in rounds:
            totals.append((yield questions))
    except OutOfRounds:
        if not totals:
            raise
    return totals


class Consortium:
    """Each site has its own key and home. `data` holds what each one joins with."""

    def __init__(self, root, names=NAMES[:3], schema=samples.SCHEMA, **fields):
        self.root, self.names, self.exchange = root, sorted(names), root / "exchange"
        (root / "schema.yaml").write_text(schema)
        sites = {name: study_keygen(self.key(name)) for name in self.names}
        kind = {} if "pictures" in fields else {"table": {"schema": "schema.yaml"}}
        self.fields = {"version": 1, "name": "trial", "epsilon": 4, "holdout": 0, "sites": sites, **kind, **fields}
        self.file = self.copy("study.yaml")
        self.study = Study.of(self.file)
        self.data = {name: list(range(40 + 8 * place)) for place, name in enumerate(self.names)}

    def copy(self, file="other.yaml", **changes):
        (self.root / file).write_text(yaml.safe_dump(self.fields | changes))
        return self.root / file

    def key(self, site):
        return self.home(site).with_suffix(".key")

    def home(self, site):
        return self.root / f"site{self.names.index(site)}"

    def account(self, site):
        return Ledger(self.home(site) / "ledger.json").account()

    def rho(self, site):
        return sum(charge.rho for charge in self.account(site).charges)

    def join(self, site, study=None, exchange=None, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PPML_HF_HOME", str(self.home(site)))
            arguments = study or self.study, self.data[site], self.key(site), exchange or self.exchange
            return join_study(*arguments, **{"once": True} | options)

    def join_all(self, without=(), **options):
        return [self.join(site, **options) for site in self.names if site not in without]

    def provide(self, *rounds, finish=False, without=()):
        """One turn of an honest provider: the totals, or where the study stands."""
        mailbox = Mailbox(self.study, self.exchange)
        coordinator = Coordinator(mailbox, finish, without)

        def steps():
            yield from coordinator.open()
            totals = yield from coordinator.ask(asking(*rounds))
            coordinator.end()
            return totals

        return mailbox.follow(steps(), once=True)

    def complete(self, *rounds, without=()):
        for _ in range(len(rounds) + 5):
            if not isinstance(totals := self.provide(*rounds, without=without), StudyStatus):
                return totals
            self.join_all(without)
        raise AssertionError(totals)

    def path(self, round, site=None, exchange=None):
        return Path(exchange or self.exchange, Mailbox(self.study, self.exchange).name(round, site))

    def ask(self, round, questions, exchange=None, **changes):
        """Write the questions of a round as any provider could."""
        after = self.study.digest if round == 1 else messages.digest_of(self.path(round - 1).read_bytes())
        hellos = tuple(self.path(0, site).read_bytes() for site in self.names) if round == 1 else ()
        message = messages.Asking(after, msgspec.Raw(encoded(questions)), hellos, roster=self.study.places)
        self.path(round, None, exchange).write_bytes(messages.sealed(msgspec.structs.replace(message, **changes)))

    def words(self, round, site, exchange=None):
        content = self.path(round, site, exchange).read_bytes()
        return np.frombuffer(Mailbox(self.study, self.exchange).signed(content, messages.Reply, site, None)[1], "<u8")
