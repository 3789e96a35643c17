import csv
import gzip
import json
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.ipc
import pyarrow.parquet
import pytest


@pytest.fixture(scope="session")
def save():
    """Write rows with the usual library for the file's format."""

    def write(name, rows, **dialect):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".gz":
            plain = write(path.with_suffix(""), rows, **dialect)
            path.write_bytes(gzip.compress(plain.read_bytes()))
            plain.unlink()
        elif path.suffix == ".xlsx":
            book = openpyxl.Workbook()
            for cells in (rows[0], *(row.values() for row in rows)):
                book.active.append(list(cells))
            book.save(path)
        elif path.suffix == ".feather":
            table = pyarrow.Table.from_pylist(rows)
            with pyarrow.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table)
        elif path.suffix == ".parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        elif path.suffix == ".json":
            path.write_text(json.dumps(rows, indent=1), encoding="utf-8")
        elif path.suffix == ".jsonl":
            lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            path.write_text("".join(lines), encoding="utf-8")
        else:
            dialect.setdefault("delimiter", "\t" if path.suffix == ".tsv" else ",")
            with path.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, list(rows[0]), **dialect)
                writer.writeheader()
                writer.writerows(rows)
        return path

    return write
