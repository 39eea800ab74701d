"""The provider's part in a study: asking, summing, and writing the result."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppml_hf.analyses.rounds import OutOfRounds
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say
from ppml_hf.storage.layouts import REPORT, STUDY_RECORD, Layout
from ppml_hf.storage.locations import read_json
from ppml_hf.storage.outputs import check_free, staged
from ppml_hf.studies.mailbox import Mailbox, Steps, StudyStatus
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.study import Study


@dataclass(frozen=True)
class StudyResult:
    returned: Any  # by `run_study`. Never None, which stands for a study that is still waiting
    write: Callable[[Path], None]  # into a folder that does not exist yet. It includes the files of the `Course`
    remarks: list[str]  # for the terminal


class ProviderHalf(ABC):
    """What the provider needs of an analysis."""

    product = "result"  # what messages call the output

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The files of the output. They are all that an overwrite deletes."""

    def check(self, study: Study) -> None:  # noqa: B027
        """Refuse terms that no provider may work with. The exchange has not been touched yet."""

    @abstractmethod
    def conduct(self, study: Study, coordinator: Coordinator, noise: float) -> Steps[StudyResult]:
        """Run each planner by `yield from coordinator.ask(...)`. `noise` is that of a count with the whole budget."""


def run(
    study: Study,
    analysis: ProviderHalf,
    exchange: str | Path,
    out: Path,
    inputs: Sequence[object],
    once: bool,
    without: Sequence[str],
    finish: bool,
    overwrite: bool,
) -> Any:
    analysis.check(study)
    inputs, product = [*inputs, *study.subject.inputs()], analysis.product
    earlier = read_json(out / STUDY_RECORD) if (out / STUDY_RECORD).is_file() else {}
    if earlier.get("digest") != study.digest:
        check_free(out, analysis.layout, overwrite, inputs)
    mailbox = Mailbox(study, exchange, patient=not once)
    coordinator = Coordinator(mailbox, finish, without)
    result = mailbox.follow(_steps(study, analysis, coordinator), once)
    if isinstance(result, StudyStatus):
        return None
    if overwrite or earlier.get("transcript") != coordinator.asked:  # a scheduled job may come here again
        with staged(out, analysis.layout, overwrite, inputs) as folder:
            result.write(folder)
    coordinator.end()
    say(" ".join(result.remarks))
    if coordinator.ending:
        say(
            f"The study {study.name} had ended before this run, so this is the {product} of the sites' data as it was "
            f"then. For a {product} of new data, they start a study under a new `name`.",
            headline=True,
        )
    say(f"The {product} is in {out}. Read {out / REPORT}, and share it with `ppml-hf push`.", headline=True)
    return result.returned


def _steps(study: Study, analysis: ProviderHalf, coordinator: Coordinator) -> Steps[StudyResult]:
    try:
        noise = yield from coordinator.open()
        return (yield from analysis.conduct(study, coordinator, noise))
    except OutOfRounds:
        if coordinator.ran_out or coordinator.ending:
            coordinator.end()
            raise PpmlError(
                f"The study {study.name} has ended without a {analysis.product}, as too few of its rounds were "
                "complete. The sites keep the ε that they have not spent, and can start again under a new `name`."
            ) from None
        raise PpmlError(
            f"The {len(coordinator.summed)} complete round(s) of the study {study.name} give no {analysis.product} "
            f"yet. Wait for {listing(coordinator.left)}, leave sites out with {argument('without')}, or have the "
            "others agree on a study under a new `name`."
        ) from None


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
