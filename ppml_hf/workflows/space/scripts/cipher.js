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

  async function restrictedPermutation(stream, size, fixed) {
    const moving = (await shuffled(count(size), stream)).slice(fixed).sort((a, b) => a - b);
    let sources;
    do sources = await shuffled(moving, stream);
    while (sources.some((source, i) => source === moving[i]));
    const order = count(size);
    moving.forEach((place, i) => (order[place] = sources[i]));
    return order;
  }

  const permutations = async (blockWords, valueWords, size, patch, fixedBlocks, fixedPixels) => ({
    size,
    patch,
    blockOrder: await restrictedPermutation(blockWords, (size / patch) ** 2, fixedBlocks),
    valueOrder: await restrictedPermutation(valueWords, 3 * patch * patch, fixedPixels),
  });

  async function deriveKey(secret, ...geometry) {
    const sign = await signer(secret);
    const derive = (purpose) => sign(utf8(`ppml-hf:1:${purpose}:${geometry.join(":")}`));
    const key = await permutations(words(await derive("blocks")), words(await derive("pixels")), ...geometry);
    return { ...key, id: toHex((await derive("id")).slice(0, 8)) };
  }

  // For drawing only: xorshift words are no secret, and need no WebCrypto.
  function throwawayKey(seed, ...geometry) {
    function* xorshift(word) {
      for (;;) {
        word ^= word << 13;
        word ^= word >>> 17;
        word ^= word << 5;
        yield word >>> 0;
      }
    }
    return permutations(xorshift(seed), xorshift(Math.imul(seed, 0x9e3779b1)), ...geometry);
  }

  function isGeometry(size, patch, fixedBlocks, fixedPixels) {
    const fits = (fixed, total) => total <= 65536 && fixed <= total && fixed !== total - 1;
    const whole = size >= 1 && size <= 2048 && size % patch === 0;
    return whole && fits(fixedBlocks, (size / patch) ** 2) && fits(fixedPixels, 3 * patch * patch);
  }

  // No message repeats any part of the file.
  async function parseKey(contents, name = "This") {
    const LINE = /^(ppml-key-1:(\d{1,6}):(\d{1,6}):(\d{1,6}):(\d{1,6}):([0-9a-f]{64})):([0-9a-f]{8})$/;
    const text = contents.trim();
    const refusal = (cause) => new Refusal(`${name} ${cause}`);
    const [line, version] = [LINE.exec(text), /^ppml-key-(\d{1,4}):/.exec(text)?.[1]];
    if (text.replaceAll("\0", "").includes("ppml-key-") && text.includes("\0")) {
      throw refusal("is a key that was saved as UTF-16. Save it as UTF-8.");
    }
    if (!text.startsWith("ppml-key-")) throw refusal("is not a ppml-hf key. Choose a file that ppml-hf keygen wrote.");
    if (version && version !== "1") {
      throw refusal(`is a key of version ${version}, and this page reads version 1. Ask for the server to be upgraded.`);
    }
    if (!line && LINE.test(text.replace(/\s/g, ""))) {
      throw refusal("is a key that was wrapped over several lines or broken by a space. Join it into one line.");
    }
    if (!line && /^[-\w]*(:\d*){0,4}(:[0-9a-f]{0,64}(:[0-9a-f]{0,7})?)?$/.test(text)) {
      throw refusal("is a key that is cut short. Copy the whole file again.");
    }
    const digest = line && toHex(new Uint8Array(await crypto.subtle.digest("SHA-256", utf8(line[1]))));
    if (!digest?.startsWith(line[7])) {
      throw refusal("is a damaged key: its checksum does not match. Restore it from a backup.");
    }
    const geometry = line.slice(2, 6).map(Number);
    if (!isGeometry(...geometry)) throw refusal("is a damaged key: its sizes and fixed counts do not fit each other.");
    return deriveKey(Uint8Array.from(line[6].match(/../g), (pair) => parseInt(pair, 16)), ...geometry);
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

  function decrypt(pixels, key) {
    const inverse = (order) => order.reduce((places, source, i) => ((places[source] = i), places), [...order]);
    return encrypt(pixels, { ...key, blockOrder: inverse(key.blockOrder), valueOrder: inverse(key.valueOrder) });
  }

  return { parseKey, throwawayKey, encrypt, decrypt };
})();
