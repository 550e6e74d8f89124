"""`leastwise backup` and `leastwise restore`."""

import shutil
import subprocess
import threading
import zipfile
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from benchmarks.support import linear_table
from tests.support.postgres import new_database
from tests.support.s3 import new_store
from tests.support.server import Server, body_of, column, refusal, wait_until

TABLE, ROW = linear_table(2_000, 2), {"x0": 1, "x1": 2}


def command(server, *arguments, status=0):
    """Run it with a server's settings."""
    done = subprocess.run(
        [server.command[0], *arguments], env=server.environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def churn(server, acknowledged):
    """Extend, fit, promote and delete without pause, until the server is killed."""
    api = server.api
    with suppress(httpx.TransportError):
        while True:
            spare = api.upload(TABLE)
            passing = api.fit(spare, "y ~ x0", diagnose=False)
            model = api.fit(api.upload(TABLE[:50], extends="sales"), target="y", name="kept")
            body_of(api.put("/v1/models/kept/aliases/live", json={"version": model["version"]}))
            acknowledged.append((model, api.predict(model, ROW, interval="adaptive")))
            api.delete(f"/v1/models/{passing['id']}")
            api.delete(f"/v1/datasets/{spare}")


def assert_holds(server, acknowledged):
    api, last = server.api, acknowledged[-1][0]
    for model, answer in acknowledged:
        assert api.predict(f"kept:{model['version']}", ROW, interval="adaptive") == answer
    assert api.predict("kept@live", ROW)["version"] >= last["version"]
    assert column(api.fit(last["dataset_id"], target="y")) == column(last)
    for listed in body_of(api.get("/v1/models?view=brief&limit=1000"))["items"]:
        assert api.finished(f"/v1/models/{listed['id']}")["status"] == "ready"
    new = api.fit(api.upload(TABLE[:50], extends="sales"), target="y", name="kept")
    assert new["version"] > last["version"]
    body_of(api.put("/v1/models/kept/aliases/live", json={"version": new["version"]}))
    assert body_of(api.post("/v1/models/kept/aliases/live/rollback"))["version"] >= last["version"]


def test_a_backup_under_load_or_after_a_kill_loses_nothing(serve, tmp_path, database_url):
    source, acknowledged = serve(database_url=database_url), []
    source.api.upload(TABLE, name="sales")
    writer = threading.Thread(target=churn, args=(source, acknowledged))
    writer.start()
    wait_until(lambda: len(acknowledged) > 10)
    before = list(acknowledged)
    command(source, "backup", tmp_path / "busy.zip")
    assert len(acknowledged) > len(before)
    source.kill()
    writer.join()
    command(source, "backup", tmp_path / "killed.zip")
    for name, expected in (("busy", before), ("killed", acknowledged)):
        target = Server(tmp_path / name)
        assert "Restored" in command(target, "restore", tmp_path / f"{name}.zip")
        with target:
            assert_holds(target, expected)
    assert "already has" in command(target, "restore", tmp_path / "busy.zip", status=1)


def test_a_released_folder_moves_to_postgres_and_s3_and_back(serve, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "storage/formats/1", tmp_path / "old")
    old = Server(tmp_path / "idle", data_dir=folder)
    database = (folder / "leastwise.db").read_bytes()
    command(old, "backup", tmp_path / "old.zip")
    assert (folder / "leastwise.db").read_bytes()[100:] == database[100:]
    storage_url, environment = new_store()
    with (
        new_database() as url,
        Server(
            tmp_path / "large", database_url=url, storage_url=storage_url, environment=environment
        ) as large,
    ):
        command(large, "restore", tmp_path / "old.zip")
        dataset = large.api.upload(
            large.api.get("/v1/datasets/houses/download").content, extends="houses"
        )
        assert large.api.fit(dataset, "price ~ area", name="plain")["version"] == 2
        command(large, "backup", tmp_path / "new.zip")
    small = serve()
    command(small, "restore", tmp_path / "new.zip")
    rows = small.api.get("/v1/datasets/houses/download").content
    with old:
        assert small.api.predict("rich@live", rows) == old.api.predict("rich@live", rows)
    assert body_of(small.api.get("/v1/models/plain"))["n_obs"] == 120


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"?")])
def test_a_lost_file_is_named_and_the_rest_is_saved(serve, tmp_path, harm):
    source, target, backup = serve(), serve(), tmp_path / "backup.zip"
    source.api.upload(TABLE)
    (path,) = (source.data_dir / "files/datasets").iterdir()
    model = source.api.fit(TABLE, target="y")
    harm(path)
    assert path.name in command(source, "backup", backup, status=1)
    (tmp_path / "cut.zip").write_bytes(backup.read_bytes()[:-100])
    assert "not a whole backup" in command(target, "restore", tmp_path / "cut.zip", status=1)
    assert path.name in command(target, "restore", backup, status=1)
    assert target.api.predict(model, ROW) == source.api.predict(model, ROW)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"?")])
