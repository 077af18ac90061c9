"""Headless Chromium, through the few WebDriver calls that the tests need."""

import http.client
import json
import os
import re
import shutil
import subprocess
from contextlib import closing, contextmanager

import pytest

TAB, ENTER, ESCAPE, RIGHT = "\ue004", "\ue007", "\ue00c", "\ue014"
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1200,900",
]


class Browser:
    def __init__(self, port, binary):
        self._port, self._session = port, "/session"
        flags = _FLAGS + ["--no-sandbox"] * (
            os.geteuid() == 0
        )  # It will not start as root without.
        wanted = {
            "goog:chromeOptions": {"binary": binary, "args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
        }
        self._session += "/" + self.call("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def call(self, path, method="POST", **body):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)) as driver:
            driver.request(method, self._session + path, json.dumps(body) if body else None)
            reply = driver.getresponse()
            value = json.load(reply)["value"]
        assert reply.status == 200, value
        return value

    def open(self, page, scheme="light", width=1200):
        """A file or an address, as a first visit."""
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self._emulate("setEmulatedMedia", features=features)
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self._emulate("setDeviceMetricsOverride", **size)
        self.call("/url", url="about:blank")
        self.call("/url", url=page if isinstance(page, str) else page.as_uri())

    def _emulate(self, command, **params):
        self.call("/goog/cdp/execute", cmd=f"Emulation.{command}", params=params)

    def use(self, button):
        """One of the browser's own: back, forward or refresh."""
        self.call(f"/{button}", unused=True)

    def value(self, expression):
        return self.call("/execute/sync", script=f"return {expression}", args=[])

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")

    def press(self, keys):
        steps = [{"type": step, "value": key} for key in keys for step in ("keyDown", "keyUp")]
        self.call("/actions", actions=[{"type": "key", "id": "keyboard", "actions": steps}])

    def box(self, selector, text=""):
        """Of the first match that has this text."""
        return self.value(f"{_first(selector, text)}.getBoundingClientRect()")

    def sees(self, selector, text=""):
        """Whether all of it is in the window, with nothing on top of its middle."""
        return self.value(
            f"""(e => {{
                const b = e.getClientRects()[0];
                if (!b || b.top < 0 || b.bottom > innerHeight || b.right > innerWidth) return false;
                return e.contains(document.elementFromPoint(b.x + b.width / 2, b.y + b.height / 2));
            }})({_first(selector, text)})"""
        )

    def click(self, selector, text=""):
        self.value(f"{_first(selector, text)}.scrollIntoView({{block: 'center'}})")
        self.drag(centre(self.value(f"{_first(selector, text)}.getClientRects()[0]")))

    def drag(self, first, *others):
        moves = [{"type": "pointerMove", **point} for point in (first, *others)]
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        steps = [moves[0], down, *moves[1:], up]
        self.call("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def wheel(self, point, down=0, right=0):
        steps = [{"type": "scroll", **point, "deltaX": right, "deltaY": down}]
        self.call("/actions", actions=[{"type": "wheel", "id": "wheel", "actions": steps}])

    def complaints(self):
        return self.call("/se/log", type="browser")


def centre(box):
    return {"x": round(box["x"] + box["width"] / 2), "y": round(box["y"] + box["height"] / 2)}


def _first(selector, text):
    every = f"[...document.querySelectorAll({selector!r})]"
    return f"{every}.find(e => e.textContent.includes({text!r}))"


@contextmanager
def chromium():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("Chromium is not installed. On Debian: apt install chromium chromium-driver")
    with subprocess.Popen([driver, "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            ports = (re.search(r"successfully on port (\d+)", line) for line in process.stdout)
            browser = Browser(int(next(filter(None, ports))[1]), binary)
            try:
                yield browser
            finally:
                browser.call("", method="DELETE")
        finally:
            process.terminate()
