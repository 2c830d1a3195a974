"""Headless Chromium, driven over its DevTools pipe."""

import base64
import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest

_FLAGS = (
    *("--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-dev-shm-usage"),
    *("--disable-background-networking", "--disable-component-update", "--disable-extensions"),
    *("--disable-sync", "--no-first-run", "--no-proxy-server", "--hide-scrollbars"),
    "--no-sandbox",  # it does not start as root otherwise, and opens only the tests' own pages
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_KEY_CODES = {"Enter": 13, "Escape": 27, "Tab": 9}
_PATIENCE = 180  # only keeps a broken test from hanging


class Browser:
    def __init__(self, process):
        self._process, self._ids, self._unread, self._session = process, count(1), b"", {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.resize(1280, 900)

    def call(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._read()).get("id") != message["id"]:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, url, *, scripts=True):
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self._read()

    def back(self):
        """Press Back. A script could do it too, but its page may go before it has answered."""
        history = self.call("Page.getNavigationHistory")
        self.events.clear()
        earlier = history["entries"][history["currentIndex"] - 1]
        self.call("Page.navigateToHistoryEntry", entryId=earlier["id"])
        while earlier["url"] not in self._arrivals():
            self._read()

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        """Of the elements that can be seen."""
        return self.value(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter(e => e.checkVisibility())"
            r".map(e => (e.innerText ?? e.textContent).replace(/\s+/g, ' ').trim())"
        )

    def press(self, key):
        text = {"text": "\r" if key == "Enter" else key} if key == "Enter" or len(key) == 1 else {}
        pressed = {"key": key, "windowsVirtualKeyCode": _KEY_CODES.get(key, 0)}
        self.call("Input.dispatchKeyEvent", type="keyDown", **pressed, **text)
        self.call("Input.dispatchKeyEvent", type="keyUp", **pressed)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def emulate(self, scheme="light", media="screen"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", media=media, features=features)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def seen(self, method):
        """Since the page was opened."""
        return [each["params"] for each in self.events if each["method"] == method]

    @property
    def requests(self):
        urls = (each["request"]["url"] for each in self.seen("Network.requestWillBeSent"))
        return [url for url in urls if not url.startswith("data:")]

    @property
    def complaints(self):
        """Errors of scripts, dialogs, and whatever the page's policy had to block."""
        methods = ("Runtime.exceptionThrown", "Page.javascriptDialogOpening", "Log.entryAdded")
        return [each for method in methods for each in self.seen(method)]

    def _arrivals(self):
        frames = [each["frame"] for each in self.seen("Page.frameNavigated")]
        within = [each["url"] for each in self.seen("Page.navigatedWithinDocument")]
        return within + [frame["url"] + frame.get("urlFragment", "") for frame in frames]

    def _read(self):
        pipe = self._process.stdout.fileno()
        while b"\0" not in self._unread:
            assert select.select([pipe], [], [], _PATIENCE)[0], "Chromium does not answer"
            chunk = os.read(pipe, 1 << 20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        data, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(data)
        if "method" in message:
            self.events.append(message)
        return message


@contextmanager
def chromium(folder, prefix):
    """`prefix` enters a network namespace, so that it can reach only what a test put there."""
    if not (program := shutil.which("chromium")):
        pytest.skip("the page's tests need Debian's chromium")
    on_its_pipes = ("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh")
    command = [*prefix, *on_its_pipes, program, *_FLAGS, f"--user-data-dir={folder}/profile"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        (folder / "chromium.log").open("w") as log,
        subprocess.Popen(command, env=env, stderr=log, **pipes) as process,
    ):
        try:
            yield Browser(process)
        finally:
            process.terminate()