def test_an_incomplete_backup_replaces_no_earlier_one(serve, tmp_path, damage):
    source = serve()
    backup = tmp_path / "b.zip"
    source.api.upload(TABLE)
    (dataset_file,) = (source.data_dir / "files/datasets").iterdir()
    command(source, "backup", backup)
    first_backup = backup.read_bytes()
    model = source.api.fit(TABLE, target="y")
    command(source, "backup", backup)
    complete_backup = backup.read_bytes()
    assert len(complete_backup) > len(first_backup)

    damage(dataset_file)
    for name in ("b.incomplete-1.zip", "b.incomplete-2.zip"):
        assert name in command(source, "backup", backup, status=1)
    assert backup.read_bytes() == complete_backup
    target = serve()
    command(target, "restore", tmp_path / "b.incomplete-1.zip", status=1)
    assert target.api.predict(model, ROW) == source.api.predict(model, ROW)


def corrupt_member(backup, name, field):
    """Invert bits in one field of a zip member."""
    content = bytearray(backup.read_bytes())
    with zipfile.ZipFile(backup) as archive:
        member = archive.getinfo(name)
    directory_entry = content.rindex(name.encode()) - 46
    offsets = {
        "data": member.header_offset + 30 + len(name) + member.compress_size // 2,
        "signature": member.header_offset,
        "flags": directory_entry + 8,
        "compression_method": directory_entry + 10,
    }
    content[offsets[field]] ^= 0x09  # This sets the encryption flag, or the method to Deflate64.
    backup.write_bytes(content)


def test_damaged_members_are_named_and_the_rest_is_restored(serve, tmp_path):
    source = serve()
    backup = tmp_path / "b.zip"
    dataset = source.api.upload(TABLE)
    fields = ["data", "signature", "flags", "compression_method"]
    models = [source.api.fit(dataset, target="y") for _ in range(len(fields) + 1)]
    command(source, "backup", backup)
    with zipfile.ZipFile(backup) as archive:
        names = [name for name in archive.namelist() if name.startswith("models/")]
    for name, field in zip(names, fields, strict=False):
        corrupt_member(backup, name, field)

    target = serve()
    without_database = Path(shutil.copy(backup, tmp_path / "without-database.zip"))
    corrupt_member(without_database, "leastwise.db", "data")
    assert "not a whole backup" in command(target, "restore", without_database, status=1)
    output = command(target, "restore", backup, status=1)
    assert [name for name in names if name in output] == names[:-1]
    for model in models[:-1]:
        refusal(target.api.try_predict(model, ROW), 409, "corrupt_artifact")
    assert target.api.predict(models[-1], ROW) == source.api.predict(models[-1], ROW)
    assert target.api.rows(dataset) == source.api.rows(dataset)


def test_a_backup_of_nothing_is_an_error(tmp_path):
    assert "no service" in command(Server(tmp_path), "backup", tmp_path / "backup.zip", status=1)
    assert not list(tmp_path.iterdir())
