"""The files that are made from a folder's records: tables for spreadsheets, and the main plot."""

from ftpl_jax._core.files import write_bytes
from ftpl_jax.results.display import with_columns
from ftpl_jax.results.export import write_csv
from ftpl_jax.studies import figures
from ftpl_jax.studies.folder import Folder
from ftpl_jax.studies.records import SUMMARY
from ftpl_jax.studies.report import write_report


def write_tables(folder: Folder) -> None:
    if not (records := folder.records):
        return
    rows = [record.summary_row() for record in records]
    blank = dict.fromkeys(name for row in rows for name in row)
    swept = [
        with_columns(blank | row, record.stamp.swept, "swept_")
        for row, record in zip(rows, records, strict=True)
    ]
    write_csv(folder.path / SUMMARY, swept)
    details = [record.detail_rows() for record in records]
    for file in records[0].detail_files:
        write_csv(folder.path / file, (row for own in details for row in own[file]))


def write_plots(folder: Folder) -> None:
    if records := folder.records:
        write_bytes(folder.path / records[0].plot_file, figures.rendered(figures.overview(records), "png"))
    if folder.has_report:  # an old one would show other numbers
        write_report(folder)
