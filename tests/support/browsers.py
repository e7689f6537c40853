"""The system's Chromium, without a screen, driven by Selenium."""

import os
import shutil
from contextlib import contextmanager

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_browser():
    """The paths of the browser and its driver, or None."""
    names = "chromium", "chromium-browser", "google-chrome"
    paths = next(filter(None, map(shutil.which, names)), None), shutil.which("chromedriver")
    return paths if all(paths) else None


@contextmanager
def open_browser(width=1440, height=860):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location, driver = find_browser()
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):  # It does not start as root otherwise.
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        yield browser
