import stat

import pytest

from ppml_hf import PpmlError, Schema
from ppml_hf.studies.mailbox import file_name
from ppml_hf.studies.signing import public_text, signing_key
from ppml_hf.studies.study import Study
from tests.studies.toy import Count
from tests.support import samples


def test_keygen_prints_the_public_key_alone_and_replaces_no_file(run, tmp_path):
    printed = run("study", "keygen", "site.key").out
    assert printed == public_text(signing_key("site.key")) + "\n"
    assert stat.S_IMODE((tmp_path / "site.key").stat().st_mode) == 0o600
    run("study", "keygen", "site.key", fails="already exists")
    assert printed == public_text(signing_key("site.key")) + "\n"


def test_the_digest_follows_the_terms_and_not_how_they_are_written(consortium, tmp_path):
    trial = consortium()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "columns.yaml").write_text("# Agreed in March.\n" + samples.SCHEMA, newline="\r\n")
    same = trial.copy("elsewhere/s.yaml", table={"schema": "columns.yaml"}, epsilon="4.0", delta="1e-6", colluders=1)
    in_python = trial.fields | {"table": {"schema": trial.study.schema}}
    assert Study.of(same).digest == Study.of(in_python).digest == trial.study.digest

    (tmp_path / "wider.yaml").write_text(samples.SCHEMA.replace("100]", "120]"))
    fewer = dict(list(trial.fields["sites"].items())[:2])
    changes = [{"table": {"schema": "wider.yaml"}}, {"colluders": 0}, {"holdout": 0.1}, {"sites": fewer}, {"name": "b"}]
    assert trial.study.digest not in {Study.of(trial.copy(**change)).digest for change in changes}


def test_the_digest_of_a_picture_study_covers_the_backbones_processor(consortium, tmp_path):
    for name, processor in {"a": {}, "b": {}, "c": {"do_normalize": False}}.items():
        samples.tiny_vit(tmp_path / name, **processor)
    trial = consortium(pictures={"classes": ["flower", "temple"], "backbone": "a"})
    changes = {"backbone": "b"}, {"backbone": "c"}, {"window": [0, 4095]}, {"mask": "top:12"}
    digests = [Study.of(trial.copy(pictures=trial.fields["pictures"] | change)).digest for change in changes]
    assert digests[0] == trial.study.digest and len(set(digests)) == 4


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 2}, "version"),
        ({"epsilon": 0}, "`epsilon` must be"),
        ({"epsilon": ".nan"}, "epsilon"),
        ({"delta": 0.5}, "delta"),
        ({"holdout": 1}, "holdout"),
        ({"colluders": 3}, "from 0 to 2"),
        ({"colluders": -1}, "colluders"),
        ({"coluders": 2}, "unknown field `coluders`"),
        ({"name": "two\nlines"}, "one line"),
        ({"sites": {}}, "sites"),
        ({"pictures": {"classes": ["a", "b"]}}, "either `table` or `pictures`"),
        ({"table": {"schema": "schema.yaml", "model": "forest"}}, "forest"),
    ],
)
def test_a_faulty_field_is_named(consortium, change, reason):
    with pytest.raises(PpmlError, match=reason):
        Study.of(consortium().copy(**change))


def test_a_mistyped_shared_or_secret_key_is_refused(consortium):
    trial = consortium()
    key, secret = trial.fields["sites"]["east"], trial.key("east").read_text().strip()
    for other, reason in ((key[:20] + key[21:] + "0", "mistyped"), (key, "of its own"), (secret, "secret key")):
        with pytest.raises(PpmlError, match=reason) as caught:
            Study.of(trial.copy(sites={"east": key, "west": other}))
        assert secret not in str(caught.value)


def test_any_name_gives_a_file_of_its_own_inside_the_exchange(consortium):
    trial = consortium(["St. Mary's", "St_ Mary_s", "../Zürich"], name="<b>a/b</b>")
    assert len(trial.complete([Count(share=1)])) == 1
    assert len(set(map(file_name, trial.names))) == 3 and all(path.is_file() for path in trial.exchange.iterdir())


def test_a_field_at_its_default_stays_out_of_the_digest(consortium):
    trial = consortium([f"site{number}" for number in range(11)])
    assert (trial.study.min_sites, trial.study.by_site) == (9, False)
    assert Study.of(trial.copy(min_sites=9, by_site=False)).digest == trial.study.digest
    assert len({Study.of(trial.copy(**field)).digest for field in ({}, {"min_sites": 10}, {"by_site": True})}) == 3


@pytest.mark.parametrize("min_sites", [1, 4])
def test_a_roster_always_holds_an_honest_site(consortium, min_sites):
    with pytest.raises(PpmlError, match="`min_sites` is from 2 to 3"):
        Study.of(consortium().copy(min_sites=min_sites))


def test_numbers_and_switches_may_be_written_as_yaml_allows(consortium):
    trial = consortium()
    plain = trial.copy(epsilon=0.1, holdout=0.2, colluders=1, by_site=True)
    written = plain.read_text().replace("0.1", ".1").replace("0.2", ".2").replace("ders: 1", "ders: +1")
    trial.file.write_text(written.replace("true", "yes"))
    assert Study.of(trial.file).digest == Study.of(plain).digest


def test_a_no_break_space_from_a_web_page_is_named(tmp_path):
    (tmp_path / "study.yaml").write_text("version:\N{NO-BREAK SPACE}1\nname: pasted\n", "utf-8")
    with pytest.raises(PpmlError, match="no-break spaces"):
        Study.of(tmp_path / "study.yaml")


def test_a_schemas_numbers_may_start_with_a_point_and_its_texts_stay_texts(tmp_path):
    columns = "{dose: {role: sensitive, type: real, bounds: [.5, 2.]}}"
    (tmp_path / "schema.yaml").write_text(f"version: 1\nlabel: grade\nclasses: [.5, No]\ncolumns: {columns}")
    schema = Schema.load("schema.yaml")
    assert schema.released[0].bounds == (0.5, 2) and list(schema.outcome.classes) == [".5", "No"]


def test_names_that_differ_only_in_unicode_form_are_one_name(consortium):
    composed, apart = "Z\u00fcrich", "Zu\u0308rich"
    trial = consortium([composed, "Zz"], name=composed)
    first, second = trial.fields["sites"][composed], trial.fields["sites"]["Zz"]
    other = Study.of(trial.copy(name=apart, sites={apart: first, "Zz": second}))
    assert (other.digest, other.names) == (trial.study.digest, trial.study.names)
    with pytest.raises(PpmlError, match="a name and a key of its own"):
        Study.of(trial.copy(sites={composed: first, apart: second}))


def test_the_terms_say_what_the_provider_can_learn_of_one_site(consortium):
    trial = consortium([f"site{number}" for number in range(10)])
    terms, by_site = (" ".join(Study.of(trial.copy(by_site=wanted)).guarantee("person")) for wanted in (False, True))
    assert all(part in terms for part in ("noisy totals by site", "holds no figure", "as few as 8 sites", "difference"))
    assert "may hold such figures under a site's name" in by_site
