"""Fits a line with DistributedDataParallel, as a plain script or under torchrun.

    muster launch --workers 2 -- python examples/pytorch_ddp.py
    muster launch --workers 2 -- torchrun --nproc-per-node 2 examples/pytorch_ddp.py

The process group comes from RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.
"""

import os
from pathlib import Path

import torch
import torch.distributed as dist

TRUE_WEIGHTS = [2.0, -3.0]


def train(device: torch.device) -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    total = torch.tensor(rank + 1, device=device)
    dist.all_reduce(total)

    torch.manual_seed(rank)  # Each rank draws data of its own.
    line = torch.nn.Linear(2, 1, bias=False, device=device)
    model = torch.nn.parallel.DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    truth = torch.tensor([TRUE_WEIGHTS], device=device)
    for _ in range(100):
        x = torch.randn(64, 2, device=device)
        loss = torch.nn.functional.mse_loss(model(x), x @ truth.T)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    weights = " ".join(f"{w:.2f}" for w in line.weight[0].tolist())
    # One write, because torchrun's workers share an output.
    print(f"rank {rank}: all-reduce of 1..{size}: {int(total)}, weights {weights}\n", end="")
    if rank == 0 and (metric_file := os.environ.get("MUSTER_METRIC_FILE")):
        Path(metric_file).write_text(f"{loss.item()}\n")
    dist.barrier()


def main() -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
