#!/usr/bin/env python3
# needs: pip torch (training from a DataLoader with two workers)
import hashlib
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Points(Dataset):
    def __len__(self):
        return 160

    def __getitem__(self, index):
        point = torch.rand(8, generator=torch.Generator().manual_seed(index))
        return point, point.sin().sum(0, keepdim=True)


if __name__ == "__main__":
    torch.manual_seed(1)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    loader = DataLoader(Points(), batch_size=4, shuffle=True, num_workers=2)
    # It works for longer than the others, as its first image carries PyTorch's large libraries.
    for epoch in range(12):
        for batch, (points, targets) in enumerate(loader):
            model.zero_grad()
            torch.nn.functional.mse_loss(model(points), targets).backward()
            for weights in model.parameters():
                weights.data -= 0.01 * weights.grad
            if epoch == batch == 0:
                print("READY", flush=True)
            time.sleep(0.1)
    weights = b"".join(weights.detach().numpy().tobytes() for weights in model.parameters())
    print("CHECKSUM", hashlib.sha256(weights).hexdigest()[:16])
