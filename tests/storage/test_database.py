import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import make_url

from app.storage.database import Database
from app.storage.tables import metadata


@pytest.fixture
def database(database_url, tmp_path):
    database = Database(make_url(database_url or f"sqlite:///{tmp_path / 'test.db'}"))
    yield database
    database.engine.dispose()


def test_migrations_make_the_tables_that_the_code_expects(database):
    database.migrate()
    database.migrate()
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
