// The Explore panel. It runs in the browser alone, under a throwaway key.
const find = (selector) => element.querySelector(selector);
const SIZE = 224;
const PATCH = 16;
const secret = crypto.getRandomValues(new Uint8Array(32));
const sliders = [find("input.blocks"), find("input.pixels")];
let plain = null;
let latest = 0;

async function redraw() {
  const turn = ++latest;
  // One position cannot move alone.
  const fixed = sliders.map(({ value, max }) => (Number(value) === max - 1 ? max - 2 : Number(value)));
  sliders.forEach((slider, i) => (slider.labels[0].querySelector("output").textContent = fixed[i]));
  for (const button of element.querySelectorAll("button.preset")) {
    button.setAttribute("aria-pressed", button.dataset.fixed === fixed.join());
  }
  const key = await ppmlCipher.deriveKey(secret, SIZE, PATCH, ...fixed);
  if (turn === latest && plain) ppmlCanvas.draw(find("canvas.encrypted"), ppmlCipher.encrypt(plain, key), SIZE);
}

for (const slider of sliders) slider.oninput = redraw;
for (const button of element.querySelectorAll("button.preset")) {
  button.onclick = () => {
    button.dataset.fixed.split(",").forEach((value, i) => (sliders[i].value = value));
    redraw();
  };
}
const examples = ppmlCanvas.onPicture(element, async (blob) => {
  try {
    plain = await ppmlCanvas.read(blob, SIZE);
    ppmlCanvas.draw(find("canvas.plain"), plain, SIZE);
    await redraw();
    find(".status").textContent = "";
  } catch (error) {
    find(".status").textContent = error.message;
  }
});
examples[0].click();
