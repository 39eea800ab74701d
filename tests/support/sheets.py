"""CSV files as people save them, flaws included, for a model with a column of every kind."""

import csv
import io
from dataclasses import dataclass, replace

from ppml_hf.analyses.regression.equation import Factor, Term
from tests.support.calculators import COLUMNS, STUDY, TERMS, regression

HEADER = ["id", "born", "seen", "sex", "crp", "ward", "weight", "nodes", "smokes", "remark"]
MORE_COLUMNS = {
    "weight": {"role": "sensitive", "type": "real", "bounds": [1, 9000], "unit": "g"},
    "nodes": {"role": "sensitive", "type": "integer", "bounds": [0, 150]},
    "smokes": {"role": "sensitive", "type": "category", "values": ["hayır", "Straße", "12", "1.5", "NA"]},
}
MORE_TERMS = {
    Term("nodes", (Factor("nodes", "number", centre=2, limits=(0.5, 16), log=True),)): 0.2,
    Term("nodes=5 to under 10", (Factor("nodes", "group", "5 to under 10", fill=0.3, limits=(5, 10)),)): 0.4,
    Term("weight", (Factor("weight", "number", centre=3000, fill=70, limits=(2200, 4200)),)): 0.0003,
    **{
        Term(f"smokes={value}", (Factor("smokes", "value", value, fill=0.2),)): place / 7
        for place, value in enumerate(MORE_COLUMNS["smokes"]["values"])
    },
}
ODD_NUMBERS = [
    *("", "NA", "n/a", "-", "--", ".", "?", "null", "999", "999.0", "99", "-99", "9999", "-5", "−5", "0", "250", "1e2"),
    *("1,825", "1.825", "1 825", "1'825", "1.825,5", "1,825.5", "0,125", "12,5", "12.5", ".5", "5.", "+7", "<0.5"),
    *("> 100", "≥1,5", "high", "12 mg/L", "5%", "inf", "0x10", "1_0", "１２", "1.2.3", "(5)", "<", "1e999", "ND"),
]
ODD_DATES = [
    *("", "NA", "1970-02-30", "1970-13-01", "01/02/1970", "31.03.1970", "9999-12-31", "1970-01-01 08:30", "25569"),
    *(
        "1970-01-01T08:30:00Z",
        "1970-01-01 08:30 later",
        "2030-01-01",
        "1900-01-01",
        "1960-01-01",
        "1915-03-04",
        "1970-1-1",
    ),
]
ODD_CELLS = {
    "id": ["", "=1+1", "Max", "Total", "Müller; Anna", 'the "twin"', "007"],
    "born": ODD_DATES,
    "seen": ODD_DATES,
    "sex": ["", "f", " M ", "X", "female", "1", "NA", "-", "(missing)"],
    "crp": ODD_NUMBERS,
    "ward": ["", "EAST", "day_care", "Day-care", "Day  care", "1.0", "1,0", "01", "+1", "West", "(other)", "Total"],
    "weight": ODD_NUMBERS,
    "nodes": ODD_NUMBERS,
    "smokes": ["", "HAYIR", "Hayır", "STRASSE", "12.0", "12,00", "012", "1,5", "1.50", "na", "n/a", "1.500"],
    "remark": ["two\nlines", "a, b; c", "Mean", "1,5"],
}


@dataclass(frozen=True)
class Sheet:
    data: bytes
    encoding: str
    decimal: str | None  # the mark that its user names


def sheet_model():
    model = regression(
        "logistic", -1, [0.7, 0.3], terms=TERMS | MORE_TERMS, columns=COLUMNS | MORE_COLUMNS, classes=[0, 1]
    )
    return replace(model, origin=replace(STUDY, usual={"weight": (2500.0, 3600.0)}))


def generated_sheet(generator):
    def pick(choices):
        return choices[generator.integers(len(choices))]

    def sometimes(chance=0.08):
        return generator.random() < chance

    delimiter, mark = pick([",.", ",.", ";,", ";,", ";.", "\t.", "\t,", "|.", ",,"])
    decimals = pick([0, 1, 1, 2, 3])
    people = [
        {
            "id": f"P{number}",
            "born": f"{generator.integers(1940, 2000)}-0{generator.integers(1, 10)}-{generator.integers(10, 29)}",
            "seen": "2026-05-15",
            "sex": pick("FM"),
            "crp": f"{generator.uniform(0, 30):.{decimals}f}".replace(".", mark),
            "ward": pick(["East", "Day care", "1"]),
            "weight": str(generator.integers(2000, 4500)),
            "nodes": str(generator.integers(20)),
            "smokes": pick(MORE_COLUMNS["smokes"]["values"]),
            "remark": "",
        }
        for number in range(pick([1, 2, 6, 25]))
    ]
    for _ in range(pick([0, 1, 1, 2])):
        name = pick(HEADER)
        odd = pick(ODD_CELLS[name])
        for person in people[generator.integers(len(people)) :][: pick([1, 1, 1, 3, 25])]:
            person[name] = odd
    if sometimes():  # in another unit, or with its thousands set apart
        write = pick([lambda grams: grams // 28, lambda grams: f"{grams:,}", lambda grams: f"{grams / 1000:.3f}"])
        for person in people:
            person["weight"] = write(generator.integers(2000, 4500))

    flaws = {
        "empty": dict.fromkeys(HEADER, ""),
        "only an id": dict.fromkeys(HEADER, "") | {"id": "P99"},
        "total": dict.fromkeys(HEADER, "")
        | {"id": pick(["Mean", "Summe:", "Total (n)"]), "crp": "14", "weight": "3100"},
        "units": dict.fromkeys(HEADER, "")
        | pick([{"crp": "mg/L", "weight": "g"}, {"sex": "m/f"}, {"remark": "(text)"}]),
    }
    for name, flaw in flaws.items():
        if sometimes():
            people.insert(0 if name == "units" else pick([0, 1, len(people), len(people)]), flaw)
    names = list(generator.permutation(HEADER)) if sometimes(0.3) else HEADER
    names = names[:-1] if sometimes(0.04) else [*names, "sex"] if sometimes(0.02) else names
    lines = [[f" {name.upper()}" if sometimes(0.05) else name for name in names]]
    lines += [[person[name] for name in names] for person in people]
    if sometimes():
        lines.insert(0, pick([["Export of 3 May"], ["Ward", "East", *[""] * (len(names) - 2)], []]))
    if sometimes():
        lines.insert(generator.integers(1, len(lines) + 1), pick([[], [], ["end of file"], ["", ""]]))

    quoting, line_end = pick([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), pick(["\r\n", "\n", "\r"])
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=line_end).writerows(lines)
    text = file.getvalue().replace("P1", '"P1') if sometimes(0.02) else file.getvalue()
    encoding = pick(["utf-8", "utf-8", "utf-8-sig", "utf-16"])
    return Sheet(text.encode(encoding), encoding, pick([None, None, mark, mark, pick(".,")]))
