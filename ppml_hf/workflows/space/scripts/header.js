// The tabs and the end of a login. The open tab is in the address, so a reload and a link keep it.
const tabs = findAll("[role=tab]");
const rule = document.head.appendChild(make("style", {})); // it also reaches panels that Gradio has yet to draw
const named = () => tabs.find(({ dataset }) => `#${dataset.name}` === location.hash);

function open(chosen) {
  rule.textContent = `[id$="-tab"]:not(#${chosen.dataset.name}-tab) { display: none !important; }`;
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
  }
}

tabs.forEach((tab, place) => {
  tab.onclick = () => {
    history.replaceState(null, "", `${location.pathname}${location.search}#${tab.dataset.name}`);
    open(tab);
  };
  tab.onkeydown = ({ key }) => {
    const next = { ArrowLeft: tabs.at(place - 1), ArrowRight: tabs[(place + 1) % tabs.length] }[key];
    next?.focus();
    next?.click();
  };
});
addEventListener("hashchange", () => named() && open(named()));
open(named() ?? tabs[0]);

// A browser would leave the page to show a dropped file.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

// Nothing of a user's stays for the next one: neither in the copy that Back restores, nor in another window.
if (find(".sign-out")) {
  const windows = new BroadcastChannel("ppml-hf");
  const forget = () => document.body.replaceChildren("Reload the page to go on.");
  find(".sign-out").onclick = () => windows.postMessage("signed out");
  windows.onmessage = forget;
  addEventListener("pagehide", forget);
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}
