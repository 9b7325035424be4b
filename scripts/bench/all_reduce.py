"""The least that a two-worker PyTorch job does: it meets its peer and adds up a number."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
dist.destroy_process_group()
if total.item() != 3:
    raise SystemExit(f"the sum is {total.item()}")
