// The Explore panel. It runs in the browser alone, under a throwaway key, so it works on plain http too.
const [SIZE, PATCH] = [224, 16];
const seed = crypto.getRandomValues(new Uint32Array(1))[0] || 1;
const sliders = [find("input.blocks"), find("input.pixels")];
const { slots, fill } = ppmlState(["picture", "key"], render);

// What the setting does, in words. Says so where it is not the one that was asked for.
function explanation([blocks, values], lonely) {
  if (lonely) {
    const { value, max, dataset } = lonely;
    return `Fixing ${value} of ${max} ${dataset.unit} leaves one with nowhere to move, so no key has this setting.`;
  }
  if (!blocks && !values) return "Nothing moves at this setting: the picture is plain, and nothing protects it.";
  const moving = (count, what) => `${count || "none"} of the ${what} move`;
  return `Here ${moving(blocks, "196 blocks")}, and ${moving(values, "768 values in each block")}.`;
}

function render({ picture, key }) {
  const plain = picture.value?.pixels;
  ppmlPictures.draw(find("canvas.plain"), plain);
  ppmlPictures.draw(find("canvas.encrypted"), plain && key.value && ppmlCipher.encrypt(plain, key.value));
  pictureStatus(picture);
  const fixed = sliders.map(({ value }) => value);
  findAll("output").forEach((output, i) => (output.textContent = fixed[i]));
  for (const button of findAll("button.preset")) {
    button.setAttribute("aria-pressed", button.dataset.fixed === fixed.join());
  }
  const moving = sliders.map(({ value, max }) => max - value);
  const lonely = sliders[moving.indexOf(1)];
  find(".effect").textContent = explanation(moving, lonely);
  find(".effect").classList.toggle("warning", Boolean(lonely) || !moving.some(Boolean));
}

function setKey() {
  const possible = sliders.every(({ value, max }) => max - value !== 1);
  fill("key", () => possible && ppmlCipher.throwawayKey(seed, SIZE, PATCH, ...sliders.map(({ value }) => Number(value))));
}

for (const slider of sliders) slider.oninput = setKey;
for (const button of findAll("button.preset")) {
  button.onclick = () => {
    button.dataset.fixed.split(",").forEach((value, i) => (sliders[i].value = value));
    setKey();
  };
}
onPicture((file) =>
  fill("picture", async (signal) => {
    const { pixels, descriptor } = await ppmlPictures.read(file, SIZE, { rendering: { window: "auto" }, signal });
    if (descriptor) throw new Refusal(`${file.name} is already encrypted. Choose a plain picture.`);
    return { pixels, name: file.name };
  }),
);
setKey();
findAll("button.example").at(-1).click();
