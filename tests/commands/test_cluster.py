"""On a cluster of two worker processes that this module starts, on loopback only."""

import os
import signal
import socket
from collections import Counter

import dask
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import corpusscore
from corpusscore.commands import scoring
from tests.support.runs import score, table_of, watch_parts

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        dask.config.set({"temporary-directory": str(tmp_path_factory.mktemp("dask"))}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            memory_limit=None,
            host=LOOPBACK,
            scheduler_port=0,
            dashboard_address=None,  # the HTTP servers that remain then listen on `host`
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {LOOPBACK}
        yield client


def assert_same_table(found, wanted):
    for name in ("line", "source", "target", "status", "flagged", "reasons"):
        assert found[name].equals(wanted[name])
    np.testing.assert_allclose(found["loss"].to_numpy(), wanted["loss"].to_numpy(), atol=1e-4, rtol=0)


def plugins(client):
    return client.run(lambda dask_worker: [name for name in dask_worker.plugins if "corpusscore" in name])


def test_a_cluster_gives_the_local_table_even_if_a_worker_dies(
    client, sample_corpus, sample_run, sample_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(scoring, "SHARD_PAIRS", 100)
    pids = client.run(os.getpid)

    def kill(stored):
        if len(stored) == 5:
            busiest = max(client.processing().items(), key=lambda item: len(item[1]))[0]
            os.kill(pids[busiest], signal.SIGKILL)

    stored = watch_parts(monkeypatch, then=kill)
    options = {"device": "cpu", "precision": "fp32", "progress": False}
    corpusscore.score(*sample_corpus, out=tmp_path / "run", model=sample_model, scheduler=client, **options)

    assert sorted(stored) == list(range(1, 2500, 100))
    assert_same_table(table_of(tmp_path / "run"), table_of(sample_run))
    loads = Counter((event["worker"], event["loaded"]) for _, event in client.get_events("corpusscore"))
    assert set(loads.values()) == {1}
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != set(pids.values())
    assert not any(plugins(client).values())

    # By address from the command line: stopped on the cluster, and finished without it.
    monkeypatch.undo()
    words = (*sample_corpus, "-o", tmp_path / "second", "--model", sample_model)
    with monkeypatch.context() as patch:
        watch_parts(patch, stop_after=1)
        assert score(*words, "--scheduler", client.scheduler.address) == 130
    assert not any(plugins(client).values())
    assert score(*words) == 0
    assert_same_table(table_of(tmp_path / "second"), table_of(sample_run))


def test_a_scheduler_that_has_gone_is_reported_before_any_work(sample_corpus, tmp_path, capsys):
    # Bound and not listening, so the port is this test's own and refuses every connection.
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{closed.getsockname()[1]}"
        assert score(*sample_corpus, "-o", tmp_path / "run", "--scheduler", address) == 2
    assert f"cannot reach a Dask scheduler at {address}" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
