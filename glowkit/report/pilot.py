"""Project what a sample found, and what it cost, onto the whole source."""

from collections.abc import Iterable

from pydantic import BaseModel

from glowkit.manifests.schemas import Row


class Projection(BaseModel, frozen=True):
    sample: int
    population: int
    passing: float
    passing_range: tuple[float, float]  # 95%, Wilson's
    worker_hours: float
    workers: int
    disk_gb: float
    download_gb: float
    vlm_calls: float

    def __str__(self) -> str:
        low, high = self.passing_range
        hours = self.worker_hours / self.workers
        return (
            f"Projected from {self.sample:,} assets to all {self.population:,}:\n"
            f"  yield      {self.passing:,.0f} assets (95%: {low:,.0f} to {high:,.0f})\n"
            f"  hours      {hours:,.2f} on {self.workers:,} workers"
            f" ({self.worker_hours:,.2f} worker-hours)\n"
            f"  disk       {self.disk_gb:,.2f} GB, and as much again while publishing\n"
            f"  downloads  {self.download_gb:,.2f} GB, and headers\n"
            f"  VLM calls  {self.vlm_calls:,.0f}, if a model screens"
        )


def project(rows: Iterable[Row], sample: int, population: int, workers: int) -> Projection:
    from scipy.stats import binomtest  # Slow to import, and only pilots need it.

    passing = seconds = disk = downloaded = screened = 0
    for row in rows:
        seconds += row["worker_seconds"]
        screened += bool(row.get("screened_by")) or row.get("reason") == "vlm_error"
        if row["status"] in ("accepted", "pending"):
            passing += 1
            disk += (row.get("stored_bytes") or 0) + (row.get("mesh_bytes") or 0)
        if row.get("sha256") and row["origin"] != "file":
            downloaded += row["file_bytes"]
    scale = population / sample
    low, high = binomtest(passing, sample).proportion_ci(method="wilson")
    return Projection(
        sample=sample,
        population=population,
        passing=passing * scale,
        passing_range=(low * population, high * population) if scale > 1 else (passing, passing),
        worker_hours=seconds * scale / 3600,
        workers=workers,
        disk_gb=disk * scale / 1e9,
        download_gb=downloaded * scale / 1e9,
        vlm_calls=screened * scale,
    )
