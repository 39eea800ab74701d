import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import gradio_client
import httpx
import numpy as np
import pandas as pd
import pytest

from ppml_hf import Key, PpmlError
from ppml_hf.models.pictures.vit import Vit
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.serving import wire
from ppml_hf.serving.owner.remote import Remote
from ppml_hf.serving.provider import service
from ppml_hf.workflows.space.launch import launch
from tests.support.app import serving
from tests.support.boundary import WITHOUT_OWNER
from tests.support.samples import SCHEMA, photos


def test_a_remote_answer_equals_the_local_one_and_another_key_is_refused(run, url, world):
    query = "predict", world / "plain/test/temple/Hollis_000.png", "--json", "--key"
    local = run(*query, world / "owner.key", "--model", world / "model").out
    assert json.loads(run(*query, world / "owner.key", "--server", url).out) == json.loads(local)
    run("keygen", "other.key")
    run(*query, "other.key", "--server", url, fails=Key.load(world / "owner.key").id)


def test_200_queries_from_8_clients_each_get_their_own_answer(url, world):
    vit, pictures = Vit.load(world / "model").for_inference(), photos(200, seed=3)

    def client(rows):
        with Remote.connect(url) as remote:
            requests = (wire.picture_request(pixels, vit.descriptor.key_id, 5) for pixels in rows)
            return [remote.ask(wire.CLASSIFY_PICTURE, request, list) for request in requests]

    with ThreadPoolExecutor(8) as pool:
        answers = [answer for part in pool.map(client, np.split(pictures, 8)) for answer in part]
    assert answers == [vit.classify([pixels])[0] for pixels in pictures] and len(set(map(str, answers))) > 50


def test_table_queries_are_noised_charged_and_unlabelled(run, url, clinics, monkeypatch):
    real, sent = Remote.ask, []

    def ask(self, route, request, kind):
        sent.append(request)
        return real(self, route, request, kind)

    monkeypatch.setattr(Remote, "ask", ask)
    monkeypatch.setattr(wire, "CELLS_AT_ONCE", 200)
    query = "table", "predict", clinics / "clinic0.csv", "--server", url, "--epsilon", 6, "--budget", 8, "--schema"
    answers = run(*query, clinics / "schema.yaml", "--classifier", "debiased_bayes").out.split()
    assert np.mean(np.array(answers) == ["Yes", "No", "No"] * 40) > 0.85 and Ledger().account().total == 6
    parts = [json.loads(request["columns"]) for request in sent if request.get("columns", "{}") != "{}"]
    assert len(parts) == 3 and list(parts[0]) == ["age", "sex", "marker", "ward"]
    assert min(age for part in parts for age in part["age"]) < 0
    run(*query, clinics / "schema.yaml", fails="budget")
    Path("s.yaml").write_text(SCHEMA.replace("marker: {role: clear", "marker: {role: drop"))
    run(*query, "s.yaml", "--account", "other", fails="lacks marker")
    assert Ledger().account().total == 6


@pytest.mark.slow
def test_a_server_of_survival_needs_no_vit_and_its_answers_are_those_at_home(run, survival_url, calculators):
    query = "table", "predict", calculators / "rows.csv", "--site", "north", "--time", 365, "--keep", "id", "--out"
    run(*query, "home.csv", "--model", calculators / "survival")
    run(*query, "served.csv", "--server", survival_url)
    assert Path("served.csv").read_text() == Path("home.csv").read_text()
    assert list(pd.read_csv("served.csv")) == ["row", "id", "survival", "risk"]
    with Remote.connect(survival_url) as remote, pytest.raises(PpmlError, match="no model for pictures"):
        remote.offer("pictures")


def test_bad_requests_are_refused_and_the_app_goes_on(url, world):
    key = Key.load(world / "owner.key")
    good = wire.picture_request(photos(1)[0], key.id, 1)
    bad = [None, [], "x", good | {"key_id": "0" * 16}, good | {"pixels": "AAAA"}, good | {"top": "x"}]
    with Remote.connect(url) as remote:
        for route in (wire.CLASSIFY_PICTURE, wire.CLASSIFY_ROWS, wire.ASSESS_NOISE):
            for request in (*bad, {"columns": '{"a": [1], "b": []}', "mechanism": "{}"}):
                with pytest.raises(PpmlError, match="refused"):
                    remote.ask(route, request, list)
        connection = HTTPConnection(url.removeprefix("http://").rstrip("/"), timeout=30)
        connection.request("POST", "/gradio_api/queue/join", headers={"Content-Length": str(10**9)})
        assert connection.getresponse().status == 413
        answer = remote.ask(wire.CLASSIFY_PICTURE, good, list)
    stock = gradio_client.Client(url, token=False, verbose=False, analytics_enabled=False)
    assert len(answer) == 1 and stock.predict(good, api_name="/classify_picture") == {"answer": answer}
    stock.close()


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        *((f"{way}/nonsense", '{"data": [{}]}', 404) for way in ("run", "api", "call", "call/v2")),
        *(("run/describe", body, 400) for body in ("", "{}", "[]", "{", '{"data": []}', '{"data": [1, 2]}')),
        ("run/describe", '{"data": [{"top": [{"path": "absent.png", "meta": 3}]}]}', 400),
        ("call/describe", '{"data": []}', 400),
        ("call/v2/describe", "{}", 400),
        ("run/describe", '{"data": [{}], "fn_index": 99}', 404),
        ("queue/join", '{"data": [{}], "session_hash": "s"}', 404),
        ("queue/join", '{"data": [], "session_hash": "s", "fn_index": 0}', 400),
    ],
)
def test_an_empty_or_unknown_call_gets_one_line(url, path, body, status):
    response = httpx.post(f"{url}gradio_api/{path}", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert ("classify_picture" if status == 404 else '{"data": [request]}') in response.json()["error"]


def test_a_busy_port_is_refused_before_any_model_is_read(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run(
            "serve",
            "--model",
            "absent",
            "--port",
            port,
            fails=f"Port {port} is already in use. Choose another with --port",
        )
        with pytest.raises(PpmlError, match="port="):
            launch("absent", port=port)


@pytest.fixture
def no_socket(monkeypatch):
    """Nothing can listen or connect, so a guard that fails opens nothing."""

    def forbidden(*arguments, **options):
        raise ConnectionAbortedError("a socket was asked for")

    for name in ("create_server", "create_connection", "getaddrinfo"):
        monkeypatch.setattr(socket, name, forbidden)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "clinic.test"])
