"""The page's JavaScript against Python, with no server: the same keys, pixels and predictions, or a refusal."""

import base64
import hashlib
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ppml_hf import Key, PpmlError, TableModel
from ppml_hf.cli.tables.predict import predict
from ppml_hf.data.pictures.pixels import plain_pixels
from ppml_hf.data.pictures.rendering import DEFAULT, Rendering
from ppml_hf.workflows.space.assets import script
from ppml_hf.workflows.space.calculator import calculator_of
from ppml_hf.workflows.space.page import PICTURE_SCRIPTS, TABLE_SCRIPTS
from tests.support import picture_files
from tests.support.browser import PROGRAMS, browsers
from tests.support.calculators import CASES, ROWS
from tests.support.cohorts import hospitals
from tests.support.picture_files import saved
from tests.support.samples import STORED, photos
from tests.support.sheets import generated_sheet, sheet_model

pytestmark = pytest.mark.slow
RESIZE_VECTORS = json.loads((STORED / "v2/resize/vectors.json").read_text())
READ = """async ([name, text, size, rendering]) => {
  const file = new File([Uint8Array.from(atob(text), (char) => char.charCodeAt(0))], name);
  return ppmlPictures.read(file, size, { rendering }).then(
    ({ pixels }) => ({ pixels: btoa(Array.from(pixels, (byte) => String.fromCharCode(byte)).join("")) }),
    (error) => ({ error: error.message }),
  );
}"""

CALCULATE = """async ([model, bytes, { decimal, keep, ...options }]) => {
  try {
    const data = Uint8Array.from(atob(bytes), (char) => char.charCodeAt(0));
    const sheet = await ppmlCsv.read(new File([data], "rows.csv"));
    const table = ppmlRows.ofSheet(sheet, model, decimal);
    const file = ppmlCalculator.answersFile(model, sheet, table, options, keep ? sheet.header.indexOf(keep) : null);
    const text = new TextDecoder(sheet.encoding).decode(file);
    return { text, notes: table.notes, style: [sheet.delimiter, table.decimal] };
  } catch (error) {
    if (error instanceof Refusal) return { refusal: error.message };
    throw error;
  }
}"""
HEAD = "born,seen,sex,crp,ward\n"
GENERATED_FILES = 200


@pytest.fixture(scope="module", params=PROGRAMS)
def page(request, tmp_path_factory):
    file = tmp_path_factory.mktemp("scripts") / "scripts.html"
    file.write_text(
        f"<meta charset=utf-8><script>{script('state', *PICTURE_SCRIPTS, *TABLE_SCRIPTS)}</script>", encoding="utf-8"
    )
    with browsers() as browser:
        page = browser(request.param).new_page()
        page.goto(file.as_uri())
        yield page


def read(page, name, data, size, rendering=DEFAULT):
    result = page.evaluate(READ, [name, base64.b64encode(data).decode(), size, rendering.stored])
    if "pixels" in result:
        result["pixels"] = np.frombuffer(base64.b64decode(result["pixels"]), np.uint8).reshape(size, size, 3)
    return result


def distance(page, name, data, size, rendering=DEFAULT):
    """The largest difference between a value of the page and Python's. Both refuse lost contrast, or neither."""
    result = read(page, name, data, size, rendering)
    if "contrast" not in result.get("error", ""):
        return int(np.abs(result["pixels"].astype(int) - plain_pixels(data, size, name, rendering)).max())
    with pytest.raises(PpmlError, match="contrast"):
        plain_pixels(data, size, name, rendering)
    return 0


def test_the_cipher_passes_the_frozen_vectors(page):
    for vector in json.loads((STORED / "key_vectors.json").read_text()):
        key = page.evaluate("text => ppmlCipher.parseKey(text)", vector["key"])
        assert (key["id"], key["blockOrder"], key["valueOrder"]) == (vector["id"], vector["blocks"], vector["values"])


