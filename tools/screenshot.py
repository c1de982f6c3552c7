"""The README's picture of the page, from photographs of scikit-image that are CC0 or public domain."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from playwright.sync_api import sync_playwright

from cloudindex import Index
from tools.datasets import random_crop
from tools.plots import FIGURES
from tools.serving import QUIET_BROWSER, serving

PHOTOS = ("chelsea", "coffee", "astronaut", "rocket", "hubble_deep_field", "brick", "grass", "gravel")


def main() -> None:
    random = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        for name in PHOTOS:
            photo = Image.fromarray(getattr(skimage.data, name)())
            Path(scratch, name).mkdir()
            for number, share in enumerate([1, *random.uniform(0.4, 0.8, 5)]):
                photo.crop(random_crop(photo, (share, share), random)).save(
                    Path(scratch, name, f"{number}.jpg")
                )
        with Index.create(Path(scratch, "photos.index"), "neural", regions=True) as index:
            index.sync(scratch)
        with serving(index.path) as address:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_BROWSER)
            page = browser.new_page(viewport={"width": 1150, "height": 590})
            page.goto(address)
            page.get_by_label("Search with chelsea/0.jpg").click()
            page.wait_for_timeout(1000)
            frame = page.locator("#frame").bounding_box()
            page.mouse.move(frame["x"] + 75, frame["y"] + 45)
            page.mouse.down()
            page.mouse.move(frame["x"] + 220, frame["y"] + 125)
            page.mouse.up()
            page.wait_for_timeout(1000)
            page.get_by_label("Right").nth(1).click()
            page.wait_for_timeout(1000)
            page.screenshot(path=FIGURES / "page.jpg", quality=85)


if __name__ == "__main__":
    main()
