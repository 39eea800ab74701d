"""Hospital exports with planted identifiers, under headers in many languages or in none."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd

HEADERS = {
    "id": ["Pat_ID", "PatientenNr", "N° dossier", "Historia", "Номер карты", "カルテ", "Kod"],
    "name": ["Pat_Name", "Versicherter", "Assuré", "Titular", "Ф.И.О.", "氏名", "Kto"],
    "first": ["First", "Rufname", "Prénom", "Pila", "Имя", "名", "Etunimi"],
    "number": ["NHS", "KV", "Sécu", "Tarjeta", "Полис", "保険", "Tunnus"],
    "born": ["DOB", "Geb.", "Né le", "F. nac.", "Д.Р.", "誕生日", "Synt"],
    "postcode": ["Zip", "PLZ", "CP", "C.P.", "Почта", "〒", "Posti"],
    "contact": ["Contact", "Erreichbar", "Joindre", "Móvil", "Связь", "連絡先", "Puh"],
    "visit": ["Encounter", "Fall", "Séjour", "Episodio", "Случай", "受診", "Käynti"],
    "seen": ["Seen", "Datum", "Venue", "Fecha", "Дата", "日付", "Pvm"],
    "note": ["Text", "Verlauf", "Suivi", "Evolución", "Запись", "所見", "Teksti"],
    "sex": ["Sex", "Geschl.", "Sexe", "Sexo", "Пол", "性別", "Sp"],
    "age": ["Age", "Alter", "Âge", "Edad", "Возраст", "年齢", "Ikä"],
    "pressure": ["SBP", "RR sys", "PAS", "TAS", "САД", "血圧", "RR"],
    "crp": ["CRP", "CRP mg/l", "PCR", "Proteína C", "СРБ", "炎症", "P-CRP"],
    "platelets": ["PLT", "Thr", "Plaq", "Plaquetas", "Тромб", "血小板", "Trom"],
    "ward": ["Ward", "Station", "Service", "Planta", "Отделение", "病棟", "Osasto"],
    "ill": ["Ill", "Krank", "Malade", "Enfermo", "Болен", "病気", "Sairas"],
}
MEASURED = ("sex", "age", "pressure", "crp", "platelets", "ward")
DAYS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y%m%d", "%d/%m/%Y %H:%M", "%Y年%m月%d日"]
SYLLABLES = [["zo", "qui", "vra", "xel", "mup", "tyr", "ksa", "olb"], ["жу", "кра", "пле", "вос", "дым", "щи", "ёл"]]


@dataclass(frozen=True)
class Export:
    frame: pd.DataFrame
    header: dict[str, str]  # by the keys of HEADERS
    people: np.ndarray
    planted: set[str]  # text that must not leave


def export(seed, count=120, visits=4):
    """Each seed has other headers, spellings, identifying columns and order. One in two has no telling header."""
    generator = np.random.default_rng(seed)

    def pick(options):
        return options[generator.integers(len(options))]

    def unique(low, high):
        return low + generator.choice(high - low, count, replace=False)

    syllables, spelling = pick(SYLLABLES), pick(DAYS)
    words = ["".join(generator.choice(syllables, 4)).title() for _ in range(2 * count + 20)]
    first = generator.choice(words[-20:], count)
    born = [date(1935, 1, 1) + timedelta(int(days)) for days in generator.integers(0, 22_000, count)]
    ids = [[f"P{n}" for n in unique(10_000, 99_999)], unique(10**6, 10**7), range(1, count + 1), unique(1000, 9999)]
    codes = generator.integers(10_000, 99_999, 12)
    personal = {
        "id": pick([*ids, [f"{n:08}" for n in unique(10**4, 10**6)]]),
        "name": [pick(["{} {}", "{1}, {0}"]).format(*pair) for pair in zip(first, words, strict=False)],
        "first": first,
        "number": pick([unique(10**9, 10**10), [f"{n // 10**4} {n % 10**4:04}" for n in unique(10**9, 10**10)]]),
        "born": [day.strftime(spelling) for day in born],
        "postcode": generator.choice(
            pick([codes, [f"0{n // 10}" for n in codes], [f"N{n % 9} {n % 7}QX" for n in codes]]), count
        ),
        "contact": pick(
            [[f"{word}@example.org" for word in words[:count]], [f"+49 30 {n}" for n in unique(10**6, 10**7)]]
        ),
        "sex": generator.choice(pick([["F", "M"], ["weiblich", "männlich"], ["0", "1"], ["N", "Mi"]]), count),
    }
    people = np.repeat(np.arange(count), generator.integers(1, 2 * visits, count))
    people = generator.permutation(people) if generator.random() < 0.5 else people
    rows = len(people)
    seen = [date(2021, 1, 1) + timedelta(int(days)) for days in generator.integers(0, 1000, rows)]
    ill = generator.random(rows) < 0.3
    columns = {name: np.array(list(cells)).astype(str)[people] for name, cells in personal.items()} | {
        "visit": 40_000_000 + generator.choice(10**6, rows, replace=False),
        "seen": [day.strftime(spelling) for day in seen],
        "note": [pick(["stable", "stable", "", f"called {words[count + person]} at home"]) for person in people],
        "age": [(day - born[person]).days // 365 for day, person in zip(seen, people, strict=True)],
        "pressure": generator.normal(125 + 20 * ill, 15).round().astype(int),
        "crp": [f"{value:.1f}" if value > 0.5 else "<0.5" for value in generator.lognormal(1 + ill, 1)],
        "platelets": 1000 * generator.normal(260, 60, rows).round().astype(int),
        "ward": generator.choice(["East", "West", "Intensive care"], rows),
        "ill": np.where(ill, "yes", "no"),
    }
    kept = {pick(["id", "name"]), *MEASURED, "ill"} | {name for name in HEADERS if generator.random() < 0.6}
    language, order = generator.integers(len(HEADERS["id"])), generator.permutation(sorted(kept))
    header = {str(name): f"v{place}" if seed % 2 else HEADERS[name][language] for place, name in enumerate(order)}
    frame = pd.DataFrame({title: columns[name] for name, title in header.items()}).astype(str)
    cells = {cell for name in kept - {*MEASURED, "ill", "note"} for cell in frame[header[name]] if len(cell) > 4}
    return Export(frame, header, people, cells | set(words))