def test_the_page_and_pillow_both_resize_as_the_frozen_vectors_say(page):
    for vector in RESIZE_VECTORS:
        width, height, size = vector["width"], vector["height"], vector["size"]
        noise = Image.frombytes("RGB", (width, height), hashlib.shake_256(b"resize").digest(3 * width * height))
        data = saved(noise, "PNG")
        for pixels in (plain_pixels(data, size), read(page, "noise.png", data, size)["pixels"]):
            assert hashlib.sha256(pixels.tobytes()).hexdigest() == vector["sha256"], vector


def test_files_as_people_save_them_give_pythons_pixels(page):
    distances = {name: distance(page, name, data, 112) for name, data in picture_files.exact_files().items()}
    assert {name: far for name, far in distances.items() if far} == {}
    distances = {name: distance(page, name, data, 112) for name, data in picture_files.rounded_files().items()}
    assert distances.pop("turned.avif") <= 24  # Firefox enlarges its colour planes in another way
    assert max(distances.values()) <= 1, distances


@pytest.mark.parametrize("edition", [1, 2])
def test_a_scan_gets_the_models_window(page, edition):
    files = picture_files.exact_files()
    for top in (1023, 4095, 65535):
        files[f"deep{top}.png"] = saved(
            Image.fromarray(np.linspace(0, top, 4096).astype(np.uint16).reshape(64, 64)), "PNG"
        )
    names = ["scan.png", "deep-colour.png", "L.png", "deep1023.png", "deep4095.png", "deep65535.png"]
    for window in (None, "auto", "header", "0:4095", "0:65535", "-1000.5:900", "0:1e+16"):
        rendering = Rendering(window, edition=edition)
        assert [distance(page, name, files[name], 64, rendering) for name in names] == [0] * len(names), window


def test_the_models_mask_is_painted_on_the_upright_picture(page):
    rendering, files = Rendering.of(mask=["top:12.5", "33,40,71,58"]), picture_files.exact_files()
    jpegs = [name for name in files if name.endswith(".jpg")]
    assert len(jpegs) > 3 and not any(distance(page, name, files[name], 64, rendering) for name in jpegs)


def test_a_refused_picture_is_told_its_cause_and_what_works(page):
    first, second = map(Image.fromarray, photos(2, 64))
    moving = {"save_all": True, "append_images": [second]}
    causes = [
        (saved(first, "TIFF"), "is a TIFF file. The page reads PNG, JPEG, WebP, GIF, BMP and AVIF. Convert it, or use"),
        (bytes(128) + b"DICM", "is a DICOM file"),
        (b"age,sex\n", "is not a picture that this page knows. The page reads PNG"),
        (b"", "is empty"),
        *((saved(first, format)[:-400], "cut short") for format in ("PNG", "JPEG")),
        *((saved(first, format, **moving), "several frames") for format in ("GIF", "PNG", "WEBP")),
        (saved(first, "PNG").replace(b"IHDR\0\0\0@\0\0\0@", b"IHDR\0\0@\0\0\0@\0"), "170,000,000 pixels"),
    ]
    for data, cause in causes:
        assert cause in read(page, "file", data, 32).get("error", "")


def test_a_refused_key_is_told_its_cause_and_never_repeated(page):
    key = Key.generate()
    text = key.to_text()
    causes = [
        *((text[:length], "cut short") for length in (10, 16, 60, len(text) - 1)),
        (f"{text[:60]}\r\n{text[60:]}", "wrapped over several lines"),
        (text.replace("key-1", "key-2"), "of version 2"),
        (text.replace(":120:", ":121:"), "checksum"),
        (text.encode("utf-16").decode(errors="replace"), "UTF-16"),
        *((other, "not a ppml-hf key") for other in ("", "ssh-ed25519 AAAA")),
    ]
    parse = "text => ppmlCipher.parseKey(text).then(({ id }) => id, ({ message }) => message)"
    for damaged, cause in causes:
        message = page.evaluate(parse, damaged)
        assert cause in message and key.secret.hex()[:8] not in message
        with pytest.raises(PpmlError):
            Key.parse(damaged)
    assert page.evaluate(parse, f"\ufeff {text}\r\n") == key.id


