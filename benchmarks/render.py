"""What `glowkit curate` spends on an asset against rendering its 210 images directly, and how
near each comes to a converged render.
"""

import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import typer

from glowkit import open_dataset
from glowkit.assets.asset_file import AssetFile
from glowkit.core.arrays import Floats
from glowkit.core.limits import Limits
from glowkit.geometry.cameras import VIEWS, Crop
from glowkit.geometry.lights import LIGHT_NAMES, LightName, Lights
from glowkit.imaging.colour import tone_map
from glowkit.imaging.scores import psnr
from glowkit.manifests.reader import Asset
from glowkit.manifests.schemas import STRENGTHS
from glowkit.rendering.blender.load.loading import load_asset
from glowkit.rendering.blender.render.cycles import Cycles
from glowkit.rendering.blender.render.renderer import build_scene
from glowkit.rendering.blender.render.scene import LightRig, MapShaders, environment_files

RESOLUTION, DIRECT_SAMPLES, TRUE_SAMPLES = 512, 32, 512
IMAGES_PER_ASSET = len(VIEWS) * len(LIGHT_NAMES) * len(STRENGTHS)
BAND_ROWS = 4
TRUE_SEED = 1000  # Its noise must not be that of either contestant.
LEAST_RATIO, MOST_LOSS_DB = 10, 0.5


class Shot(NamedTuple):
    view: str
    light: LightName
    strength: float


class DirectRenderer:
    """Curation's scene, pixel filter and bounces, with Blender's own way of sampling them."""

    def __init__(self, record: dict[str, Any], lights: Lights, scratch: Path) -> None:
        file = AssetFile(Path(record["source_uri"]), Path(record["source_root"]))
        loaded = load_asset(file, Limits(), scratch)
        self._vertices = loaded.mesh.vertices
        self._scene = scene = build_scene(loaded)
        peak = loaded.summary.emission_peak
        self._shaders = MapShaders(loaded.materials, peak, loaded.textures)
        self._rig = LightRig(scene, lights, environment_files(())[lights.environment.image])
        self._cycles = Cycles(scene, "cpu", 1, scratch)
        for material in loaded.materials:
            material.cycles.emission_sampling = "AUTO"

    def direct(self, shot: Shot) -> tuple[Floats, float]:
        """The image and its CPU time, less loading and changing lights, which 210 would share."""
        self._set_up(shot, DIRECT_SAMPLES, is_truth=False)
        self._scene.cycles.use_denoising = False
        self._render(shot, Crop(0, 0, 1, 1))
        self._scene.cycles.use_denoising = True
        started = time.process_time()
        image = self._render(shot, Crop(0, 0, RESOLUTION, RESOLUTION))
        return image, time.process_time() - started

    def truth(self, shot: Shot, one_band_in: int) -> Floats:
        """Not denoised, so it favours no denoiser, and evenly spaced bands can stand for it."""
        self._set_up(shot, TRUE_SAMPLES, is_truth=True)
        crop = VIEWS[shot.view].crop_around(self._vertices, RESOLUTION)
        image = np.zeros((RESOLUTION, RESOLUTION, 4), np.float32)
        bottom = crop.top + crop.height
        for top in range(crop.top + BAND_ROWS, bottom, BAND_ROWS * one_band_in):
            band = replace(crop, top=top, height=min(BAND_ROWS, bottom - top))
            image[band.slices] = self._render(shot, band)
        return image

    def _set_up(self, shot: Shot, samples: int, *, is_truth: bool) -> None:
        self._rig.switch_to(shot.light)
        self._shaders.set(strength=shot.strength)
        cycles = self._scene.cycles
        cycles.samples, cycles.seed = samples, TRUE_SEED if is_truth else 0
        cycles.use_adaptive_sampling = cycles.use_denoising = not is_truth
        self._scene.update_tag()

    def _render(self, shot: Shot, crop: Crop) -> Floats:
        """As a reference is: tone-mapped, with straight alpha."""
        pixels = self._cycles.render(VIEWS[shot.view], RESOLUTION, crop)["Combined"]
        colour, alpha = pixels[..., :3].clip(0), pixels[..., 3:]
        return np.dstack([tone_map(colour / np.maximum(alpha, 1e-4)), alpha])


def draw_shots(content_hash: str, count: int) -> list[Shot]:
    """Each light in turn. A larger count includes a smaller one's shots."""
    random = np.random.default_rng(int(content_hash, 16))
    views, strengths = random.permutation(list(VIEWS)), random.permutation(STRENGTHS)
    return [
        Shot(
            str(views[n % len(views)]),
            LIGHT_NAMES[n % len(LIGHT_NAMES)],
            float(strengths[n % len(strengths)]),
        )
        for n in range(count)
    ]


