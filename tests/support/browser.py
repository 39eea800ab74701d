"""Browsers that reach nothing but loopback, and what the page's tests ask of them."""

import base64
import json
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

PROGRAMS = {
    "chromium": shutil.which("chromium") or shutil.which("chromium-browser"),
    "firefox": shutil.which("firefox-esr") or shutil.which("firefox"),
}
PLAIN_HOST = "clinic.test"  # the browser maps it to loopback, and takes it for a host of the network
CHROMIUM_FLAGS = [
    f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    *("--no-first-run", "--no-proxy-server", "--disable-gpu"),
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
expect.set_options(timeout=60_000)


@contextmanager
def browsers():
    """Yield a function that gives a browser by name, started on first use."""
    with sync_playwright() as playwright:
        started = {}

        def browser(name):
            if not PROGRAMS[name]:
                pytest.skip(f"{name} is not installed")
            if name not in started:
                firefox = {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_PREFERENCES}  # the stock build
                # Playwright would turn off the cache behind Back, which users have on.
                chromium = {"args": CHROMIUM_FLAGS, "ignore_default_args": ["--disable-back-forward-cache"]}
                options = firefox if name == "firefox" else chromium
                started[name] = getattr(playwright, name).launch(executable_path=PROGRAMS[name], **options)
            return started[name]

        yield browser
        for running in started.values():
            running.close()


# Records each call of the API. A route in `held` waits until `release()`, and one in `replies` gets a canned reply.
WATCH_CALLS = """
const [send, waiting] = [window.fetch, []];
Object.assign(window, { calls: [], held: [], replies: {} });
window.release = () => { held.length = 0; waiting.splice(0).forEach((resume) => resume()); };
window.fetch = async (url, options) => {
  const route = /gradio_api\\/run\\/(\\w+)/.exec(url)?.[1];
  if (route) calls.push({ route, body: options.body });
  const hold = (resume, fail) => { waiting.push(resume); options.signal.onabort = fail; };
  if (held.includes(route)) await new Promise(hold);
  return replies[route] ? new Response(...replies[route]) : send(url, options);
};
"""


@contextmanager
def visiting(browser, url, **options):
    """A page of its own, on which no script may throw."""
    context = browser.new_context(**options)
    page, errors = context.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.add_init_script(WATCH_CALLS)
    page.goto(url)
    try:
        yield page
    finally:
        context.close()
    assert errors == []


def sent_pictures(page):
    calls = page.evaluate("calls.filter(({ route }) => route === 'classify_picture')")
    return [base64.b64decode(json.loads(call["body"])["data"][0]["pixels"]) for call in calls]


def shown_pixels(canvas):
    """What a canvas shows, or None if it is empty."""
    values = np.array(canvas.evaluate("c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"))
    size = round((len(values) / 4) ** 0.5)
    return values.astype(np.uint8).reshape(size, size, 4)[..., :3] if values.any() else None


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    panel = page.locator(f".panel.{name.lower()}")
    expect(panel).to_be_visible()
    return panel


def drop(target, name, data):
    """Let go of a file over an element."""
    target.evaluate(
        """(node, [name, bytes]) => {
          const dataTransfer = new DataTransfer();
          dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
          node.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
        }""",
        [name, list(data)],
    )


def sign_in(page, password="open sesame"):
    page.get_by_label("username").fill("ward")
    page.get_by_label("password").fill(password)
    page.get_by_role("button", name="Login").click()
