"""Real SQL engines to run queries in. Each server lives in a temporary folder, with networking off."""

import json
import math
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from glob import glob
from pathlib import Path

import duckdb
import pandas as pd
import pg8000.dbapi
import pymysql
import pytest


class Engine:
    """A connection that holds one table, ``predictions``."""

    def __init__(self, dialect, connection, mark="?", quote='"'):
        self.dialect, self._cursor, self._mark, self._quote = dialect, connection.cursor(), mark, quote

    def load(self, table):
        kinds = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN"}
        single = "FLOAT" if self.dialect == "mysql" else "REAL"
        columns = [
            f"{self._quote}{name.replace(self._quote, 2 * self._quote)}{self._quote} "
            + (single if dtype == "float32" else kinds.get(dtype.kind, "TEXT"))
            for name, dtype in table.dtypes.items()
        ]
        self.run("DROP TABLE IF EXISTS predictions")
        self.run(f"CREATE TABLE predictions ({', '.join(columns)})")
        cells = table.astype(object)
        texts = [name for name, dtype in table.dtypes.items() if dtype.kind not in kinds]
        cells[texts] = cells[texts].where(cells[texts].notna(), None)
        rows = [[self._cell(cell) for cell in row] for row in cells.to_numpy().tolist()]
        for start in range(0, len(rows), step := max(900 // table.shape[1], 1)):
            part = rows[start : start + step]
            marks = ", ".join([f"({', '.join([self._mark] * table.shape[1])})"] * len(part))
            self._cursor.execute(f"INSERT INTO predictions VALUES {marks}", [c for row in part for c in row])

    def _cell(self, cell):
        """MariaDB holds no NaN and no infinity."""
        if self.dialect == "mysql" and isinstance(cell, float) and not math.isfinite(cell):
            return None
        return cell

    def filters_at_the_table(self, query):
        """Whether the plan of a query for one ``id`` picks that row as it reads the table."""
        if self.dialect == "duckdb":
            (node,) = json.loads(self.run(f"EXPLAIN (FORMAT JSON) {query}").iloc[0, 1])
            while node["children"]:
                node = node["children"][0]
            return "Filters" in node["extra_info"]
        self.run("CREATE INDEX by_id ON predictions (id)")
        plan = self.run(f"EXPLAIN {'QUERY PLAN' if self.dialect == 'sqlite' else ''} {query}")
        if self.dialect == "mysql":
            return "by_id" in plan["key"].tolist()
        return "by_id" in " ".join(plan.iloc[:, -1])

    def run(self, query):
        self._cursor.execute(query)
        if not self._cursor.description:
            return None
        names = [column[0] for column in self._cursor.description]
        return pd.DataFrame(list(self._cursor.fetchall()), columns=names, dtype=object)


@contextmanager
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield Engine("sqlite", connection)


@contextmanager
def duck():
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as connection:
        yield Engine("duckdb", connection)


@contextmanager
def postgresql():
    initdb = _program("initdb", *sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True))
    with _folder() as folder:
        data = folder / "data"
        _finish(folder, initdb, "-D", data, "-U", "geostat", "-A", "trust", "-E", "UTF8", "--locale=C", "-N")
        server = [initdb.with_name("postgres"), "-D", data, "-k", folder, "-F", "-c", "listen_addresses="]
        socket = folder / ".s.PGSQL.5432"

        def connect():
            connection = pg8000.dbapi.connect("geostat", database="postgres", unix_sock=str(socket))
            connection.autocommit = True
            return connection

        with _served(folder, server, connect) as connection:
            yield Engine("postgresql", connection, "%s")


@contextmanager
def mariadb():
    program = _program("mariadbd", "/usr/sbin")
    with _folder() as folder:
        (folder / "data").mkdir(mode=0o777)
        (folder / "data").chmod(0o777)
        server = [program, "--no-defaults", f"--datadir={folder / 'data'}", f"--tmpdir={folder}"]
        server += [f"--socket={folder / 'socket'}", "--skip-networking", "--skip-grant-tables"]
        server += ["--skip-innodb", "--default-storage-engine=MyISAM"]

        def connect():
            return pymysql.connect(unix_socket=str(folder / "socket"), user="geostat", autocommit=True)

        with _served(folder, server, connect) as connection:
            engine = Engine("mysql", connection, "%s", "`")
            engine.run("CREATE DATABASE geostat CHARACTER SET utf8mb4")
            engine.run("USE geostat")
            yield engine


ENGINES = {"sqlite": sqlite, "duckdb": duck, "postgresql": postgresql, "mysql": mariadb}


def _program(name, *folders):
    if found := shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]])):
        return Path(found)
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not installed.")
    pytest.skip(f"{name} is not installed.")


@contextmanager
def _folder():
    # Not pytest's own, whose path can be too long for a socket, and which only its owner may enter.
    with tempfile.TemporaryDirectory() as name:
        if os.geteuid() == 0:
            shutil.chown(name, "nobody")
        yield Path(name)


def _as_user(command):
    """Neither server runs as root."""
    nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []
    return [*nobody, *map(str, command)]


def _finish(folder, *command):
    done = subprocess.run(_as_user(command), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@contextmanager
def _served(folder, command, connect):
    log = folder / "log"
    with log.open("w") as stream:
        server = subprocess.Popen(_as_user(command), cwd=folder, stdout=stream, stderr=stream)
    try:
        deadline = time.monotonic() + 120
        while not re.search("ready (to accept|for) connections", log.read_text()):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        connection = connect()
        with closing(connection):
            yield connection
    finally:
        server.terminate()
        server.wait()
