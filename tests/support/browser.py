"""Chromium and Firefox, for pages on disk. A `Tab` is the same in both, and its keys and clicks are real."""

import itertools
import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from functools import partial

import websocket
from playwright.sync_api import sync_playwright

CHROMIUM = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
FIREFOX = ("firefox-esr", "firefox")
WIDTH, HEIGHT = 1280, 800
PATIENCE = 90  # seconds, on a machine under load
_KEY_CODES = {"ArrowUp": "\ue013", "ArrowDown": "\ue015", "Tab": "\ue004", "Enter": "\ue007"}


def until(condition):
    """The condition's first true value."""
    for _ in range(20 * PATIENCE):
        if value := condition():
            return value
        time.sleep(0.05)
    raise AssertionError("waited in vain")


class Tab:
    """What a test does in a report. A subclass has `run`, `goto`, `resize`, `key`, `mouse` and `download`."""

    def js(self, function, *arguments):
        call = f"(async () => JSON.stringify(await ({function})(...{json.dumps(arguments)}) ?? null))()"
        return json.loads(self.run(call))

    def each(self, selector, expression):
        return self.js(
            f"selector => [...document.querySelectorAll(selector)].map(it => {expression})", selector
        )

    def text(self, selector):
        return self.each(selector, "it.checkVisibility() ? it.innerText : ''")[0]

    def open(self, path=None):
        """Go to this file, or reload."""
        self.goto(path and path.as_uri())
        until(lambda: self.each("body", "it.ariaBusy") == [None])

    def press(self, *keys):
        for key in keys:
            self.key(key)

    def click(self, selector, count=1):
        """A click near the corner, after scrolling only if the place is not in sight."""
        place = """selector => {
            const it = document.querySelector(selector);
            const place = () => ["x", "y"].map(axis => Math.round(it.getBoundingClientRect()[axis]) + 8);
            if (!it.contains(document.elementFromPoint(...place()))) it.scrollIntoView({ block: "center" });
            return place();
        }"""
        self.mouse(*self.js(place, selector), count)

    def fill(self, selector, value):
        self.each(selector, f"(it.value = {json.dumps(value)}, it.dispatchEvent(new Event('input')))")


class ChromiumTab(Tab):
    """It notes every error, and every request for anything but a file."""

    def __init__(self, context):
        self.page, self.troubles = context.new_page(), []
        self.page.on("console", lambda message: self.troubles.append(message.text))
        self.page.on("pageerror", lambda error: self.troubles.append(error.stack))
        self.page.on("request", lambda each: each.url.startswith("file:") or self.troubles.append(each.url))
        self.run, self.key = self.page.evaluate, self.page.keyboard.press

    def goto(self, address):
        self.page.goto(address) if address else self.page.reload()

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": HEIGHT})

    def mouse(self, x, y, count):
        self.page.mouse.click(x, y, click_count=count)

    def download(self, selector, folder):
        with self.page.expect_download() as download:
            self.click(selector)
        download.value.save_as(saved := folder / download.value.suggested_filename)
        return saved


class FirefoxTab(Tab):
    """Driven over WebDriver BiDi, since Playwright needs a Firefox of its own making."""

    def __init__(self, send, downloads, troubles):
        self._send, self._downloads, self.troubles = send, downloads, troubles
        self._context = send("browsingContext.create", type="window")["context"]

    def run(self, expression):
        target = {"context": self._context}
        answer = self._send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert answer["type"] == "success", answer
        return answer["result"]["value"]

    def goto(self, address):
        method, given = ("navigate", {"url": address}) if address else ("reload", {})
        self._send(f"browsingContext.{method}", context=self._context, wait="complete", **given)

    def resize(self, width):
        self._send(
            "browsingContext.setViewport", context=self._context, viewport={"width": width, "height": HEIGHT}
        )

    def key(self, key):
        self._act("key", [{"type": kind, "value": _KEY_CODES.get(key, key)} for kind in ("keyDown", "keyUp")])

    def mouse(self, x, y, count):
        click = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *click * count])

    def download(self, selector, folder):
        self.click(selector)
        saved = until(lambda: [path for path in self._downloads.glob("*.tsv") if path.stat().st_size])[0]
        return saved.replace(folder / saved.name)

    def _act(self, kind, actions):
        self._send(
            "input.performActions",
            context=self._context,
            actions=[{"type": kind, "id": kind, "actions": actions}],
        )
        self._send("input.releaseActions", context=self._context)


@contextmanager
def chromium():
    """The system's browser, or else the one from `playwright install chromium`."""
    with sync_playwright() as playwright:
        executable = next(filter(None, map(shutil.which, CHROMIUM)), None)
        # Chromium's sandbox refuses to start as root.
        browser = playwright.chromium.launch(executable_path=executable, chromium_sandbox=os.getuid() != 0)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def chromium_tabs(_folder):
    """The maker of tabs that share their storage."""
    with chromium() as browser:
        yield partial(ChromiumTab, browser.new_context(offline=True))


@contextmanager
def firefox_tabs(folder):
    """Likewise, with Firefox's profile in `folder`. It listens on loopback, and looks up no name."""
    executable = next(filter(None, map(shutil.which, FIREFOX)), None)
    assert executable, "The report's tests need Firefox. Install firefox-esr or firefox."
    (downloads := folder / "downloads").mkdir()
    preferences = {
        "browser.download.dir": str(downloads),
        "browser.download.folderList": 2,
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,
    }
    (folder / "user.js").write_text(
        "".join(f"user_pref({json.dumps(each)[1:-1]});\n" for each in preferences.items())
    )
    command = [executable, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    numbers, troubles, place = itertools.count(), [], folder / "WebDriverBiDiServer.json"

    def send(method, **params):
        socket.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
        while (answer := json.loads(socket.recv()))["type"] == "event":
            troubles.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    with subprocess.Popen(command, env={**os.environ, "HOME": str(folder)}, **quiet) as browser:
        try:
            until(lambda: place.exists() and place.read_text().endswith("}"))
            address = "ws://127.0.0.1:{ws_port}/session".format_map(json.loads(place.read_text()))
            socket = websocket.create_connection(address, PATIENCE, suppress_origin=True)
            send("session.new", capabilities={})
            send("session.subscribe", events=["log.entryAdded"])
            yield partial(FirefoxTab, send, downloads, troubles)
            socket.close()
        finally:
            browser.terminate()
