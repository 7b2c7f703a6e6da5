"""The rows of a Parquet file."""

from collections.abc import Iterator
from typing import IO

from monitor.events.files.tables import Row
from monitor.events.values import LARGEST_HELD, BadRecordError, TooLargeError

_ROWS_A_READ = 4  # Few, as a column may hold one long text for all of its rows.
_UNPACKED_TIMES = 100  # A column past this ratio and the limit on size together is refused.


def parquet_rows(file: IO[bytes]) -> Iterator[Row]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise BadRecordError(
            "it is Parquet, which needs the package pyarrow: `pip install pyarrow`"
        ) from None

    def in_microseconds(column: pyarrow.Field) -> pyarrow.Field:
        """Python's datetime cannot hold the nanoseconds that pandas and Spark write."""
        is_time = pyarrow.types.is_timestamp(column.type)
        return column.with_type(pyarrow.timestamp("us", column.type.tz)) if is_time else column

    try:
        table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        for column in (group.column(index) for group in groups for index in range(group.num_columns)):
            size = column.total_uncompressed_size
            if size > max(LARGEST_HELD, _UNPACKED_TIMES * column.total_compressed_size):
                raise TooLargeError(f"a column unpacks to {size // 10**6:,} MB: save it without compression")
        schema = pyarrow.schema(map(in_microseconds, table.schema_arrow))
        batches = (batch.cast(schema, safe=False) for batch in table.iter_batches(_ROWS_A_READ))
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, fields in enumerate(rows, 1):
            yield Row(f"row {number}", fields)
    except TooLargeError:
        raise
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise BadRecordError(f"it is not readable Parquet: {error}") from None