def object_psnr(image: Floats, truth: Floats) -> float:
    """Over black, so that errors of opacity count, and barely covered pixels count little."""
    on_object = truth[..., 3] > 0
    return psnr(*((each[..., :3] * each[..., 3:])[on_object] for each in (image, truth)))


def truth_file(cache: Path, content_hash: str, lights: Lights, *settings: object) -> Path:
    key = repr((content_hash, lights, RESOLUTION, TRUE_SAMPLES, BAND_ROWS, settings))
    return cache / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npy"


def compare(asset: Asset, shots: int, one_band_in: int, cache: Path) -> Iterator[dict[str, Any]]:
    content_hash = asset.record["content_hash"]
    with tempfile.TemporaryDirectory() as scratch:
        renderer = DirectRenderer(asset.record, asset.lights, Path(scratch))
        # First, since a truth changes the noise of later renders, and the cache must not matter.
        directs = {shot: renderer.direct(shot) for shot in draw_shots(content_hash, shots)}
        for shot, (direct, seconds) in directs.items():
            file = truth_file(cache, content_hash, asset.lights, shot, one_band_in)
            if not file.exists():
                np.save(file, renderer.truth(shot, one_band_in))
            truth = np.load(file)
            if not truth[..., 3].any():
                continue  # A sheet, seen edge on.
            ours = asset.views[shot.view].reference(shot.light, shot.strength)
            yield {
                "asset": "/".join(Path(asset.record["source_uri"]).parts[-2:])[:40],
                "asset_id": asset.asset_id,
                "light": shot.light,
                "direct s": seconds * IMAGES_PER_ASSET,
                "render s": asset.record["render_cpu_seconds"],
                "direct dB": object_psnr(direct, truth),
                "ours dB": object_psnr(ours, truth),
            }


def curate(sources: list[Path], out: Path) -> float:
    """The CPU time of the command and all that it starts. Ray does not wait for its workers, so
    the system's own total would leave them out.
    """
    command = [sys.executable, "-m", "glowkit", "curate", *sources, "--out", out]
    driver = psutil.Popen([*command, "--set", "render.device=cpu"])
    seconds: dict[psutil.Process, float] = {}
    while driver.poll() is None:
        with suppress(psutil.Error):
            for process in {driver, *driver.children(recursive=True), *seconds}:
                with suppress(psutil.Error):
                    seconds[process] = sum(process.cpu_times()[:2])
        time.sleep(0.5)
    if driver.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return sum(seconds.values())


@contextmanager
def blender_silenced() -> Iterator[None]:
    sys.stdout.flush()
    kept = os.dup(1)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def report(shots: pd.DataFrame, total_seconds: float) -> bool:
    """Whether both targets are met."""
    assets = shots.groupby(["asset", "asset_id"]).mean(numeric_only=True).droplevel("asset_id")
    rest = total_seconds / len(assets) - assets["render s"].mean()
    assets.insert(2, "ours s", assets["render s"] + rest)
    assets.loc["mean"] = assets.mean()
    assets.insert(3, "ratio", assets["direct s"] / assets["ours s"])
    print(assets.round(1).to_string())
    print(shots.groupby("light")[["direct dB", "ours dB"]].mean().round(1).to_string())
    print(f"'ours' is the full render and {rest:.1f} s, an equal share of the rest of the run.")
    ratio, gains = assets.loc["mean", "ratio"], shots["ours dB"] - shots["direct dB"]
    met = ratio >= LEAST_RATIO and gains.mean() >= -MOST_LOSS_DB
    print(
        f"{ratio:.1f}x less CPU time, at {gains.mean():+.2f} dB (standard error {gains.sem():.2f}, "
        f"{len(shots)} images). Target: {LEAST_RATIO}x at -{MOST_LOSS_DB} dB, "
        + ("met." if met else "MISSED.")
    )
    return met


def main(
    sources: Annotated[list[Path], typer.Argument(exists=True, help="Asset files, or folders.")],
    shots: Annotated[int, typer.Option(min=1, help="Direct renders of each asset.")] = 3,
    one_band_in: Annotated[int, typer.Option(min=1, help="1 scores every row.")] = 6,
    cache: Annotated[Path | None, typer.Option(help="Keeps the converged renders.")] = None,
    out: Annotated[Path | None, typer.Option(help="A new folder, to keep the dataset.")] = None,
) -> None:
    if out and out.exists():
        sys.exit(f"{out} exists, and a rerun would cost nothing")
    with tempfile.TemporaryDirectory() as scratch:
        out, cache = out or Path(scratch, "dataset"), cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        total_seconds = curate(sources, out)
        assets = open_dataset(out).values()
        with blender_silenced():
            rows = [row for asset in assets for row in compare(asset, shots, one_band_in, cache)]
    if not rows:
        sys.exit("no asset was accepted")
    raise typer.Exit(0 if report(pd.DataFrame(rows), total_seconds) else 1)


if __name__ == "__main__":
    typer.run(main)
