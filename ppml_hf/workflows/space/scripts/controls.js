// The controls that the panels share. `element` comes from Gradio, and holds the panel.
const find = (selector) => element.querySelector(selector);
const findAll = (selector) => [...element.querySelectorAll(selector)];

// Children are nodes or text, never markup: labels and column names come from other people.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A slot's line: its error with the button that helps, or else the words for its phase.
function showStatus(line, { phase, error }, words = {}, retry = null) {
  const reload = () => location.reload();
  const remedies = { retry: ["Try again", retry], reload: ["Reload", reload], login: ["Sign in again", reload] };
  const [label, onclick] = remedies[error?.remedy] ?? [];
  line.classList.toggle("failed", phase === "failed");
  line.classList.toggle("busy", phase === "busy");
  line.replaceChildren(error?.message ?? words[phase] ?? "");
  if (onclick) line.append(make("button", { className: "button", onclick }, label));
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
  for (const button of findAll("button.example")) {
    const { src, alt } = button.querySelector("img");
    const bytes = Uint8Array.from(atob(src.split(",")[1]), (char) => char.charCodeAt(0));
    button.onclick = () => chosen(new File([bytes], `Example: ${alt}`));
  }
}

function pictureStatus(slot, prompt) {
  const faint = slot.value?.faint
    ? ". Warning: this 16-bit picture lost most of its contrast in 8 bits. " +
      "The model's training pictures need a window that fits the scanner (ppml-hf encrypt --window)."
    : "";
  const words = { empty: prompt, busy: "Reading the picture…", ready: `${slot.value?.name}${faint}` };
  showStatus(find(".picture-status"), slot, words);
  find(".picture-status").classList.toggle("warning", Boolean(faint));
}
