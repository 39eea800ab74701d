"""What a study costs a site and the provider.

python -m benchmarks.studies table FRAMINGHAM.csv [--sites 10 100] [--people 424] [--model histograms]
python -m benchmarks.studies pictures MRI.parquet [--sites 10 100] [--people 120]

One site and the provider are real commands, timed by their processor time. The other sites answer from this process,
with the real masks and signatures, but with one shared cohort and no noise.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml

import ppml_hf
from benchmarks.measuring import keep_apart, machine
from ppml_hf.analyses.choice import analysis_of
from ppml_hf.privacy.owner.gaussian import SharedGaussian
from ppml_hf.privacy.owner.ledger import Ledger, Spending
from ppml_hf.storage import cards
from ppml_hf.studies.mailbox import Mailbox
from ppml_hf.studies.owner import joining
from ppml_hf.studies.owner.cohort import Seat, holding_out
from ppml_hf.studies.owner.member import Member
from ppml_hf.studies.owner.state import Journal, KeyRecord
from ppml_hf.studies.signing import signing_key, study_keygen
from ppml_hf.studies.study import Study

LABEL, FLAGS = "TenYearCHD", ("male", "currentSmoker", "prevalentHyp", "diabetes")
BOUNDS = {"age": (18, 100), "totChol": (0, 700), "sysBP": (60, 300), "BMI": (10, 60), "glucose": (0, 400)}
SCHEMA = {"version": 1, "label": LABEL, "classes": [0, 1], "positive": 1}
COLUMNS = {name: {"role": "sensitive", "type": "category", "values": [0, 1]} for name in FLAGS} | {
    name: {"role": "sensitive", "type": "real", "bounds": list(bounds)} for name, bounds in BOUNDS.items()
}
# A small parent measures the command, as a child inherits its parent's peak.
MEASURING = """import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)"""
# The program, with a site's waiting left out: it sleeps until it is asked, instead of looking again and again.
SITE = """import itertools, os, time
from ppml_hf.cli.app import main
from ppml_hf.studies.exchange import Exchange
def wait(exchange, rounds=itertools.count(1)):
    names = [f"{exchange.name}/s.{name}.msg" for name in (f"{next(rounds):02}-asked", "ended")]
    while not any(map(os.path.exists, names)):
        time.sleep(0.3)
Exchange.wait = wait
main()"""
PROGRAM = "-m", "ppml_hf"


def start(*arguments: object) -> "subprocess.Popen[str]":
    home = {"PPML_HF_HOME": tempfile.mkdtemp(dir=Path.cwd()), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", MEASURING, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | home)


def used(process: "subprocess.Popen[str]") -> list[float]:
    """Processor seconds and peak megabytes."""
    return list(map(float, process.communicate()[0].split()))


def agreed(sites: int, **fields: Any) -> Path:
    Path("schema.yaml").write_text(yaml.safe_dump(SCHEMA | {"columns": COLUMNS}))
    folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
    keys = {f"site{number:03}": study_keygen(folder / f"site{number:03}") for number in range(sites)}
    (folder / "study.yaml").write_text(yaml.safe_dump({"version": 1, "name": "s", "sites": keys, **fields}))
    return folder / "study.yaml"


def conduct(file: Path, data: str, others: str) -> list[float]:
    study, folder = Study.of(file), file.parent
    place = "--exchange", folder / "exchange"
    site = start("-c", SITE, "study", "join", file, data, "--key", folder / "site000", "--accept-outlier", *place)
    provider = start(*PROGRAM, "study", "run", file, "--out", folder / "model", *place)
    with ExitStack() as stack:
        stack.enter_context(patch.object(SharedGaussian, "_noised", lambda _, totals, scale: totals))
        seat = Seat(1, holding_out(study.holdout, bytes(32)))
        cohort, mailbox = (
            stack.enter_context(analysis_of(study).open_cohort(study, others, seat, {})),
            Mailbox(study, place[1]),
        )
        steps = []
        for name in study.names[1:]:
            (home := folder / f"{name}.home").mkdir()
            spending = Spending(ledger=Ledger(home / "ledger.json"))
            key, record = signing_key(folder / name), KeyRecord(folder / name, study)
            member = Member(study, name, key, record, Journal(home, study), spending, lambda: cohort)
            steps.append(joining.site_steps(member, analysis_of(study), mailbox, accept_outlier=True))
        while provider.poll() is None and not site.poll():
            seen = len(mailbox.sizes)
            mailbox.look()
            if seen < len(mailbox.sizes):
                for own in steps:
                    next(own, None)
            time.sleep(0.1)
    sent, asked = (sum(own.stat().st_size for own in place[1].glob(name)) for name in ("*site000*", "*asked*"))
    rounds = json.loads((folder / "model" / "study.json").read_text())["rounds"]
    return [rounds, *used(site), sent / 1e3, asked / 1e3, *used(provider)]


def costs(kind: str, source: Path, counts: list[int], people: int, repeats: int, model: str | None) -> None:
    if kind == "table":
        frame, data = pd.read_csv(source), ["own.csv", "others.csv"]
        for name, count in zip(data, (people, 424), strict=True):
            frame.sample(count, replace=True, random_state=0)[[*COLUMNS, LABEL]].to_csv(name, index=False)
        fields: dict[str, Any] = {"table": {"schema": "../schema.yaml"} | ({"model": model} if model else {})}
        summary = ["table", "summarize", data[0], "summary", "--schema", "schema.yaml"]
    else:
        from datasets import Dataset

        pictures, data = Dataset.from_parquet(str(source)).shuffle(0), ["own", "others"]
        for name, count in zip(data, (people, 24), strict=True):
            pictures.select(range(count)).save_to_disk(name)
        fields = {"pictures": {"classes": pictures.features["label"].names}}
        summary = ["summarize", data[0], "summary", "--classes", ",".join(fields["pictures"]["classes"])]
    lines = []
    for sites in counts:
        runs = []
        for file in (agreed(sites, epsilon=4, **fields) for _ in range(repeats)):
            alone, study = used(start(*PROGRAM, *summary, "--epsilon", 4, "--overwrite")), conduct(file, *data)
            runs.append([*alone, *study])
        least = np.min(runs, axis=0)  # other work on the machine only adds time
        lines.append([sites, *(f"{own:,.2f}" for own in (least[3] / least[0], *least))])
    header = "sites, site / summary, summary s, MB, rounds, site s, MB, kB sent, kB read, provider s, MB"
    print(f"{machine()}. The least of {repeats} runs.\n\n{cards.table(header.split(', '), lines)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["table", "pictures"])
    parser.add_argument("source", type=lambda path: Path(path).resolve())
    parser.add_argument("--sites", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--people", type=int)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--model", choices=["histograms", "regression"])
    given = parser.parse_args()
    compileall.compile_dir(ppml_hf.__path__[0], quiet=1)  # as pip does, or a start would count the compiler too
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        keep_apart(Path(scratch))
        people = given.people or {"table": 424, "pictures": 120}[given.what]
        costs(given.what, given.source, given.sites, people, given.repeats, given.model)


if __name__ == "__main__":
    main()
