"""A real Dask cluster on loopback."""

from distributed import LocalCluster


def local_cluster(environment=None):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        env=environment or {},
    )
