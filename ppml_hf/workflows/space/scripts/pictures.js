// From a file to the pixels that `plain_pixels` gives in Python, and from pixels to a canvas.
const ppmlPictures = (() => {
  const MAX_PIXELS = 170_000_000;
  const TILE = 2048; // phones limit the size of a canvas
  const FORMATS = ppmlContainers.formats.join(", ").replace(/, (\w+)$/, " and $1");

  // Lets the page draw and take clicks during long work, and ends work that nobody waits for.
  function pauses(signal) {
    let last = performance.now();
    return async () => {
      if (performance.now() - last > 40) {
        await new Promise((resume) => setTimeout(resume));
        last = performance.now();
      }
      signal?.throwIfAborted();
    };
  }

  function checkSize({ width, height }, name) {
    if (width * height > MAX_PIXELS) {
      throw new Refusal(`${name} has more than the limit of ${MAX_PIXELS.toLocaleString("en")} pixels. Scale it down.`);
    }
  }

  // Over white, and with the stored values: Python applies no colour profile either.
  async function decodeInBrowser(parts, name, pause) {
    const blob = new Blob([await new Blob(parts).arrayBuffer()]); // Firefox cannot decode a blob of several parts
    const bitmap = await createImageBitmap(blob, { colorSpaceConversion: "none" });
    try {
      checkSize(bitmap, name);
      const { width, height } = bitmap;
      const values = new Uint8Array(width * height * 3);
      for (let top = 0; top < height; top += TILE) {
        for (let left = 0; left < width; left += TILE) {
          await pause();
          const [across, down] = [Math.min(TILE, width - left), Math.min(TILE, height - top)];
          const context = new OffscreenCanvas(across, down).getContext("2d", { willReadFrequently: true });
          context.fillStyle = "white";
          context.fillRect(0, 0, across, down);
          context.drawImage(bitmap, -left, -top);
          const { data } = context.getImageData(0, 0, across, down);
          for (let y = 0, from = 0; y < down; y++) {
            for (let x = 0, to = ((top + y) * width + left) * 3; x < across; x++, from++) {
              for (let c = 0; c < 3; c++) values[to++] = data[from++];
            }
          }
        }
      }
      return { width, height, values };
    } finally {
      bitmap.close();
    }
  }

  // 16 bits to 8, by the rules of data/pictures/window.py.
  function toLevels({ values, grey }, { window: stated, edition }, name) {
    const counts = new Uint32Array(65536);
    for (let i = 0; i < values.length; i++) counts[values[i]]++;
    const present = [...counts.keys()].filter((value) => counts[value]);
    const window = stated === "header" ? null : stated;
    const full = present.at(-1) <= 4095 && edition !== 1 ? "0:4095" : "0:65535";
    const [low, high] = window === "auto" ? [present[0], present.at(-1)] : (window ?? full).split(":").map(Number);
    const scaled = (value) => Math.min(Math.max((value - low) * (255 / (high - low || 1)) + 0.5, 0), 255);
    const level = new Uint8Array(65536).map((_, value) => (grey || stated || edition !== 1 ? scaled(value) : value >> 8));
    const levelAt = (share, seen = 0) => level[present.find((v) => (seen += counts[v]) / values.length >= share)];
    const [darkest, brightest] = [levelAt(0.001), levelAt(0.999)];
    const body = present.filter((value) => level[value] >= darkest && level[value] <= brightest);
    const merged = body.length >= 2 * new Set(body.map((value) => level[value])).size;
    const asTrained = edition === 1 && window === "0:65535";
    if (merged && window !== "auto" && !asTrained && brightest - darkest <= (window ? 16 : 64)) {
      throw new Refusal(`${name} would lose most of its contrast in 8 bits. Use ppml-hf predict with a --window that fits it.`);
    }
    return new Uint8Array(values.length).map((_, i) => level[values[i]]);
  }

  // A box is in percent of the upright picture, and each pixel that it touches becomes black.
  function paintBlack({ data, width, height, start, across, down }, [left, top, right, bottom]) {
    for (let y = Math.floor((top * height) / 100); y < Math.ceil((bottom * height) / 100); y++) {
      for (let x = Math.floor((left * width) / 100); x < Math.ceil((right * width) / 100); x++) {
        data.fill(0, start + x * across + y * down, start + x * across + y * down + 3);
      }
    }
  }

  function overWhite(levels, alpha) {
    for (let i = 0; i < levels.length; i++) {
      const opacity = alpha[Math.floor(i / 3)];
      levels[i] = Math.round((levels[i] * opacity) / 255) + 255 - opacity;
    }
  }

  async function open(blob, name) {
    const bytesOf = (part) =>
      part.arrayBuffer().then(
        (buffer) => new Uint8Array(buffer),
        () => Promise.reject(new Refusal(`${name} cannot be opened. It may have been moved or changed.`)),
      );
    const { format, read } = ppmlContainers.identify(await bytesOf(blob.slice(0, 132)));
    if (!read) {
      const what = format ? `a ${format} file` : blob.size ? "not a picture that this page knows" : "empty";
      const other = format ? "Convert it, or use ppml-hf predict, which reads it." : "Choose one of those.";
      throw new Refusal(`${name} is ${what}. The page reads ${FORMATS}. ${other}`);
    }
    const file = read(await bytesOf(blob));
    checkSize(file, name);
    if (file.frames > 1) {
      throw new Refusal(`${name} holds several frames, and a model takes one picture. Save the frame that you want.`);
    }
    return file;
  }

  // Gives {pixels}. For a PNG that ppml-hf encrypted it gives {pixels, descriptor}, with the pixels as stored.
  async function read(blob, size, { rendering = {}, signal } = {}) {
    const [name, pause] = [blob.name ?? "The picture", pauses(signal)];
    try {
      const file = await open(blob, name);
      const decoded = await (file.chunks
        ? ppmlPng.decode(file, pause)
        : decodeInBrowser(file.parts ?? [blob], name, pause));
      const { width, height, values, alpha, deep, grey } = decoded;
      if (file.descriptor) {
        if (width === file.descriptor.image_size && height === width && !(alpha || deep || grey)) {
          return { pixels: values, descriptor: file.descriptor };
        }
        throw new Refusal(`${name} was resized or converted after it was encrypted. Encrypt the original again.`);
      }
      const levels = deep ? toLevels(decoded, rendering, name) : values;
      if (alpha) overWhite(levels, alpha);
      const image = ppmlResize.upright(ppmlResize.image(levels, width, height), ppmlContainers.orientation(file));
      for (const box of rendering.mask ?? []) paintBlack(image, box);
      return { pixels: await ppmlResize.resize(image, size, pause) };
    } catch (error) {
      if (error instanceof Refusal || signal?.aborted) throw error;
      throw new Refusal(`${name} is damaged or cut short, or is a variant that this browser cannot decode.`);
    }
  }

  // Without pixels, it empties the canvas.
  function draw(canvas, pixels) {
    const size = pixels ? Math.sqrt(pixels.length / 3) : 1;
    canvas.width = canvas.height = size;
    if (!pixels) return;
    const image = new ImageData(size, size);
    image.data.fill(255);
    pixels.forEach((value, i) => (image.data[i + Math.floor(i / 3)] = value));
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  return { read, draw };
})();
