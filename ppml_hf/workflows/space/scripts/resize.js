// Pillow's bilinear resize, value for value. A browser's own differs enough to change a model's answer.
// An image is {data, width, height, start, across, down}: pixel (x, y) has its RGB at start + x * across + y * down.
const ppmlResize = (() => {
  const BITS = 22; // Pillow's weights are fixed-point numbers

  const image = (data, width, height) => ({ data, width, height, start: 0, across: 3, down: 3 * width });
  const transposed = (i) => ({ ...i, width: i.height, height: i.width, across: i.down, down: i.across });
  const mirrored = (i) => ({ ...i, start: i.start + (i.width - 1) * i.across, across: -i.across });
  const flipped = (i) => transposed(mirrored(transposed(i)));

  // `orientation` is the EXIF tag, from 1 to 8.
  function upright(stored, orientation) {
    let turned = [5, 6, 7, 8].includes(orientation) ? transposed(stored) : stored;
    if ([2, 3, 6, 7].includes(orientation)) turned = mirrored(turned);
    return [3, 4, 7, 8].includes(orientation) ? flipped(turned) : turned;
  }

  // A triangle around each new pixel, which widens as the picture shrinks.
  function taps(from, to) {
    const scale = from / to;
    const reach = Math.max(scale, 1);
    return Array.from({ length: to }, (_, place) => {
      const centre = (place + 0.5) * scale;
      const first = Math.max(Math.trunc(centre - reach + 0.5), 0);
      const length = Math.min(Math.trunc(centre + reach + 0.5), from) - first;
      const height = (_, i) => Math.max(1 - Math.abs((first + i - centre + 0.5) * (1 / reach)), 0);
      const heights = Array.from({ length }, height);
      const total = heights.reduce((sum, value) => sum + value);
      return { first, weights: Int32Array.from(heights, (value) => 0.5 + (value / total) * 2 ** BITS) };
    });
  }

  function resizeRow({ data, start, across, down }, y, columns, output) {
    let to = y * columns.length * 3;
    for (const { first, weights } of columns) {
      let red = 1 << (BITS - 1);
      let green = red;
      let blue = red;
      for (let i = 0, at = start + y * down + first * across; i < weights.length; i++, at += across) {
        red += data[at] * weights[i];
        green += data[at + 1] * weights[i];
        blue += data[at + 2] * weights[i];
      }
      output[to++] = red >> BITS;
      output[to++] = green >> BITS;
      output[to++] = blue >> BITS;
    }
  }

  async function toWidth(source, width, pause) {
    const columns = taps(source.width, width);
    const output = new Uint8ClampedArray(width * source.height * 3);
    for (let y = 0; y < source.height; y++) {
      resizeRow(source, y, columns, output);
      if (y % 64 === 0) await pause();
    }
    return image(output, width, source.height);
  }

  const toHeight = async (source, height, pause) => transposed(await toWidth(transposed(source), height, pause));

  // size × size × 3 bytes. Each pass rounds, so their order matters: Pillow starts a tall picture with its height.
  async function resize(source, size, pause = () => {}) {
    const tall = source.height > size && source.height - size > 2 * (source.width - size);
    const [first, second] = tall ? [toHeight, toWidth] : [toWidth, toHeight];
    const { data, across, down } = await second(await first(source, size, pause), size, pause);
    const pixels = new Uint8Array(size * size * 3);
    return pixels.map((_, i) => data[Math.floor(i / 3 / size) * down + (Math.floor(i / 3) % size) * across + (i % 3)]);
  }

  return { image, upright, resize };
})();
