"""Headless Chromium, through the few WebDriver calls that the tests need."""

import http.client
import json
import os
import re
import shutil
import subprocess
from contextlib import closing, contextmanager

import pytest

TAB, ENTER, RIGHT = "\ue004", "\ue007", "\ue014"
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

    def open(self, file, scheme="light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call(
            "/goog/cdp/execute", cmd="Emulation.setEmulatedMedia", params={"features": features}
        )
        self.call("/url", url=file.as_uri())

    def value(self, expression):
        return self.call("/execute/sync", script=f"return {expression}", args=[])

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")

    def press(self, keys):
        steps = [{"type": step, "value": key} for key in keys for step in ("keyDown", "keyUp")]
        self.call("/actions", actions=[{"type": "key", "id": "keyboard", "actions": steps}])

    def complaints(self):
        return self.call("/se/log", type="browser")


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
