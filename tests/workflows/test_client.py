"""The Python client, and the login that it shares with the commands."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from datasets import Dataset
from PIL import Image

from ppml_hf import Key, PpmlError, Schema
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.serving.owner import remote
from ppml_hf.serving.owner.client import Client
from tests.support.guides import follow
from tests.support.hub import TOKEN
from tests.support.samples import photos

LOGIN = ("ward", "open sesame")


@pytest.fixture
def requests(monkeypatch):
    """Each request that leaves."""
    sent, send = [], httpx.Client.send
    monkeypatch.setattr(
        httpx.Client, "send", lambda self, request, **how: sent.append(request) or send(self, request, **how)
    )
    return sent


def logins(requests):
    return sum(request.url.path == "/login" for request in requests)


def test_pictures_in_any_form_get_the_commands_answer(run, url, world):
    pixels, key = photos(1, 50)[0], Key.load(world / "owner.key")
    Image.fromarray(pixels).save("photo.png")
    local = run("predict", "photo.png", "--key", world / "owner.key", "--model", world / "model", "--json")
    (expected,) = json.loads(local.out)
    expected = [entry | {"score": pytest.approx(entry["score"], abs=1e-5)} for entry in expected]
    forms = ["photo.png", Path("photo.png"), Path("photo.png").read_bytes(), Image.open("photo.png"), pixels]
    with Client(f"{url}?__theme=dark") as client:
        assert [client.classify(form, key) for form in forms] == [expected] * 5
        assert client.classify(forms, world / "owner.key", top_k=1) == [expected[:1]] * 5
        assert client.classify(Dataset.from_dict({"image": [forms[3]]})["image"], key) == [expected]
        assert client.describe()["pictures"]["key_id"] == key.id
        with pytest.raises(PpmlError, match=key.id):
            client.classify(pixels, Key.generate(image_size=32))


def test_rows_are_charged_noised_and_answered_in_their_order(url, clinics, requests):
    frame, schema = pd.read_csv(clinics / "clinic0.csv"), Schema.load(clinics / "schema.yaml")
    with Client(url) as client:
        labels = client.predict(frame, schema, epsilon=6, budget=8, classifier="debiased_bayes")
        assert np.mean(labels == frame["ill"]) > 0.8 and Ledger().account().total == 6
        columns = json.loads(json.loads(requests[-1].content)["data"][0]["columns"])
        assert list(columns) == ["age", "sex", "marker", "ward"] and sorted(columns["age"]) != sorted(frame["age"])
        count = len(requests)
        with pytest.raises(PpmlError, match="budget"):
            client.predict(frame, schema, epsilon=6)
    assert len(requests) == count


def test_it_logs_in_once_and_again_only_when_the_login_ends(guarded_url, world, requests):
    with Client(guarded_url, LOGIN) as client:
        client.classify(list(photos(3)), world / "owner.key")
        client.describe()
        assert logins(requests) == 1 and LOGIN[1] not in repr(client)
        httpx.get(f"{guarded_url}logout", headers={"Cookie": requests[-1].headers["Cookie"]})
        assert client.describe()["tables"]["label"] == "ill" and logins(requests) == 2
    assert not any(TOKEN in str(request.headers.raw) for request in requests)


def test_no_login_a_wrong_one_and_a_needless_one_are_told_apart(run, url, guarded_url, world, monkeypatch, requests):
    query = "predict", world / "plain/test/temple/Hollis_000.png", "--key", world / "owner.key", "--server"
    run(*query, guarded_url, fails="asks for a login. Set PPML_HF_AUTH")
    monkeypatch.setenv("PPML_HF_AUTH", "ward:wrong")
    assert "temple" in run(*query, url).out and logins(requests) == 0
    run(*query, guarded_url, fails="refused the login in PPML_HF_AUTH: the user name or the password is wrong")
    with Client(guarded_url, LOGIN) as client:
        assert client.describe()["pictures"]


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (404, "<h1>Not here</h1>", r"not answer as a ppml-hf server does \(HTTP 404\). Check the URL"),
        (200, '{"data": [3]}', "not answer as a ppml-hf server"),
        (503, "", "starting or down"),
        (301, "", "redirects to '/elsewhere'"),
        (None, "", "did not answer within 0.2 seconds"),
    ],
)
def test_another_kind_of_server_is_named_as_such(status, body, cause, monkeypatch):
    finished = threading.Event()

    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if status is None:
                return finished.wait(30)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body.encode())

    monkeypatch.setattr(remote, "PATIENCE", 30 if status else 0.2)
    with HTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.handle_request).start()
        address = f"http://proxy:secret@127.0.0.1:{server.server_port}"
        with Client(address) as client, pytest.raises(PpmlError, match=cause) as refusal:
            client.describe()
        finished.set()
    assert "secret" not in str(refusal.value)


def test_what_is_no_url_or_no_login_is_refused_before_any_connection(closed_url):
    for address in ("127.0.0.1:7860", "owner/space", "http://", "http://127.0.0.1:99999", None):
        with pytest.raises(PpmlError, match="URL"):
            Client(address)
    with pytest.raises(PpmlError, match="pair"):
        Client(closed_url, "ward:open sesame")


def test_the_guide_runs_as_written(run, world, calculators):
    for name, source in {"model": world / "model", "tables": calculators / "logistic"}.items():
        shutil.copytree(source, name)
    for name, source in {"scans.key": world / "owner.key", "rows.csv": calculators / "rows.csv"}.items():
        shutil.copy(source, name)
    Image.fromarray(photos(1)[0]).save("new.jpg")
    outcomes, variables = follow("docs/web-app.md", run)
    picture, rows = outcomes.values()
    assert f"{variables['ranking'][0]['score']:.1%}" in picture.out
    assert rows.out.split() == variables["labels"].tolist() and not Ledger().account().charges
