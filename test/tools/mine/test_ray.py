"""A real Ray cluster of two nodes on this machine."""

import socket

import pytest

from support import needs
from support.mined import frames_done, start, table, wait_for_frames
from support.recordings import camera_at_10_hz, record


@pytest.fixture
def cluster(monkeypatch):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs loopback: Ray listens on every interface, so run this in a namespace")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    needs.require("ray")
    from ray import cluster_utils

    node = {"num_cpus": 1, "object_store_memory": 10**8}
    cluster = cluster_utils.Cluster(
        initialize_head=True, head_node_args=node | {"include_dashboard": False}
    )
    cluster.add_node(**node)
    yield cluster
    cluster.shutdown()


@pytest.mark.ray
def test_an_address_where_nobody_listens_is_refused(cli, tiny_model, tmp_path):
    record(tmp_path / "bag", camera_at_10_hz(1))
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*ours.getsockname())
        arguments = tmp_path / "bag", "--model", tiny_model, "--out", tmp_path / "out"
        cli("mine", *arguments, "--ray", address, fails=f"cannot reach Ray at {address}")


@pytest.mark.slow
def test_a_lost_node_changes_nothing(cluster, cli, tiny_model, tmp_path):
    fleet = tmp_path / "fleet"
    here, there = tmp_path / "here", tmp_path / "there"
    fleet.mkdir()
    record(fleet / "long", camera_at_10_hz(600))
    record(fleet / "short.bag", camera_at_10_hz(20, first=700))
    (fleet / "broken.mcap").write_bytes(b"not a bag")
    arguments = fleet, "--top", 20, "--model", tiny_model
    with start(*arguments, "--out", there, "--ray", cluster.address) as process:
        try:
            wait_for_frames(process, there, 150)
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            assert frames_done(there) < 620
            assert process.wait(180) == 0
        finally:
            process.kill()
    cli("mine", *arguments, "--out", here)
    assert len(table(here)) == 20
    for name in ("frames.csv", "faults.csv", "index.csv", "prelabels.json"):
        assert (there / name).read_text() == (here / name).read_text()
