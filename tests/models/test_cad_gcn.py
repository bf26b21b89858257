import copy
import json
from dataclasses import asdict

import graph_oracle
import pytest
import torch
from oracle import assert_near, assert_same_state, unsettle_norms

from shapegraph.errors import ShapegraphError
from shapegraph.models import create_model

PUBLISHED = {"inputs": "points", "root_weight": False, "embedding": None, "pooling": "max"}
every_variant = pytest.mark.parametrize(
    "options", [{}, PUBLISHED, {"order": 3, "blocks": (7, 16, 20), "embedding": 21}, {"embedding": None}]
)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def random_graphs(network, sizes=(37, 1, 50, 21, 64, 9)):
    return [(torch.randn(n, network.config.in_channels), graph_oracle.random_edges(n, 2 * n)) for n in sizes]


def pack(graphs):
    sizes = torch.tensor([len(features) for features, _ in graphs])
    edges = [
        edge_index + first for (_, edge_index), first in zip(graphs, sizes.cumsum(0) - sizes, strict=True)
    ]
    return torch.cat([features for features, _ in graphs]), torch.cat(edges, dim=1), sizes


def test_the_default_network_is_under_half_a_million_parameters():
    assert sum(p.numel() for p in create_model("cad-gcn", 40, size_input=True).parameters()) < 500_000


@every_variant
@pytest.mark.parametrize("training", [False, True])
def test_logits_gradients_and_statistics_match_the_oracle(options, training):
    network = unsettle_norms(create_model("cad-gcn", 5, dropout=0, **options)).train(training)
    twin, (features, *graph) = copy.deepcopy(network).double(), pack(random_graphs(network))
    logits, expected = network(features, *graph), graph_oracle.cad_gcn(twin, features.double(), *graph)
    logits.square().mean().backward()
    expected.square().mean().backward()
    assert_near(logits, expected, 1e-4)
    assert_same_state(network, twin, 2e-4)
    assert_near(twin(features.double(), *graph), expected, 1e-10)  # the plain definitions


@every_variant
@torch.no_grad()
def test_a_graph_has_the_same_logits_in_any_batch(options):
    network = unsettle_norms(create_model("cad-gcn", 5, **options)).eval()
    graphs = random_graphs(network, (37, 1, 1003, 21))
    logits = network(*pack(graphs))
    assert torch.equal(torch.cat([network(*pack([graph])) for graph in graphs]), logits)
    assert torch.equal(network(*pack(graphs[::-1])).flip(0), logits)
    assert_near(network.head(network.embed(*pack(graphs))), logits)


@torch.no_grad()
def test_the_order_of_vertices_and_edges_does_not_matter():
    network = unsettle_norms(create_model("cad-gcn", 5)).eval()
    features, edge_index, sizes = pack(random_graphs(network, (30, 40)))
    order = torch.cat([torch.randperm(30), 30 + torch.randperm(40)])
    shuffled = order.argsort()[edge_index[:, torch.randperm(edge_index.shape[1])]]
    assert_near(network(features[order], shuffled, sizes), network(features, edge_index, sizes))


def test_it_trains_under_autocast():
    network = create_model("cad-gcn", 5, dropout=0).eval()
    batch = pack(random_graphs(network))
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(*batch)
    logits.sum().backward()
    assert_near(logits, network(*batch), 0.02)
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@every_variant
def test_the_config_survives_json(options):
    config = create_model("cad-gcn", **options).config
    assert create_model("cad-gcn", **json.loads(json.dumps(asdict(config)))).config == config


@pytest.mark.parametrize(
    "option",
    [{"inputs": "colour"}, {"order": 0}, {"embedding": 0}, {"pooling": "sum"}, {"root_weight": "no"}],
)
def test_bad_options_are_refused(option):
    with pytest.raises(ShapegraphError, match=f"{next(iter(option))} must"):
        create_model("cad-gcn", **option)


@pytest.mark.parametrize(
    ("channels", "edge", "sizes", "message"),
    [
        (3, [0, 1], [2, 3], r"\(vertices, 10\) for inputs='surface'"),
        (10, [0, 5], [2, 3], "has 5 vertices"),
        (10, [1, 2], [2, 3], "joins two graphs"),
        (10, [0, 1], [2, 4], "add up to 6, but there are 5"),
        (10, [0, 1], [5, 0], "at least one vertex"),
        (10, [0, 1], [2.0, 3.0], "integer tensor"),
    ],
)
def test_bad_batches_are_refused(channels, edge, sizes, message):
    with pytest.raises(ShapegraphError, match=message):
        create_model("cad-gcn")(torch.zeros(5, channels), torch.tensor(edge)[:, None], torch.tensor(sizes))
