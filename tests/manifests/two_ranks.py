"""One of two DDP processes. It trains for two epochs, and saves what it saw and learnt."""

import sys
from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler

import glowkit

if __name__ == "__main__":
    data, folder, rank = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    dataset = glowkit.TorchDataset(data, maps=["emission"], views=["front"], references=4, seed=3)
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, sampler=sampler, num_workers=1, persistent_workers=True)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Conv2d(4, 3, 1))
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    seen = []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        dataset.set_epoch(epoch)
        for batch in loader:
            (model(batch["reference"][:, 0]) - batch["emission"][:, 0]).square().mean().backward()
            optimiser.step()
            optimiser.zero_grad()
            seen.append((epoch, batch["asset_id"][0], batch["reference"][0].clone()))
    torch.save({"seen": seen, "weight": model.module.weight}, folder / f"{rank}.pt")
    distributed.destroy_process_group()
