// Between pictures, canvases and the RGB bytes that the cipher takes.
const ppmlCanvas = {
  // Upright, over white, and with the stored values: Python applies no colour profile either.
  async read(blob, size) {
    const bitmap = await createImageBitmap(blob, { colorSpaceConversion: "none" }).catch(() => {
      throw new Error("The browser cannot read this file as a picture.");
    });
    const context = new OffscreenCanvas(size, size).getContext("2d", { willReadFrequently: true });
    context.fillStyle = "white";
    context.fillRect(0, 0, size, size);
    context.imageSmoothingEnabled = bitmap.width !== size || bitmap.height !== size;
    context.imageSmoothingQuality = "high";
    context.drawImage(bitmap, 0, 0, size, size);
    return Uint8Array.from(context.getImageData(0, 0, size, size).data.filter((_, i) => i % 4 < 3));
  },

  draw(canvas, pixels, size) {
    const image = new ImageData(size, size);
    image.data.fill(255);
    pixels.forEach((value, i) => (image.data[i + Math.floor(i / 3)] = value));
    canvas.width = canvas.height = size;
    canvas.getContext("2d").putImageData(image, 0, 0);
  },

  // The example buttons and the file input of one panel.
  onPicture(element, chosen) {
    const input = element.querySelector("input.picture");
    input.onchange = () => input.files[0] && chosen(input.files[0]);
    const examples = [...element.querySelectorAll("button.example")];
    for (const button of examples) {
      const bytes = Uint8Array.from(atob(button.querySelector("img").src.split(",")[1]), (char) => char.charCodeAt(0));
      button.onclick = () => chosen(new Blob([bytes]));
    }
    return examples;
  },
};
