from artifact.base.near_ties import Reading
from artifact.study.cells import cell
from artifact.study.exhibit import Exhibit, cell_table


def answer_cells(source):
    for number, row in enumerate(source["answers"].itertuples(), start=1):
        yield cell(f"q{number}.answer", "answer", Reading.from_columns(row.value, row.ties))


EXHIBITS = [Exhibit("toy-t1", "The answer to each question.", {"toy": answer_cells}, table=cell_table)]
