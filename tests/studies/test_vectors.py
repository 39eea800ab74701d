"""The frozen vectors, made again by the package and by a second reading of docs/protocol.md. Never regenerate them."""

import hashlib
import json
import struct
from pathlib import Path

import msgspec
import numpy as np
import pytest
from cryptography.hazmat.primitives import ciphers, hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.privacy.owner.gaussian import SharedGaussian
from ppml_hf.privacy.owner.ledger import Ledger, Spending
from ppml_hf.studies import messages
from ppml_hf.studies.owner import masking
from ppml_hf.studies.owner.cohort import Cohort
from ppml_hf.studies.owner.member import Member
from ppml_hf.studies.owner.state import Journal, KeyRecord, State, Turn
from ppml_hf.studies.signing import public_text
from ppml_hf.studies.study import Study
from tests.studies.toy import UNIT, Numbers

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())
SITES = list(VECTORS["sites"].items())
MAGIC, ASKING = b"ppml-hf study 1\n", bytes.fromhex(VECTORS["asking"])


def test_the_package_makes_the_frozen_messages():
    Path("schema.yaml").write_text(VECTORS["schema"])
    study, part = Study.of(VECTORS["study"]), msgspec.convert(VECTORS["part"], messages.Part)
    assert study.digest == VECTORS["digest"]
    keys = [masking.exchange_key(bytes.fromhex(site["x25519"])) for _, site in SITES]
    hellos, asked = tuple(bytes.fromhex(site["hello"]) for _, site in SITES), messages.digest_of(ASKING)
    questions = msgspec.Raw(b'[{"ask":"count","bins":3,"share":0.5}]')
    assert messages.sealed(messages.Asking(study.digest, questions, hellos)) == ASKING
    for place, (name, site) in enumerate(SITES):
        key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(site["signing_key"]))
        assert public_text(key) == study.sites[name]
        assert messages.sealed(messages.Hello(study.digest, name, keys[place], VECTORS["rho"]), key) == hellos[place]
        secrets = masking.pair_secrets(bytes.fromhex(site["x25519"]), keys)
        words = masking.masked(np.array(site["noised"]), place, secrets, asked, [part])
        assert messages.sealed(messages.Reply(asked, name, (part,)), key, words).hex() == site["reply"]


def test_the_protocols_page_is_enough_to_make_and_sum_the_words():
    assert hashlib.sha256(VECTORS["terms"].encode()).hexdigest() == VECTORS["digest"]
    assert hashlib.sha256(ASKING[:-32]).digest() == ASKING[-32:]
    keys = [X25519PrivateKey.from_private_bytes(bytes.fromhex(site["x25519"])) for _, site in SITES]
    part, sent = VECTORS["part"], []
    assert part["noise"] == pytest.approx(VECTORS["sensitivity"] / (2 * 0.5 * VECTORS["rho"] * 2 / 3) ** 0.5)
    layout = hashlib.sha256(struct.pack("<Qdd", 3, part["noise"], part["unit"])).digest()
    for i, (_, site) in enumerate(SITES):
        words = site["noised"]
        for j in {0, 1, 2} - {i}:
            info = MAGIC + struct.pack("<II", min(i, j), max(i, j)) + layout
            derivation = HKDF(hashes.SHA256(), 32, hashlib.sha256(ASKING).digest(), info)
            stream = ciphers.algorithms.ChaCha20(derivation.derive(keys[i].exchange(keys[j].public_key())), bytes(16))
            mask = struct.unpack("<3Q", ciphers.Cipher(stream, None).encryptor().update(bytes(24)))
            words = [(word + (own if i < j else -own)) % 2**64 for word, own in zip(words, mask, strict=True)]
        reply = bytes.fromhex(site["reply"])
        signer = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(site["signing_key"]))
        assert reply[-88:] == struct.pack("<3Q", *words) + signer.sign(reply[:-64])
        sent.append(words)
    assert [(sum(column) + 2**63) % 2**64 - 2**63 for column in zip(*sent, strict=True)] == VECTORS["sum"]


@pytest.mark.parametrize(("name", "site"), SITES, ids=list(VECTORS["sites"]))
def test_a_real_site_answers_the_frozen_questions_with_the_frozen_reply(name, site, tmp_path, monkeypatch):
    """The vectors give the totals with their noise, so the site adds none here."""
    Path("schema.yaml").write_text(VECTORS["schema"])
    study, key = Study.of(VECTORS["study"]), Ed25519PrivateKey.from_private_bytes(bytes.fromhex(site["signing_key"]))
    monkeypatch.setattr(SharedGaussian, "_noised", lambda _, totals, scale: totals)
    monkeypatch.setattr(Numbers, "_count", lambda *_: Answer(np.array(site["noised"]), VECTORS["sensitivity"], UNIT))
    journal, cohort = Journal(tmp_path, study), Cohort(Numbers([]), None, "vectors", "person", (), "")
    state = State(2, bytes.fromhex(site["x25519"]), bytes(32))
    journal.take_up(0, Turn(study.digest), state, bytes.fromhex(site["hello"]))
    member = Member(study, name, key, KeyRecord("site.key", study), journal, Spending(), lambda: cohort)
    member.answer(1, messages.opened(ASKING, messages.Asking)[0], messages.digest_of(ASKING), study.places, False)
    assert journal.answer(1).hex() == site["reply"]
    assert Ledger().account().charges[0].rho == VECTORS["rho"] / 2
