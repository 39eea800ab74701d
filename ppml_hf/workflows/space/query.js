// The Query panel. `element` and `server` come from Gradio; the one call to `server` is all that leaves the page.
const find = (selector) => element.querySelector(selector);
const { keyId, demoKey } = find(".panel").dataset;
let key = null;
let picture = null;
let latest = 0;

function tell(message, failed = false) {
  find(".status").textContent = message;
  find(".status").classList.toggle("failed", failed);
}

function showRanking(ranking) {
  const rows = ranking.map(({ label, score }) => {
    const row = document.createElement("li");
    const [name, share] = [document.createElement("span"), document.createElement("b")];
    name.textContent = name.title = label;
    share.textContent = `${(100 * score).toFixed(1)}%`;
    row.style.setProperty("--share", `${100 * score}%`);
    row.append(name, share);
    return row;
  });
  find(".ranking").replaceChildren(...rows);
}

async function classify() {
  const turn = ++latest;
  showRanking([]);
  if (!key) return tell("Load the key that this model was trained under.", Boolean(picture));
  if (key.id !== keyId) return tell(`This is key ${key.id}, but the model takes key ${keyId}. Nothing was sent.`, true);
  if (!picture) return tell("Choose a picture or an example.");
  const started = performance.now();
  const plain = await ppmlCanvas.read(picture, key.size);
  const encrypted = ppmlCipher.encrypt(plain, key);
  ppmlCanvas.draw(find("canvas.plain"), plain, key.size);
  ppmlCanvas.draw(find("canvas.encrypted"), encrypted, key.size);
  tell("Asking the server…");
  const sent = performance.now();
  const pixels = btoa(Array.from(encrypted, (byte) => String.fromCharCode(byte)).join(""));
  const reply = await server.classify_picture({ key_id: key.id, pixels, top: 5 });
  if (turn !== latest) return;
  if (!reply?.answer) return tell(reply?.error ?? "The server did not answer. Try again.", true);
  showRanking(reply.answer);
  const [local, remote] = [sent - started, performance.now() - sent].map(Math.round);
  tell(`Encrypted here in ${local} ms. Answered in ${remote} ms.`);
}

async function useKey(text) {
  key = null;
  find(".key-name").textContent = "No key";
  if (!crypto.subtle) throw new Error("Browsers encrypt only on https or localhost. Open the page there.");
  key = await ppmlCipher.parseKey(text);
  find(".key-name").textContent = text.trim() === demoKey ? "Demo key, which is public" : `Key ${key.id}`;
  await classify();
}

const reporting = (work) => work.catch((error) => tell(error.message, true));
ppmlCanvas.onPicture(element, (blob) => {
  picture = blob;
  reporting(classify());
});
find("input.key").onchange = ({ target }) => reporting(target.files[0].slice(0, 4096).text().then(useKey));
reporting(demoKey ? useKey(demoKey) : classify());