def calculate(page, model, data, **options):
    """The `text`, `notes` and `style` of the CSV file that the page offers, or its `refusal`."""
    model = model if isinstance(model, TableModel) else TableModel.from_pretrained(model)
    data = base64.b64encode(data.encode() if isinstance(data, str) else data).decode()
    return page.evaluate(CALCULATE, [json.loads(json.dumps(calculator_of(model))), data, options])


def frame(result):
    delimiter, decimal = result["style"]
    return pd.read_csv(io.StringIO(result["text"]), sep=delimiter, decimal=decimal)


@pytest.mark.parametrize("case", CASES)
def test_the_page_and_table_predict_both_answer_as_the_frozen_vectors_say(page, run, calculators, case):
    name, options = CASES[case]
    frozen = pd.DataFrame(json.loads((STORED / "calculator_vectors.json").read_text())[case])
    flags = [word for flag, value in options.items() for word in (f"--{flag}", value)]
    run("table", "predict", calculators / "rows.csv", "--model", calculators / name, "--out", "a.csv", *flags)
    answers = frame(calculate(page, calculators / name, ROWS, **options))
    answered = ~answers.pop("note").str.startswith("No answer", na=False)
    assert answers.row[answered].tolist() == [1, 2, 3, 7, 8]
    for found in (pd.read_csv("a.csv"), answers):
        pd.testing.assert_frame_equal(found[frozen.columns][answered], frozen[answered], rtol=2e-5, check_dtype=False)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """The model, and each generated file with what `table predict` writes for it, or None where it refuses."""
    folder, model, generator = tmp_path_factory.mktemp("generated"), sheet_model(), np.random.default_rng(0)
    model.save_pretrained(folder / "model")
    cases = []
    for number in range(GENERATED_FILES):
        sheet, file, out = generated_sheet(generator), folder / f"{number}.csv", folder / f"{number}-answers.csv"
        file.write_bytes(sheet.data)
        reading = {"encoding": sheet.encoding, "decimal": sheet.decimal}
        try:
            predict.__wrapped__(file, reading, model=str(folder / "model"), out=out)
        except PpmlError:
            cases.append((sheet, None))
        else:
            cases.append((sheet, pd.read_csv(out)))
    return model, cases


def test_on_generated_files_the_page_gives_the_commands_answer_or_refuses(page, generated):
    model, cases = generated
    by_command = by_page = 0
    for sheet, expected in cases:
        result, text = calculate(page, model, sheet.data, decimal=sheet.decimal), sheet.data.decode(sheet.encoding)
        by_command += 0 if expected is None else len(expected)
        if "refusal" in result:
            continue
        answers = frame(result).dropna(subset="prediction").set_index("row")
        assert expected is not None or answers.empty, text
        if not answers.empty:
            risks = expected.set_index("row").probability_1[answers.index]
            assert answers.probability_1.tolist() == pytest.approx(risks.tolist(), rel=2e-5), text
        by_page += len(answers)
    assert by_page > 0.85 * by_command > 2 * GENERATED_FILES


@pytest.mark.parametrize(
    ("kind", "model"), [("classes", "regression"), ("classes", "histograms"), ("number", None), ("survival", None)]
)
def test_the_page_repeats_the_model_of_a_real_study(page, kind, model):
    study = hospitals(kind, people=900, sites=3)
    fitted, rows = study.studied(4, model=model).model, study.frame[:60]
    fitted.save_pretrained("model")
    answers = frame(calculate(page, "model", rows[fitted.feature_names_in_].to_csv(index=False)))
    for name, expected in fitted.answers(study.rows(rows)).items():
        assert answers[name].to_numpy() == pytest.approx(expected, rel=2e-5)
    in_kilopascals = rows[fitted.feature_names_in_].assign(pressure=rows.pressure / 7.5)
    refusal = calculate(page, "model", in_kilopascals.to_csv(index=False))["refusal"]
    assert "pressure seems to be in other units" in refusal
    with pytest.raises(PpmlError, match=r"'pressure' of .* seems to be in other units"):
        fitted.predict(in_kilopascals)


