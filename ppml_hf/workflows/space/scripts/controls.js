// The controls that the panels share. `element` comes from Gradio, and holds the panel.
const find = (selector) => element.querySelector(selector);
const findAll = (selector) => [...element.querySelectorAll(selector)];

// Children are nodes or text, never markup: labels and column names come from other people.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A slot's line: its error with the button that helps, or else the words for its phase. It keeps the keyboard's focus.
function showStatus(line, { phase, error }, words = {}, retry = null) {
  const reload = () => location.reload();
  const remedies = { retry: ["Try again", retry], reload: ["Reload", reload], login: ["Sign in again", reload] };
  const [label, onclick] = remedies[error?.remedy] ?? [];
  const focused = line.contains(document.activeElement);
  line.classList.toggle("failed", phase === "failed");
  line.classList.toggle("busy", phase === "busy");
  line.replaceChildren(error?.message ?? words[phase] ?? "");
  if (onclick) line.append(make("button", { className: "button", onclick }, label));
  line.tabIndex = -1;
  if (focused) (line.querySelector("button") ?? line).focus({ preventScroll: true });
}

// A row of a ranking, with a bar behind it.
function bar(label, text, share) {
  const row = make("li", {}, make("span", {}, label), make("b", {}, text));
  row.style.setProperty("--share", `${100 * share}%`);
  return row;
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;

// Runs once the panel's tab is first opened.
function whenShown(start) {
  new ResizeObserver((_, observer) => {
    if (!find(".panel").offsetWidth) return;
    observer.disconnect();
    start();
  }).observe(find(".panel"));
}

// A file may be dropped anywhere on the panel.
function onDrop(chosen) {
  const panel = find(".panel");
  panel.ondragover = () => panel.classList.add("dropping");
  panel.ondragleave = () => panel.classList.remove("dropping");
  panel.ondrop = ({ dataTransfer: { files } }) => {
    panel.classList.remove("dropping");
    if (files.length) chosen(files[0]);
  };
}

// The input is emptied each time, since a browser reports nothing when the same file is chosen twice.
function onFile(input, chosen) {
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (file) chosen(file);
  };
}

// The file input and the example buttons.
function onPicture(chosen) {
  onFile(find("input.picture"), chosen);
  onDrop(chosen);
  for (const button of findAll("button.example")) {
    const { src, alt } = button.querySelector("img");
    const bytes = Uint8Array.from(atob(src.split(",")[1]), (char) => char.charCodeAt(0));
    button.onclick = () => chosen(new File([bytes], `Example: ${alt}`));
  }
}

function pictureStatus(slot, prompt) {
  showStatus(find(".picture-status"), slot, { empty: prompt, busy: "Reading the picture…", ready: slot.value?.name });
}

// A command names this server by the address that the visitor sees.
for (const word of findAll(".address")) word.textContent = location.origin + location.pathname.replace(/\/$/, "");
