"""Prints how long N clients of PyTorch's TCPStore take to join and learn the cluster: tcpstore.py PORT N.

Each connects and stores its address. The first then reads them all and stores the list, and each reads that.
"""

import resource
import sys
import time

from torch.distributed import TCPStore

port, count = int(sys.argv[1]), int(sys.argv[2])
_, most = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
server = TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False)

start = time.monotonic()
clients = []
for rank in range(count):
    clients.append(TCPStore("127.0.0.1", port, is_master=False, wait_for_workers=False))
    clients[rank].set(str(rank), f"127.0.0.1:{1024 + rank}")
cluster = b" ".join(clients[0].multi_get([str(rank) for rank in range(count)]))
clients[0].set("cluster", cluster)
if any(client.get("cluster") != cluster for client in clients):
    raise SystemExit("a client got another cluster")
print(f"{time.monotonic() - start:.4f}", flush=True)
