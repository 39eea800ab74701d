// A PNG decoder. A canvas holds only 8 bits, and rounds transparent pixels; scans and ciphertext need the stored values.
const ppmlPng = (() => {
  const CHANNELS = { 0: 1, 2: 3, 3: 1, 4: 2, 6: 4 }; // by colour type
  // The first column, first row and steps of each pass.
  const WHOLE = [[0, 0, 1, 1]];
  const INTERLACED = [[0, 0, 8, 8], [4, 0, 8, 8], [0, 4, 4, 8], [2, 0, 4, 4], [0, 2, 2, 4], [1, 0, 2, 2], [0, 1, 1, 2]];

  function paeth(left, up, corner) {
    const toLeft = Math.abs(up - corner);
    const toUp = Math.abs(left - corner);
    const toCorner = Math.abs(left + up - 2 * corner);
    return toLeft <= toUp && toLeft <= toCorner ? left : toUp <= toCorner ? up : corner;
  }

  function unfilter(filter, row, above, step) {
    if (!(filter <= 4)) throw new RangeError();
    for (let i = 0; filter && i < row.length; i++) {
      const left = i < step ? 0 : row[i - step];
      if (filter === 4) row[i] += paeth(left, above[i], i < step ? 0 : above[i - step]);
      else row[i] += filter === 1 ? left : filter === 2 ? above[i] : (left + above[i]) >> 1;
    }
  }

  function sample(row, index, depth) {
    if (depth >= 8) return depth === 8 ? row[index] : (row[2 * index] << 8) | row[2 * index + 1];
    return (row[(index * depth) >> 3] >> (8 - depth - ((index * depth) & 7))) & ((1 << depth) - 1);
  }

  async function storedValues({ chunks, width, height }, depth, channels, pause) {
    const stream = new Blob(chunks.IDAT).stream().pipeThrough(new DecompressionStream("deflate"));
    const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
    const values = new (depth === 16 ? Uint16Array : Uint8Array)(width * height * channels);
    let at = 0;
    for (const [left, top, across, down] of chunks.IHDR[0][12] ? INTERLACED : WHOLE) {
      const length = Math.ceil((Math.ceil((width - left) / across) * channels * depth) / 8);
      let above = new Uint8Array(length);
      for (let y = top; left < width && y < height; y += down, at += length + 1) {
        const row = bytes.subarray(at + 1, at + 1 + length);
        if (row.length < length) throw new RangeError();
        unfilter(bytes[at], row, above, Math.ceil((channels * depth) / 8));
        for (let x = left, index = 0; x < width; x += across) {
          for (let c = 0; c < channels; c++) values[(y * width + x) * channels + c] = sample(row, index++, depth);
        }
        above = row;
        if (y % 64 === top) await pause();
      }
    }
    return values;
  }

  // RGB values, of 16 bits where `deep`, and 8-bit `alpha` where some pixels may be transparent.
  async function decode(file, pause) {
    const [depth, type] = file.chunks.IHDR[0].subarray(8);
    const [channels, palette, clear] = [CHANNELS[type], file.chunks.PLTE?.[0], file.chunks.tRNS?.[0]];
    if (!channels || ![1, 2, 4, 8, 16].includes(depth) || !file.width || !file.height) throw new RangeError();
    const stored = await storedValues(file, depth, channels, pause);
    const [count, deep, spacing] = [file.width * file.height, depth === 16, channels < 3 ? 0 : 1];
    const values = new stored.constructor(count * 3);
    const alpha = type >= 4 || (clear && !deep) ? new Uint8Array(count) : null;
    const stretch = depth < 8 ? 255 / (2 ** depth - 1) : 1;
    const isClear = (at) => [0, 1, 2].every((c) => stored[at + c * spacing] === sample(clear, c * spacing, 16));
    for (let pixel = 0, at = 0; pixel < count; pixel++, at += channels) {
      for (let c = 0; c < 3; c++) {
        values[3 * pixel + c] = type === 3 ? palette[3 * stored[at] + c] : stored[at + c * spacing] * stretch;
      }
      if (type >= 4) alpha[pixel] = stored[at + channels - 1] >> (depth - 8);
      else if (alpha) alpha[pixel] = type === 3 ? (clear[stored[at]] ?? 255) : isClear(at) ? 0 : 255;
    }
    return { width: file.width, height: file.height, values, alpha, deep, grey: type === 0 };
  }

  return { decode };
})();
