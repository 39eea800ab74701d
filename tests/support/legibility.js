// What makes the page hard to read, as a list of findings: text that is faint, tiny, cut off, off screen or overlapped,
// a control that is too small to touch, and a command that breaks inside a word.
() => {
  const paint = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  function luminance(layers) {
    for (const colour of ["white", ...layers]) {
      paint.fillStyle = colour;
      paint.fillRect(0, 0, 1, 1);
    }
    const linear = (value) => (value <= 10 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...paint.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }
  const lineage = (node) => (node ? [...lineage(node.parentElement), node] : []);
  const [findings, boxes] = [[], []];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const [text, parent] = [walker.currentNode.data.trim().slice(0, 40), walker.currentNode.parentElement];
    const hidden = parent.closest("[aria-hidden=true]") || !parent.checkVisibility({ opacityProperty: true });
    if (!text || hidden) continue;
    const styles = lineage(parent).map((node) => getComputedStyle(node));
    const grounds = styles.map((style) => style.backgroundColor);
    const bars = styles.flatMap((style) => style.backgroundImage.match(/^linear-.*/)?.[0].match(/rgba?\(.*?\)/g) ?? []);
    for (const under of [grounds, ...bars.map((bar) => [...grounds, bar])]) {
      const ratio = luminance([...under, styles.at(-1).color]) / luminance(under);
      const contrast = Math.max(ratio, 1 / ratio);
      if (contrast < 4.5 || styles.some(({ opacity }) => opacity < 1)) findings.push(`contrast ${contrast}: ${text}`);
    }
    if (parseFloat(styles.at(-1).fontSize) < 10.5) findings.push(`tiny: ${text}`);
    if (parent.clientWidth && parent.scrollWidth > parent.clientWidth + 1) findings.push(`cut off: ${text}`);
    const range = document.createRange();
    range.selectNode(walker.currentNode);
    if (parent.closest(".command") && range.getClientRects().length > 1) findings.push(`broken: ${text}`);
    for (const box of parent.closest(".gist") ? [] : range.getClientRects()) {
      if (!parent.closest(".scrolls") && (box.left < 0 || box.right > innerWidth)) findings.push(`off screen: ${text}`);
      const across = (other) => Math.min(box.right, other.right) - Math.max(box.left, other.left);
      const down = (other) => Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top);
      if (boxes.some((other) => across(other) > 1 && down(other) > 4)) findings.push(`overlapped: ${text}`);
      boxes.push(box);
    }
  }
  for (const control of document.querySelectorAll(`button, input, select, summary, ${innerWidth < 760 ? "a" : "a.button"}`)) {
    const { height } = control.getBoundingClientRect();
    if (control.checkVisibility() && height < 43.5) findings.push(`${height} pixels high: ${control.outerHTML.slice(0, 60)}`);
  }
  if (document.documentElement.scrollWidth > innerWidth) findings.push("the page scrolls sideways");
  return findings;
}