def test_a_table_as_people_save_it_gives_the_same_answers(page, calculators):
    clean = frame(calculate(page, calculators / "logistic", ROWS))
    european = ROWS.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    titled = "Export of 3 May\n\n" + ROWS.replace("sex", " SEX") + ",,,,,\n"
    for data in ("\ufeff" + european, titled, ROWS.replace(",", "\t").encode("utf-16"), ROWS.replace("\n", "\r")):
        assert frame(calculate(page, calculators / "logistic", data)).equals(clean)


def test_a_total_an_empty_row_and_an_impossible_value_get_no_answer_and_are_named(page, calculators):
    person = "P,1970-01-01,2026-01-01,F,5,East\n"
    odd = "P,,,,,\n" + person.replace(",5,", ",-5,") + person.replace("F", "X") + "Mean,,,,7.5,\nSD,,,,2,\n"
    result = calculate(page, calculators / "logistic", "id," + HEAD + 2 * person + odd)
    assert frame(result).prediction.notna().tolist() == [True, True, False, False, True, False, False]
    assert result["notes"] == [
        "No answer for row 3: it has no value that the model knows.",
        "No answer for row 4: crp is outside 0 to 200 mg/L.",
        "No answer for rows 6, 7: it looks like a total, and not a person.",
        "In row 5, sex is not among its values, and counts as missing.",
    ]


def test_the_decimal_mark_may_be_named_and_the_answers_have_the_files_style(page, calculators):
    model, plain = calculators / "logistic", "name," + HEAD + "=Ann,1970-01-01,2026-01-01,F,9.504,East\n"
    european = plain.replace(",", ";").replace(".", ",")
    assert "Choose the file's decimal mark" in calculate(page, model, european)["refusal"]
    expected = calculate(page, model, plain)["text"]
    assert calculate(page, model, european, decimal=",")["text"] == expected.replace(",", ";").replace(".", ",")
    assert "Ann" not in expected
    assert frame(calculate(page, model, plain, keep="name")).name.tolist() == ["'=Ann"]


def test_a_model_that_combines_a_persons_rows_takes_no_file(page, calculators):
    model = TableModel.from_pretrained(calculators / "logistic")
    model = replace(model, schema=replace(model.schema, combine="last"))
    assert "combines each person's rows" in calculate(page, model, ROWS)["refusal"]


def test_a_table_that_the_page_cannot_read_as_python_does_is_refused(page, calculators):
    causes = {
        "age,sex\n50,F\n": "has no column born, seen, crp, ward",
        HEAD + '1970-01-01,2026-01-01,F,"1,234",East': "crp could be 1234 or 1.234",
        HEAD + "1970-01-01,2026-01-01,F,high,East": "In row 1 of rows.csv, crp is no plain number",
        HEAD + "".join(f"1970-01-01,2026-01-01,F,{crp},East\n" for crp in (1, 5, 99, 99, 99)): "use 99 as a code",
        HEAD + "1970-01-01,2026-01-01,F,5000,East": "crp is outside 0 to 200 mg/L. Check the unit",
        HEAD + "01/02/1970,2026-01-01,F,5,East": "needs dates that are written like 2026-03-31",
        HEAD + "1900-01-01,2026-01-01,F,5,East": "In row 1, born seems to use 1900-01-01 in place of a date",
        HEAD + "1970-02-30,2026-01-01,F,5,East": "needs dates",
        HEAD + "1970-01-01,2026-01-01,2,5,East\n" * 9: "8, 9, sex is not among its values",
        HEAD + "1970-01-01,2026-01-01,F,5": "Row 1 of rows.csv has 4 cells",
        HEAD + '1970-01-01,2026-01-01,"F,5,East': "stray quote",
        HEAD: "no row below its header",
        (HEAD + "1970-01-01,2026-01-01,F,5,Süd").encode("cp1252"): "not text in UTF-8",
    }
    for data, cause in causes.items():
        assert cause in calculate(page, calculators / "logistic", data)["refusal"]
