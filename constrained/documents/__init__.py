"""From people's files to records, and from records to a table, a page and an evaluation.

`inputs.py` reads texts, PDFs, images and tables as documents, and `labelled.py` reads texts with
their right answers. `task.py` asks a model about a document, and gives the record that
`records.py` describes. Read those two first. `spreadsheet.py` and `report.py` write records out,
and `evaluation.py` compares them with the right answers.
"""
