// The key file and the cipher of docs/formats.md, on WebCrypto alone.
const ppmlCipher = (() => {
  const utf8 = (text) => new TextEncoder().encode(text);
  const toHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const count = (n) => Array.from({ length: n }, (_, i) => i);

  async function signer(secret) {
    const key = await crypto.subtle.importKey("raw", secret, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
    return async (message) => new Uint8Array(await crypto.subtle.sign("HMAC", key, message));
  }

  // Big-endian words of HMAC(subkey, 0), HMAC(subkey, 1) and so on, signed 64 blocks at a time.
  async function* words(subkey) {
    const sign = await signer(subkey);
    for (let first = 0; ; first += 64) {
      const blocks = count(64).map((i) => {
        const counter = new DataView(new ArrayBuffer(4));
        counter.setUint32(0, first + i);
        return sign(counter);
      });
      for (const block of await Promise.all(blocks)) {
        for (let at = 0; at < 32; at += 4) yield new DataView(block.buffer).getUint32(at);
      }
    }
  }

  async function shuffled(items, stream) {
    const result = [...items];
    for (let i = result.length - 1; i > 0; i--) {
      let word;
      do word = (await stream.next()).value;
      while (word >= 2 ** 32 - (2 ** 32 % (i + 1)));
      const j = word % (i + 1);
      [result[i], result[j]] = [result[j], result[i]];
    }
    return result;
  }

  async function restrictedPermutation(subkey, size, fixed) {
    if (fixed > size || fixed === size - 1) throw new Error("This key's fixed counts do not fit its geometry.");
    const stream = words(subkey);
    const moving = (await shuffled(count(size), stream)).slice(fixed).sort((a, b) => a - b);
    let sources;
    do sources = await shuffled(moving, stream);
    while (sources.some((source, i) => source === moving[i]));
    const order = count(size);
    moving.forEach((place, i) => (order[place] = sources[i]));
    return order;
  }

  async function deriveKey(secret, size, patch, fixedBlocks, fixedPixels) {
    const sign = await signer(secret);
    const derive = (purpose) => sign(utf8(`ppml-hf:1:${purpose}:${size}:${patch}:${fixedBlocks}:${fixedPixels}`));
    return {
      size,
      patch,
      id: toHex((await derive("id")).slice(0, 8)),
      blockOrder: await restrictedPermutation(await derive("blocks"), (size / patch) ** 2, fixedBlocks),
      valueOrder: await restrictedPermutation(await derive("pixels"), 3 * patch * patch, fixedPixels),
    };
  }

  async function parseKey(text) {
    const line = /^(ppml-key-1:(\d{1,4}):(\d{1,4}):(\d{1,6}):(\d{1,6}):([0-9a-f]{64})):([0-9a-f]{8})$/.exec(text.trim());
    if (!line) throw new Error("This is not a ppml-hf key. Choose a file that ppml-hf keygen wrote.");
    const digest = toHex(new Uint8Array(await crypto.subtle.digest("SHA-256", utf8(line[1]))));
    if (!digest.startsWith(line[7])) throw new Error("This key is damaged: its checksum does not match.");
    const secret = Uint8Array.from(line[6].match(/../g), (pair) => parseInt(pair, 16));
    return deriveKey(secret, ...line.slice(2, 6).map(Number));
  }

  // `pixels` holds size × size × 3 bytes, by row, column and channel.
  function encrypt(pixels, { size, patch, blockOrder, valueOrder }) {
    const side = size / patch;
    const blockStart = (block) => (Math.floor(block / side) * size + (block % side)) * patch * 3;
    const offsets = valueOrder.map((_, value) => Math.floor(value / (3 * patch)) * size * 3 + (value % (3 * patch)));
    const output = new Uint8Array(pixels.length);
    blockOrder.forEach((source, block) => {
      const [to, from] = [blockStart(block), blockStart(source)];
      valueOrder.forEach((value, i) => (output[to + offsets[i]] = pixels[from + offsets[value]]));
    });
    return output;
  }

  return { deriveKey, parseKey, encrypt };
})();
