import stat

import pytest

from ppml_hf import PpmlError
from ppml_hf.public.studies.mailbox import file_name
from ppml_hf.public.studies.signing import public_text, signing_key
from ppml_hf.public.studies.study import Study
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
