"""The same scans on a two-worker Dask cluster."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.support import linear_table
from tests.api.test_pairings import MODELS, shops
from tests.support.cluster import local_cluster
from tests.support.figures import figures
from tests.support.s3 import new_store
from tests.support.server import body_of, column, free_port, refusal, wait_until

OPTIONS = {"target": "y", "test_size": 0.1, "covariance": "HAC", "missing": "impute"}


@pytest.fixture(scope="module")
def table():
    table = linear_table(400_000, 20)
    return table.assign(
        g=np.where(table.x0 > 1, "high", "low"), x1=table.x1.mask(table.index % 50 == 0)
    )


@pytest.mark.parametrize("store", [lambda: (None, {}), new_store], ids=["folder", "s3"])
def test_results_equal_local_ones_even_if_a_worker_dies(api, serve, table, store):
    url, environment = store()
    expected = figures(api, api.fit(table, **OPTIONS))
    with local_cluster(environment) as cluster, cluster.get_client() as client:
        settings = {"dask_scheduler": cluster.scheduler_address, "dask_min_rows": 1_000}
        remote = serve(storage_url=url, environment=environment, **settings).api
        remote.fit(table[:999], target="y")
        assert cluster.scheduler.n_tasks == 0
        dataset = remote.upload(table)
        model = remote.fit(dataset, **OPTIONS)
        assert figures(remote, model) == pytest.approx(expected, rel=1e-10, abs=1e-12)
        assert cluster.scheduler.n_tasks > 10
        for leaf in ("score", "evaluate"):
            remote.post(
                f"/v1/models/{model['id']}/{leaf}", json={"dataset_id": dataset}
            ).raise_for_status()
        body_of(remote.get(f"/v1/models/{model['id']}/plots/residuals"))
        body_of(remote.get(f"/v1/datasets/{dataset}/correlations"))

        address, pid = client.run(os.getpid).popitem()
        os.kill(pid, signal.SIGSTOP)  # So that it surely holds a task when it dies.
        with ThreadPoolExecutor(1) as pool:
            fitting = pool.submit(remote.fit, dataset, **OPTIONS)
            wait_until(lambda: cluster.scheduler.workers[address].processing)
            os.kill(pid, signal.SIGKILL)
        assert figures(remote, fitting.result()) == pytest.approx(expected, rel=1e-10, abs=1e-12)


def test_every_kind_of_model_equals_its_local_fit(api, serve):
    with local_cluster() as cluster:
        remote = serve(dask_scheduler=cluster.scheduler_address, dask_min_rows=1).api
        for name, options in MODELS.items():
            n_before = cluster.scheduler.n_tasks
            here, there = (client.fit(shops(client), **options) for client in (api, remote))
            assert cluster.scheduler.n_tasks > n_before
            assert column(there) == pytest.approx(column(here), rel=1e-9), name
            local, far = api.evaluate(here, shops(api)), remote.evaluate(there, shops(remote))
            assert far["metrics"] == pytest.approx(local["metrics"], rel=1e-9), name


def test_an_unreachable_scheduler(serve, sample):
    address = f"tcp://127.0.0.1:{free_port()}"
    api = serve(dask_scheduler=address, dask_min_rows=1).api
    assert address in refusal(api.try_fit(sample, "y ~ a"), 503, "cluster_unavailable")
