// What a picture file says of itself: its format, size, frames and orientation, and whether it is encrypted.
// Browsers differ in which orientations they apply, so `parts` is the file without them.
const ppmlContainers = (() => {
  const latin = (bytes, from, to) => new TextDecoder("latin1").decode(bytes.subarray(from, to));
  const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const XMP = "http://ns.adobe.com/xap/1.0/\0";

  function png(bytes) {
    const view = viewOf(bytes);
    const chunks = { IDAT: [], tEXt: [], iTXt: [] };
    for (let at = 8; at + 12 <= bytes.length && !chunks.IEND; at += 12 + view.getUint32(at)) {
      (chunks[latin(bytes, at + 4, at + 8)] ??= []).push(bytes.subarray(at + 8, at + 8 + view.getUint32(at)));
    }
    const texts = [...chunks.tEXt, ...chunks.iTXt].map((chunk) => latin(chunk));
    const text = (name) => texts.find((entry) => entry.startsWith(`${name}\0`))?.slice(name.length + 1);
    return {
      chunks,
      width: viewOf(chunks.IHDR[0]).getUint32(0),
      height: viewOf(chunks.IHDR[0]).getUint32(4),
      frames: chunks.acTL ? viewOf(chunks.acTL[0]).getUint32(0) : 1,
      exif: chunks.eXIf?.[0],
      xmp: text("XML:com.adobe.xmp"),
      descriptor: text("ppml") && JSON.parse(text("ppml")),
    };
  }

  function jpeg(bytes) {
    const [view, file] = [viewOf(bytes), { parts: [bytes.subarray(0, 2)] }];
    let at = 2;
    for (;;) {
      while (view.getUint8(at) !== 0xff || [0x00, 0xff].includes(bytes[at + 1])) at++; // padding
      const marker = bytes[at + 1];
      if (marker === 0xda) break; // the pixels start
      const segment = bytes.subarray(at, at + 2 + view.getUint16(at + 2));
      if (marker !== 0xe1) file.parts.push(segment);
      else if (latin(segment, 4, 10) === "Exif\0\0") file.exif ??= segment.subarray(4);
      else if (latin(segment, 4, 4 + XMP.length) === XMP) file.xmp = latin(segment);
      if (marker >= 0xc0 && marker <= 0xc3) [file.height, file.width] = [5, 7].map((i) => view.getUint16(at + i));
      at += segment.length;
    }
    file.parts.push(bytes.subarray(at));
    // Browsers fill in the rest of a file that is cut short.
    if (!file.parts.at(-1).some((byte, i, rest) => byte === 0xff && rest[i + 1] === 0xd9)) throw new RangeError();
    return file;
  }

  function webp(original) {
    const bytes = original.slice();
    const [view, file] = [viewOf(bytes), { parts: [bytes], frames: 0 }];
    for (let at = 12, length; at + 8 <= bytes.length; at += 8 + length + (length % 2)) {
      length = view.getUint32(at + 4, true);
      const name = latin(bytes, at, at + 4);
      if (name === "ANMF") file.frames++;
      if (name === "XMP ") file.xmp = latin(bytes, at + 8, at + 8 + length);
      if (name === "EXIF") {
        file.exif = original.subarray(at + 8, at + 8 + length);
        bytes.fill(0, at + 8, at + 8 + length);
      }
    }
    return file;
  }

  function gif(bytes) {
    const view = viewOf(bytes);
    const palette = (flags) => (flags & 0x80 ? 6 << (flags & 7) : 0);
    let frames = 0;
    for (let at = 13 + palette(bytes[10]); [0x21, 0x2c].includes(bytes[at]); at++) {
      frames += bytes[at] === 0x2c;
      at += bytes[at] === 0x2c ? 11 + palette(bytes[at + 9]) : 2;
      while (view.getUint8(at)) at += bytes[at] + 1;
    }
    return { frames };
  }

  const READERS = [
    ["PNG", /^.PNG\r\n/s, png],
    ["JPEG", /^\xff\xd8\xff/, jpeg],
    ["WebP", /^RIFF....WEBP/s, webp],
    ["GIF", /^GIF8[79]a/, gif],
    ["BMP", /^BM/, () => ({})],
    ["AVIF", /^....ftypavi[fs]/s, (bytes) => ({ frames: latin(bytes, 8, 12) === "avis" ? 2 : 1 })],
  ];
  const FOR_THE_COMMAND = [
    ["DICOM", /^.{128}DICM/s],
    ["TIFF", /^(II[*+]\0|MM\0[*+])/],
    ["HEIC", /^....ftyp(hei[cxms]|hev[cx]|mif1|msf1)/s],
    ["JPEG 2000", /^....jP {2}/s],
    ["PPM", /^P[1-6]\s/],
  ];

  // `read` is missing for a format that only the command line takes, and `format` for one that neither does.
  function identify(head) {
    const [format, , read] = [...FOR_THE_COMMAND, ...READERS].find(([, sign]) => sign.test(latin(head))) ?? [];
    return { format, read };
  }

  function exifOrientation(exif) {
    const view = viewOf(exif.subarray(latin(exif, 0, 4) === "Exif" ? 6 : 0));
    const little = view.getUint16(0) === 0x4949;
    const table = view.getUint32(4, little);
    for (let entry = 0, at = table + 2; entry < view.getUint16(table, little); entry++, at += 12) {
      if (view.getUint16(at, little) !== 0x0112) continue;
      return view.getUint16(at + 2, little) === 4 ? view.getUint32(at + 8, little) : view.getUint16(at + 8, little);
    }
  }

  function orientation({ exif, xmp = "" }) {
    try {
      return (exif && exifOrientation(exif)) ?? Number(/tiff:Orientation(?:="|>)(\d)/.exec(xmp)?.[1] ?? 1);
    } catch {
      return 1; // a malformed block says nothing, and the pixels are sound
    }
  }

  return { identify, orientation, formats: READERS.map(([format]) => format) };
})();
