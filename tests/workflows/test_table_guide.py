from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppml_hf import Schema
from ppml_hf.privacy.owner.ledger import Ledger
from tests.support.guides import blocks, follow

PAGE = "docs/tables.md"


def visits(count=200, each=3):
    random, who = np.random.default_rng(0), np.repeat(np.arange(count), each)
    ill = random.random(len(who)) < 0.3

    def days(first, span, size):
        return (pd.Timestamp(first) + pd.to_timedelta(random.integers(0, span, size), "D")).strftime("%d.%m.%Y")

    columns = {
        "Pat_No": 4_100_000 + 7 * who,
        "Pat_Name": [f"Hollis {chr(65 + n // 26)}{chr(97 + n % 26)}" for n in who],
    }
    columns |= {"Born": days("1935", 22_000, count)[who], "Seen": days("2023", 900, len(who))}
    columns |= {"Postcode": random.choice(["02141", "02139"], count)[who], "Sex": random.choice(["F", "M"], count)[who]}
    columns["CRP"] = [f"{value:.1f}" if value > 5 else "<5" for value in random.lognormal(2 + 2.5 * ill, 0.6)]
    columns["Xray"] = np.where(random.random(len(who)) < 0.3, "", np.where(ill, "abnormal", "normal"))
    columns |= {"Ward": random.choice(["East", "West"], len(who)), "Notes": [f"rang Hollis on line {n}" for n in who]}
    return pd.DataFrame(
        columns | {"Pneumonia": np.where(np.arange(len(who)) % 50 == 1, "", np.where(ill, "Yes", "No"))}
    )


@pytest.mark.slow
def test_the_guide_runs_as_written_and_nothing_that_names_a_patient_leaves(run):
    table = visits()
    table.to_csv("visits.csv", index=False)
    Path("schema.yaml").write_text(next(text for language, text in blocks(PAGE) if language == "yaml"))
    follow(PAGE, run)
    roles = {column.name: column.role for column in Schema.load("draft.yaml").columns if not column.sensitive}
    assert roles == {"Pat_No": "person"} | dict.fromkeys(("Pat_Name", "Postcode", "Notes"), "drop")
    assert [charge.unit for charge in Ledger().account().charges] == ["person"]
    leaving = b"".join(file.read_bytes() for file in Path("summary").rglob("*") if file.is_file())
    assert not [text for text in ("Hollis", "4100007", table.Born[0]) if text.encode() in leaving]
