// The Query panel. The answer is dropped whenever the key or the picture changes, so it always belongs to both.
const { model: modelText, demoKey } = find(".panel").dataset;
const model = JSON.parse(modelText);
const { slots, fill, clear } = ppmlState(["key", "picture", "answer"], render);

// The plain and the encrypted pixels, as far as the key and the picture give them.
function sides({ key, picture }) {
  const { pixels, descriptor } = picture.value ?? {};
  const other = (convert) => pixels && key.value && convert(pixels, key.value);
  return descriptor ? [other(ppmlCipher.decrypt), pixels] : [pixels, other(ppmlCipher.encrypt)];
}

function rankingRow({ label, score }) {
  const row = make("li", {}, make("span", {}, label), make("b", {}, `${(100 * score).toFixed(1)}%`));
  row.style.setProperty("--share", `${100 * score}%`);
  return row;
}

function render({ key, picture, answer }) {
  const [plain, encrypted] = sides({ key, picture });
  ppmlPictures.draw(find("canvas.plain"), plain);
  ppmlPictures.draw(find("canvas.encrypted"), encrypted);
  pictureStatus(picture, "Choose a picture or an example.");
  showStatus(find(".key-name"), key, {
    empty: `No key yet. This model takes key ${model.key_id}.`,
    busy: "Reading the key…",
    ready: demoKey ? "Demo key, which is public" : `Key ${key.value?.id}`,
  });
  find(".ranking").replaceChildren(...(answer.value?.ranking ?? []).map(rankingRow));
  const needed = [key.value ? [] : "the model's key", picture.value ? [] : "a picture"].flat().join(" and ");
  const words = {
    empty: `Nothing is sent without ${needed}.`,
    busy: "Asking the server…",
    ready: `Answered in ${answer.value?.milliseconds} ms.`,
  };
  showStatus(find(".answer-status"), answer, words, ask);
}

// A server that was restarted with another model would refuse the right key, or misread the picture.
async function requireSameModel(signal) {
  const { pictures } = await ppmlAsk("describe", {}, signal);
  if (["key_id", "window", "adapted"].some((fact) => pictures?.[fact] !== model[fact])) {
    throw new Refusal("The server has another model than when this page was loaded. Reload the page.", "reload");
  }
}

function ask() {
  if (!slots.key.value || !slots.picture.value) return;
  const pixels = btoa(Array.from(sides(slots)[1], (byte) => String.fromCharCode(byte)).join(""));
  fill("answer", async (signal) => {
    await requireSameModel(signal);
    const started = performance.now();
    const ranking = await ppmlAsk("classify_picture", { key_id: model.key_id, pixels, top: 5 }, signal);
    return { ranking, milliseconds: Math.round(performance.now() - started) };
  });
}

// Refuses what does not fit the model, unless the cause is that this page is out of date.
async function refuseMisfit(message, signal) {
  await requireSameModel(signal).catch((error) => {
    if (error.remedy !== "retry") throw error;
  });
  throw new Refusal(message);
}

async function readKey(file, signal) {
  if (!crypto.subtle) {
    throw new Refusal(
      "Browsers use keys only on https or localhost, and this page came over plain http. " +
        "Open it over https, or use ppml-hf predict --server.",
    );
  }
  const text = await file.slice(0, 4096).text().catch(() => {
    throw new Refusal(`${file.name} cannot be opened. It may have been moved or changed.`);
  });
  const key = await ppmlCipher.parseKey(text, file.name);
  if (key.id === model.key_id) return key;
  return refuseMisfit(`${file.name} is key ${key.id}, but the model takes key ${model.key_id}.`, signal);
}

async function readPicture(file, signal) {
  const picture = await ppmlPictures.read(file, model.image_size, { window: model.window, signal });
  if (!picture.descriptor) return { ...picture, name: file.name };
  const { key_id: id, window } = picture.descriptor;
  const already = `${file.name} is already encrypted`;
  if (id !== model.key_id) {
    return refuseMisfit(`${already}, under key ${id}, but the model takes key ${model.key_id}.`, signal);
  }
  if (model.window && window !== model.window) {
    return refuseMisfit(`${already}, without the model's window, ${model.window}. Choose the original.`, signal);
  }
  return { ...picture, name: `${already}, so it is sent as it is` };
}

const choosing = (name, read) => async (file) => {
  clear("answer");
  if (await fill(name, (signal) => read(file, signal))) ask();
};

onPicture(choosing("picture", readPicture));
onFile(find("input.key"), choosing("key", readKey));
if (demoKey || !crypto.subtle) choosing("key", readKey)(new File([demoKey], "The demo key"));
else render(slots);
