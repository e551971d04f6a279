"""Each estimator on worker processes, one of which is killed midway, answers as it does locally."""

import os
import signal
from itertools import count

import dask
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from tables import sample

import fitline as fl
from fitline.engine import on_progress

ROWS, FILES = 24_000, 6
PLAIN = "y ~ x + z + g"


def table_of(method, formula=PLAIN, **options):
    return lambda data, **where: fl.fit(formula, data, method=method, **options, **where).table()


def held_out(data, **where):
    return pl.DataFrame(fl.ols(PLAIN, data, **where).cross_validate().to_dict())


JOBS = {
    "ols": table_of("ols", cluster="firm"),
    "effects": table_of("ols", "y ~ x + z | firm + g"),
    "instruments": table_of("ols", "y ~ g | x ~ I(x + z)"),
    "by group": table_of("ols", "y ~ x + z", by="g"),
    "lags": table_of("ols", "y ~ lag(x) + diff(z)", time="t"),
    "gls": table_of("gls", errors="ar1", time="t"),
    "robust": table_of("robust"),
    "huber": table_of("robust", loss="huber"),
    "quantile": table_of("quantile", q=0.3),
    "logistic": table_of("logistic", "I(y > 1) ~ x + z + g"),
    "poisson": table_of("poisson", "w ~ x + z | firm"),
    "ridge": table_of("ridge"),
    "lasso": table_of("lasso"),
    "elastic net": table_of("elastic_net"),
    "impute": table_of("ols", "y ~ gappy + C(firm)", impute=True, min_level=ROWS // 8),
    "slopes": lambda data, **where: fl.ols("y ~ x * z + g", data, **where).slopes(),
    "cross-validation": held_out,
    "select": lambda data, **where: fl.select(f"{PLAIN} + w", data, **where).table(),
    "rolling": lambda data, **where: fl.rolling("y ~ x", data, window=50, time="t", **where),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    rows = sample(ROWS).sort("t").with_columns(gappy=pl.when(pl.col("t") % 7 > 0).then("x"))
    for place, part in enumerate(rows.iter_slices(ROWS // FILES)):
        part.write_parquet(folder / f"{place}.parquet")
    return str(folder / "*.parquet")


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        # Otherwise, 15 s after a kill, Dask gives up a worker that happens to be down again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(host="127.0.0.1", silence_logs=50, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def watched(job, on_task):
    token = on_progress.set(on_task)
    try:
        return job()
    finally:
        on_progress.reset(token)


@pytest.mark.parametrize("name", JOBS)
def test_killing_a_worker_changes_no_answer(name, files, client):
    client.wait_for_workers(2, timeout=60)  # the last one killed has been replaced
    passes = []  # for each task, whether others of its pass are still to come
    whole = watched(
        lambda: JOBS[name](files, client=client), lambda done, total: passes.append(done < total)
    )
    moments = np.flatnonzero(passes)
    moment, tasks = moments[len(moments) * 3 // 4], count()
    victims = [min(client.run(os.getpid).values())]

    def kill_midway(done, total):
        if next(tasks) == moment:
            os.kill(victims.pop(), signal.SIGKILL)

    interrupted = watched(lambda: JOBS[name](files, client=client), kill_midway)
    assert not victims
    expected = JOBS[name](files).select(pl.selectors.numeric()).to_numpy()
    for found in (whole, interrupted):
        numbers = found.select(pl.selectors.numeric()).to_numpy()
        np.testing.assert_allclose(numbers, expected, rtol=1e-10, atol=1e-12)
