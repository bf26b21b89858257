"""Graph filters from a dense float64 eigendecomposition, sharing no code with the package."""

import torch


def random_edges(vertices, count, directed=False):
    """With repeated edges and self-loops; the last vertex of several stays isolated."""
    edges = torch.randint(max(1, vertices - 1), (2, count))
    return edges if directed else torch.cat([edges, edges.flip(0)], dim=1)


def dense_adjacency(edge_index, vertices):
    matrix = torch.zeros(vertices, vertices, dtype=torch.float64)
    for source, target in edge_index.T.tolist():
        matrix[target, source] += source != target
    return matrix


def spectral_filter(adjacency, response):
    """The matrix that scales each eigenvector of the normalised Laplacian by `response(eigenvalue)`."""
    scales = torch.tensor(
        [degree**-0.5 if degree else 0 for degree in adjacency.sum(1).tolist()], dtype=float
    )
    laplacian = torch.eye(len(adjacency)) - scales[:, None] * adjacency * scales
    eigenvalues, basis = torch.linalg.eigh(laplacian)
    return basis * response(eigenvalues) @ basis.T


def convolve(layer, x, edge_index):
    """What a float64 `GCNConv` or `ChebConv` should return on an undirected graph."""
    adjacency, identity = dense_adjacency(edge_index, len(x)), torch.eye(len(x), dtype=torch.float64)
    if hasattr(layer, "order"):
        filters = [
            spectral_filter(adjacency, lambda value, k=k: torch.cos(k * torch.acos((value - 1).clamp(-1, 1))))
            for k in range(layer.order + 1)
        ]
    else:
        filters = [spectral_filter(adjacency + identity, lambda value: 1 - value)]
        filters += [identity] * layer.root_weight
    weights = layer.linear.weight.split(x.shape[1], dim=1)
    out = sum(matrix @ x @ weight.T for matrix, weight in zip(filters, weights, strict=True))
    return out if layer.linear.bias is None else out + layer.linear.bias


def cad_gcn(network, features, edge_index, sizes):
    outputs = [features]
    for block in network.blocks:
        convolved = block.conv_norm(convolve(block.conv, outputs[-1], edge_index)).relu()
        outputs.append(block.shared_norm(block.shared(convolved)).relu())
    x = torch.cat(outputs[1:], dim=1)
    if network.config.embedding:
        x = network.pool.norm(network.pool.linear(x)).relu()
    pooled = torch.stack([torch.cat([graph.amax(0), graph.mean(0)]) for graph in x.split(sizes.tolist())])
    return network.head(pooled[:, : x.shape[1]] if network.config.pooling == "max" else pooled)
