// The Query panel. The answer is dropped whenever the picture changes, so it always belongs to the one on screen.
// Only one key fits the model. So `key` holds it once it is loaded, whatever becomes of a later `keyFile`.
const { model: modelText, demoKey } = find(".panel").dataset;
const model = JSON.parse(modelText);
const top = model.findings ? 100 : 5; // each finding is an answer of its own
const { slots, fill, clear } = ppmlState(["key", "keyFile", "picture", "answer"], render);

// The plain and the encrypted pixels, as far as the key and the picture give them.
function sides({ key, picture }) {
  const { pixels, descriptor } = picture.value ?? {};
  const other = (convert) => pixels && key.value && convert(pixels, key.value);
  return descriptor ? [other(ppmlCipher.decrypt), pixels] : [pixels, other(ppmlCipher.encrypt)];
}

function render({ key, keyFile, picture, answer }) {
  const [plain, encrypted] = sides({ key, picture });
  ppmlPictures.draw(find("canvas.plain"), plain);
  ppmlPictures.draw(find("canvas.encrypted"), encrypted);
  pictureStatus(picture, "Choose a picture or an example.");
  const name = demoKey ? "Demo key, which is public" : `Key ${model.key_id}`;
  const kept = keyFile.error && key.value && new Refusal(`${keyFile.error.message} Still in use: ${name}.`, keyFile.error.remedy);
  showStatus(find(".key-name"), kept ? { ...keyFile, error: kept } : keyFile, {
    empty: `No key yet. This model takes key ${model.key_id}.`,
    busy: "Reading the key…",
    ready: name,
  });
  const ranking = answer.value?.ranking ?? [];
  find(".ranking").replaceChildren(...ranking.map(({ label, score }) => bar(label, percent(score), score)));
  const needed = [key.value ? [] : "the model's key", picture.value ? [] : "a picture"].flat().join(" and ");
  const words = {
    empty: `Nothing is sent without ${needed}.`,
    busy: "Asking the server…",
    ready: `Answered in ${answer.value?.milliseconds} ms.`,
  };
  showStatus(find(".answer-status"), answer, words, ask);
}

const same = (one, other) => JSON.stringify(one, sorted) === JSON.stringify(other, sorted);
const sorted = (_, value) => (value?.constructor === Object ? Object.entries(value).sort() : value);

// A server that was restarted with another model would refuse the right key, or misread the picture.
async function requireSameModel(signal) {
  const { pictures } = await ppmlAsk("describe", {}, signal);
  if (Object.keys({ ...model, ...pictures }).some((fact) => !same(pictures?.[fact], model[fact]))) {
    throw new Refusal("The server has another model than when this page was loaded. Reload the page.", "reload");
  }
}

async function ask() {
  if (!slots.key.value || !slots.picture.value) return;
  const pixels = btoa(Array.from(sides(slots)[1], (byte) => String.fromCharCode(byte)).join(""));
  await fill("answer", async (signal) => {
    await requireSameModel(signal);
    const started = performance.now();
    const ranking = await ppmlAsk("classify_picture", { key_id: model.key_id, pixels, top }, signal);
    return { ranking, milliseconds: Math.round(performance.now() - started) };
  });
  (find(".ranking li") ?? find(".answer-status")).scrollIntoView({ block: "nearest" });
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

// How pictures became pixels, as data/pictures/rendering.py records it. Edition 0 goes with any other.
const renderingOf = ({ rendering, window }) => rendering ?? { window, edition: 1 };

async function readPicture(file, signal) {
  const picture = await ppmlPictures.read(file, model.image_size, { rendering: renderingOf(model), signal });
  if (!picture.descriptor) return { ...picture, name: file.name };
  const id = picture.descriptor.key_id;
  const already = `${file.name} is already encrypted`;
  if (id !== model.key_id) {
    return refuseMisfit(`${already}, under key ${id}, but the model takes key ${model.key_id}.`, signal);
  }
  const [ofPicture, ofModel] = [picture.descriptor, model].map(renderingOf);
  const editions = !ofPicture.window && ofPicture.edition && ofModel.edition && ofPicture.edition !== ofModel.edition;
  if (ofPicture.window !== ofModel.window || !same(ofPicture.mask, ofModel.mask) || editions) {
    return refuseMisfit(`${already}, with another window or mask than the model's. Choose the original.`, signal);
  }
  return { ...picture, name: `${already}, so it is sent as it is` };
}

async function choosePicture(file) {
  clear("answer");
  if (await fill("picture", (signal) => readPicture(file, signal))) ask();
}

async function chooseKey(file) {
  if (!(await fill("keyFile", (signal) => readKey(file, signal))) || slots.key.value) return;
  await fill("key", () => slots.keyFile.value);
  ask();
}

onPicture(choosePicture);
onFile(find("input.key"), chooseKey);
onDrop((file) => (file.name.endsWith(".key") ? chooseKey : choosePicture)(file));
if (demoKey || !crypto.subtle) chooseKey(new File([demoKey], "The demo key"));
else render(slots);
