"""DGCNN as it is usually written: an N x N matrix and `topk` for each graph, and a tensor for every edge."""

import torch
from torch import Tensor, nn


def edge_features(x: Tensor, k: int) -> Tensor:
    """`[x_j - x_i, x_i]` as (B, 2C, N, k), from x (B, C, N)."""
    batch, channels, points = x.shape
    rows = x.transpose(1, 2).contiguous()
    norms = rows.square().sum(dim=2, keepdim=True)
    closeness = 2 * (rows @ x) - norms - norms.transpose(1, 2)
    first_rows = torch.arange(batch, device=x.device).view(-1, 1, 1) * points
    nearest = closeness.topk(k, dim=2).indices + first_rows
    neighbours = rows.view(-1, channels)[nearest.view(-1)].view(batch, points, k, channels)
    centres = rows.unsqueeze(2).expand_as(neighbours)
    return torch.cat([neighbours - centres, centres], dim=3).permute(0, 3, 1, 2).contiguous()


class TextbookDGCNN(nn.Module):
    """Its `state_dict` lists the same tensors, in the same order, as that of `create_model("dgcnn")`."""

    def __init__(self, num_classes: int = 40, k: int = 20) -> None:
        super().__init__()
        self.k = k
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2 * c, d, 1, bias=False), nn.BatchNorm2d(d), nn.LeakyReLU(0.2))
            for c, d in ((3, 64), (64, 64), (64, 128), (128, 256))
        )
        self.wide = nn.Sequential(
            nn.Conv1d(512, 1024, 1, bias=False), nn.BatchNorm1d(1024), nn.LeakyReLU(0.2)
        )
        self.head = nn.Sequential(
            *(nn.Linear(2048, 512, bias=False), nn.BatchNorm1d(512), nn.LeakyReLU(0.2), nn.Dropout(0.5)),
            *(nn.Linear(512, 256), nn.BatchNorm1d(256), nn.LeakyReLU(0.2), nn.Dropout(0.5)),
            nn.Linear(256, num_classes),
        )

    def forward(self, points: Tensor) -> Tensor:
        x, outputs = points.transpose(1, 2), []
        for block in self.blocks:
            x = block(edge_features(x, self.k)).max(dim=3).values
            outputs.append(x)
        x = self.wide(torch.cat(outputs, dim=1))
        return self.head(torch.cat([x.max(dim=2).values, x.mean(dim=2)], dim=1))


def textbook_twin(network: nn.Module) -> TextbookDGCNN:
    """A textbook network with the weights of one from `create_model("dgcnn")`."""
    twin = TextbookDGCNN()
    for theirs, ours in zip(twin.state_dict().values(), network.state_dict().values(), strict=True):
        theirs.copy_(ours.view_as(theirs))
    return twin.train(network.training)
