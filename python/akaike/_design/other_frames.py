"""The columns of a data frame from polars, Arrow, DuckDB, or another library that narwhals reads."""

from collections.abc import Mapping
from typing import Any

from .columns import is_pandas


def collected(data: Any) -> Any:
    """Another library's frame, as a dict of its columns or a pandas frame."""
    import narwhals as nw

    if type(data).__module__.startswith("pyarrow"):
        import pyarrow as pa

        data = data.read_all() if hasattr(data, "read_all") else pa.table(data)
    frame = nw.from_native(data)
    if frame.implementation.is_duckdb():
        return data.df()  # By way of Arrow, an enum would lose its order.
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame.clone()
    if is_pandas(data := frame.to_native()):
        return data
    columns = {series.name: series.to_native() for series in frame.iter_columns()}
    if frame.implementation.is_pyarrow() and (metadata := data.schema.pandas_metadata):
        return _as_pandas_stored(columns, metadata)
    return columns


def _as_pandas_stored(columns: dict[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Arrow columns without the stored index, and with their categories in pandas' order.

    Only the metadata knows these two. Its types are not used, as it outlives changes to the columns.
    """
    import pyarrow as pa

    declared = {
        each.get("field_name") for each in metadata["columns"] if each["pandas_type"] == "categorical"
    }
    return {
        name: _ordered(values) if name in declared and pa.types.is_dictionary(values.type) else values
        for name, values in columns.items()
        if name not in metadata["index_columns"]
    }


def _ordered(values: Any) -> Any:
    import pyarrow as pa

    kind = pa.dictionary(values.type.index_type, values.type.value_type, ordered=True)
    chunks = (
        pa.DictionaryArray.from_arrays(each.indices, each.dictionary, ordered=True) for each in values.chunks
    )
    return pa.chunked_array(chunks, kind)