def test_an_address_of_the_network_needs_a_login_or_a_flag(run, no_socket, monkeypatch, host):
    command = "serve", "--table-model", "absent", "--host", host
    run(*command, fails="Set PPML_HF_AUTH=user:password in the environment, or pass --no-login")
    run(*command, "--api-only", fails="--no-login")
    run(*command, "--no-login", fails="a socket was asked for")
    monkeypatch.setenv("PPML_HF_AUTH", "ward:open sesame")
    run(*command, fails="a socket was asked for")


def test_no_password_goes_over_plain_http_to_another_machine(no_socket, monkeypatch):
    for address, login in [("http://clinic.test", ("ward", "sesame")), ("http://ward:sesame@127.0.0.1.test", None)]:
        with pytest.raises(PpmlError, match="plain http on another machine") as refusal:
            Remote(address, login)
        assert "sesame" not in str(refusal.value)
    monkeypatch.setenv("PPML_HF_AUTH", "ward:sesame")
    with pytest.raises(PpmlError, match="the login in PPML_HF_AUTH"):
        Remote("http://clinic.test:7860")
    for address in ("https://clinic.test", "http://localhost:7860", "http://[::1]:7860"):
        assert Remote(address).url == address


def test_a_full_line_refuses_at_once(world, monkeypatch):
    monkeypatch.setattr(service, "MOST_WAITING", 1)
    busy, started, finish = service.Service(Vit.load(world / "model")), threading.Event(), threading.Event()
    monkeypatch.setattr(Vit, "classify", lambda *_: [started.set() or finish.wait(30)])
    request = wire.picture_request(photos(1)[0], busy.descriptor.key_id, 1)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(busy.classify_picture, request)
        started.wait(30)
        assert "busy" in busy.classify_picture(request)["error"]
        finish.set()
    assert first.result() == {"answer": True}


def test_a_model_of_findings_says_so_and_scores_each_on_its_own(world):
    vit = Vit.load(world / "model")
    vit.model.config.problem_type = "multi_label_classification"
    served = service.Service(vit.for_inference())
    ranking = served.classify_picture(wire.picture_request(photos(1)[0], served.descriptor.key_id, 99))["answer"]
    assert served.describe({})["answer"]["pictures"]["findings"] is True
    assert len(ranking) == 2 and sum(entry["score"] for entry in ranking) != pytest.approx(1, abs=1e-6)


def test_no_server_has_its_message(run, world, closed_url):
    picture = world / "plain/test/temple/Hollis_000.png"
    run("predict", picture, "--key", world / "owner.key", "--server", closed_url, fails="Check the URL")


def test_an_assembled_folder_runs_on_its_own_behind_a_login(run, world, monkeypatch):
    run("assemble-space", "space", "--model", world / "model")
    assert "ppml" not in Path("space/requirements.txt").read_text() and not list(Path("space").rglob("*.pt"))
    with Path("space/ppml_hf/__init__.py").open("a") as copy:
        copy.write("open('copy-was-imported', 'w').close()")
    query = "predict", world / "plain/test/temple/Hollis_000.png", "--key", world / "owner.key", "--server"
    with serving("app.py", cwd="space", env=os.environ | {"PPML_HF_AUTH": "ward:open sesame"}) as url:
        run(*query, url, fails="PPML_HF_AUTH")
        monkeypatch.setenv("PPML_HF_AUTH", "ward:open sesame")
        assert "temple" in run(*query, url).out and Path("space/copy-was-imported").exists()


def test_the_query_server_runs_none_of_the_owners_code(run, clinics):
    script = WITHOUT_OWNER
    query = "table", "predict", clinics / "clinic0.csv", "--schema", clinics / "schema.yaml", "--epsilon", 4
    with serving("-c", script, "serve", "--api-only", "--table-model", clinics / "model") as url:
        assert len(run(*query, "--server", url).out.split()) == 120
